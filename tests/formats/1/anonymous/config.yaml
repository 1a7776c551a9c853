format: auto
scores: true.txt
impostors: null
thresholds: 0.5
distance: false
failure_score: null
data:
  _target_: faceage.data.reading.Reading
  columns: {}
  date_order: null
  latest_year: null
  decimal: null
  encoding: null
  sheet: null
name: the matcher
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
out: anonymous
seed: 0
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
