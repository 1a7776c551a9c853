defaults:
  - data: manifest
  - protocol: adults
  - part/quiet
  - _self_

cache: null
