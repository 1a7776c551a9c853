format: 1
data:
  _target_: faceage.data.synthetic.source.Synthetic
  subjects: 30
  seed: 0
  path: photos
orb:
  _target_: faceage.own_race.settings.OrbDesign
  groups: null
  gender: null
  enroll_age: null
  test_subjects: 4
  rank: 1
  draws: 6
  training_subjects: 8
  components: 4
  threshold_sds: 2.0
  shuffle_labels: false
  router:
    _target_: faceage.matchers.router.Routing
    exemplars: 5
    components: 3
    neighbors: 3
  crop:
    _target_: faceage.faces.crop.Crop
    width: 20
    height: 22
    align: box
    margin: 0
  pixels:
    _target_: faceage.matchers.pixels.Pixels
    contrast: stretch
    oval: true
report:
  _target_: faceage.report.settings.Report
  faces: false
  bob: false
faces:
  _target_: faceage.extraction.settings.Faces
  cropped: true
  eyes: detector
loader:
  _target_: faceage.extraction.settings.Loader
  batch_size: null
  workers: null
out: own_race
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
