defaults:
  - matcher: facenet
  - part/images
  - part/run
  - _self_

pairs: ??? # LFW's pairs.txt, or a CSV with path_a, path_b, same and optionally fold
images: null # the folder that the paths are relative to; by default the pair list's
population: null # that of the training manifest, if it has the same subject IDs
fmr: [1e-2, 1e-3]
train_share: 0.3 # of the subjects, for a trainable matcher with no weights
training_ids: null # same or different: is an ID that the matcher was trained on the same person?
