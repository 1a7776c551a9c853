defaults:
  - base
  - data: manifest
  - matcher: facenet
  - quality: none
  - launcher: null
