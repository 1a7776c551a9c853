defaults:
  - data/synthetic@data
  - part/analysis
  - part/run
  - _self_

cache: null
device: auto
