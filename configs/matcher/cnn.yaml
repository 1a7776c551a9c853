_target_: faceage.matchers.cnn.CNN
weights: null # a folder from faceage train
precision: auto # of extraction; or float32, bfloat16, float16
backbone:
  name: small # or inception, iresnet
  depth: 18 # of iresnet from scratch; or 34, 50, 100
  pretrained: null # a file; for inception also vggface2, casia-webface
  pretrained_on: null # a file's training set, for the report
  layers: [] # train only these; by default all
crop: null # by default the backbone's own; or {width: 96, height: 96, align: eyes}
margin:
  name: cosface # or arcface, adaface
  size: null # by default the one in the margin's paper
  scale: 30.0
  concentration: 0.333 # adaface's h
augmentation:
  flip: 0.0 # a chance
  gray: 0.0 # a chance
  shift: 0.03 # this and the rest: the largest change, either way
  zoom: 0.04
  rotation_degrees: 3.0
  brightness: 0.2
  contrast: 0.2
  color: 0.05
training:
  epochs: 100.0
  batch_size: 64 # over all devices
  optimizer: adamw # or sgd
  learning_rate: 3e-3
  head_learning_rate: 3e-3
  weight_decay: 0.05
  warmup: 0.1 # share of the steps; a cosine decay follows
  precision: auto # or float32, or mixed with bfloat16, float16
  age_weight: 0.0 # above 0 adds an age head behind gradient reversal
  validation_share: 0.15 # of the training subjects
  check_every: 100 # steps between validations and checkpoints, at most
  loggers: [CSVLogger] # Lightning's class names, or import paths
