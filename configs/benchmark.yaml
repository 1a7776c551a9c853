defaults:
  - base
  - matcher: facenet
