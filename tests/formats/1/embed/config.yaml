format: 1
data:
  _target_: faceage.data.synthetic.source.Synthetic
  subjects: 12
  seed: 0
  path: null
matcher:
  _target_: faceage.matchers.eigenfaces.Eigenfaces
  weights: cache/matchers/450f8ed8873b97124efdba48a492309d
  components: 3
  metric: mahalanobis_cosine
  max_training_images: 5000
  crop:
    _target_: faceage.faces.crop.Crop
    width: 100
    height: 110
    align: eyes
    margin: 0
  pixels:
    _target_: faceage.matchers.pixels.Pixels
    contrast: equalize
    oval: true
quality:
  _target_: faceage.quality.choice.Quality
  measure: none
  column: quality
  weights: null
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
train_share: 0.3
out: embed
cache: cache
seed: 0
device: cpu
weights_sha256: a3b79d35869d4db16db7a26db7b16a7b1981e20ca446573979968db6a213a046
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
