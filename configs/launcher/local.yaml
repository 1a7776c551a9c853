# @package _global_
# With -m, run all jobs at once on this machine through submitit: a rehearsal for launcher=slurm.
# It cannot lease GPUs, so the jobs use the CPU.
defaults:
  - override /hydra/launcher: submitit_local

device: cpu
hydra:
  launcher:
    timeout_min: 10080
