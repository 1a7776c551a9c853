defaults:
  - base
  - data: manifest
  - protocol: adults
