defaults:
  - data: manifest
  - matcher: null
  - quality: null
  - part/images
  - part/run
  - _self_
  - experiment: null

train_share: 1.0 # of the subjects
