# What every command shares. Defaults and descriptions are in Python: see faceage COMMAND --help.
defaults:
  - keys # the command's parameters, which faceage.cli.config stores
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# faceage writes its own run folder, so Hydra writes none.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    subdir: .
