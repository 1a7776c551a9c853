# @package _global_
# What every command that writes a run folder shares.
defaults:
  - quiet

out: null # the run folder; by default a new one under runs/
seed: 0
