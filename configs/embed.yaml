defaults:
  - data: manifest
  - matcher: facenet
  - quality: none
  - part/images
  - part/trainer
  - part/run
  - _self_

train_share: 0.3 # of the subjects, for a trainable matcher with no weights
training_ids: null # same or different: is an ID that the matcher was trained on the same person?
