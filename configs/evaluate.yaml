defaults:
  - base
  - data: manifest
  - matcher: facenet
  - protocol: adults
  - quality: auto
  - experiment: null
  - launcher: null
