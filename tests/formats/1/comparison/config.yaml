format: 1
runs:
- analyze
- second
names: null
analysis: null
out: comparison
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
