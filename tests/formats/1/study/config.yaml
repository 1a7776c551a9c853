format: 1
data:
  _target_: faceage.data.manifest.Manifest
  columns: {}
  date_order: null
  latest_year: null
  decimal: null
  encoding: null
  sheet: null
  path: manifest.csv
  population: null
  root: null
matcher:
  _target_: faceage.matchers.embeddings.Embeddings
  path: vectors.npy
protocol:
  _target_: faceage.data.protocol.Protocol
  min_age: 18
  min_gap_months: 0
  min_images: 2
  min_span_years: 0
analysis:
  _target_: faceage.analysis.settings.Analysis
  fmr:
  - 0.01
  max_fnmr: 0.05
  fpir: 0.01
  bootstrap: 20
  min_group: 5
  models: {}
  quality_random_effects: false
  identification: true
quality:
  _target_: faceage.quality.choice.Quality
  measure: column
  column: quality
  weights: null
report:
  _target_: faceage.report.settings.Report
  faces: false
  bob: false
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
hold_out: false
out: study
cache: null
seed: 0
device: auto
weights_sha256: 244d11d5ba1ca6dbab5ae2d1e06f343d384c223af8a6e96e830d2bb24b4f3361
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
