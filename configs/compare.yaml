defaults:
  - part/run
  - _self_

runs: ??? # [DIR,DIR], or a sweep's folder
names: null # one for each run; by default their matchers'
analysis: null # by default the first run's; analysis.KEY=VALUE changes only that key
