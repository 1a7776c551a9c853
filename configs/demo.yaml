defaults:
  - base
