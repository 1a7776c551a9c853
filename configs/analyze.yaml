defaults:
  - part/analysis
  - part/run
  - _self_

scores: ??? # genuine scores, or a bob file of both kinds
impostors: null
thresholds: null # one for each of analysis.fmr, or {FMR: THRESHOLD}
distance: false # true if lower means more alike
format: auto # or table, bob, pyeer
name: the matcher # in the report
