format: 1
data:
  _target_: faceage.data.synthetic.source.Synthetic
  subjects: 12
  seed: 0
  path: null
matcher:
  _target_: faceage.matchers.cnn.CNN
  weights: null
  precision: auto
  backbone:
    _target_: faceage.matchers.backbones.Backbone
    name: small
    depth: 18
    pretrained: null
    pretrained_on: null
    layers: []
  crop:
    _target_: faceage.faces.crop.Crop
    width: 32
    height: 32
    align: eyes
    margin: 0
  margin:
    _target_: faceage.training.settings.Margin
    name: cosface
    size: null
    scale: 30.0
    concentration: 0.333
  augmentation:
    _target_: faceage.training.settings.Augmentation
    flip: 0.0
    gray: 0.0
    shift: 0.03
    zoom: 0.04
    rotation_degrees: 3.0
    brightness: 0.2
    contrast: 0.2
    color: 0.05
  training:
    _target_: faceage.training.settings.Training
    epochs: 2.0
    batch_size: 64
    optimizer: adamw
    learning_rate: 0.003
    head_learning_rate: 0.003
    weight_decay: 0.05
    warmup: 0.1
    precision: float32
    age_weight: 0.0
    validation_share: 0.15
    check_every: 100
    loggers:
    - CSVLogger
quality: null
faces:
  _target_: faceage.extraction.settings.Faces
  cropped: false
  eyes: detector
loader:
  _target_: faceage.extraction.settings.Loader
  batch_size: null
  workers: null
trainer:
  _target_: faceage.devices.settings.Devices
  devices: 1
  num_nodes: 1
train_share: 1.0
out: cnn
cache: cache
seed: 0
device: cpu
versions:
  python: 3.11.7
  faceage: 0.1.0
  torch: 2.14.1
  torchvision: 0.29.1
  lightning: 2.6.6
  facenet-pytorch: 2.5.3
  numpy: 2.4.6
  scipy: 1.17.1
  pandas: 3.1.2
  scikit-learn: 1.9.1
  formulaic: 1.2.2
  pillow: 13.0.0
  opencv-python-headless: 5.1.0.95
