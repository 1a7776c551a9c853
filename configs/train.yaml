defaults:
  - base
  - data: manifest
  - matcher: null
  - quality: null
  - experiment: null
  - launcher: null
