defaults:
  - base
  - data: manifest
  - matcher: facenet
  - protocol: null
  - quality: auto
  - experiment: null
  - launcher: null
