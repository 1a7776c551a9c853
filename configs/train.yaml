defaults:
  - data: manifest
  - matcher: null
  - quality: null
  - part/images
  - part/trainer
  - part/run
  - _self_
  - experiment: null
  - launcher: null

train_share: 1.0 # of the subjects
