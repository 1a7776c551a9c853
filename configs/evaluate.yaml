defaults:
  - data: manifest
  - matcher: facenet
  - protocol: adults
  - quality: auto
  - part/analysis
  - part/images
  - part/trainer
  - part/run
  - _self_
  - experiment: null
  - launcher: null

report:
  faces: false # true puts example photographs in the page
  bob: false # true exports every score as bob's CSV
train_share: 0.3 # of the subjects, for a trainable matcher with no weights
hold_out: false # true leaves that share out of the study for any matcher
training_ids: null # same or different: is an ID that the matcher was trained on the same person?
