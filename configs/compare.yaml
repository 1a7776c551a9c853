defaults:
  - part/analysis
  - part/run
  - _self_

runs: ??? # [DIR,DIR], or a sweep's folder
names: null # one for each run; by default their matchers'
