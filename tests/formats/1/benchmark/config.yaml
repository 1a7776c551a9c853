format: 1
pairs: pairs.csv
matcher:
  _target_: faceage.matchers.eigenfaces.Eigenfaces
  weights: cache/matchers/9de9f2655d27746edb6fa3f95e97df8f
  components: 5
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
images: photos/30-subjects-seed-0
population: null
fmr:
- 0.1
- 0.001
faces:
  _target_: faceage.extraction.settings.Faces
  cropped: true
  eyes: detector
loader:
  _target_: faceage.extraction.settings.Loader
  batch_size: null
  workers: null
train_share: 0.2
out: benchmark
cache: cache
seed: 0
device: cpu
quality:
  _target_: faceage.quality.choice.Quality
  measure: none
  column: quality
  weights: null
weights_sha256: 5094bc756da8fe75534cf8a190b05b23080c87db3afe97a9fc5d7945c3600fee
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
