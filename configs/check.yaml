defaults:
  - data: manifest
  - protocol: adults
  - part/quiet
  - _self_

faults: null # a new CSV file in which to list every faulty row
cache: null
