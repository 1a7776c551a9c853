# @package _global_
# With -m, submit the jobs as a Slurm array. Add hydra.launcher.partition=NAME as needed.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    gpus_per_node: ${slurm_gpus:${device},${trainer.devices}}
    cpus_per_task: 8
    mem_gb: 32
    timeout_min: 720
