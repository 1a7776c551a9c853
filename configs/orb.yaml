defaults:
  - base
  - data: manifest
  - experiment: null
