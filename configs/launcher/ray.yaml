# @package _global_
# With -m, run the jobs on Ray. To use a cluster, add hydra.launcher.ray.init.address=auto.
defaults:
  - override /hydra/launcher: ray

hydra:
  callbacks:
    ray:
      _target_: faceage.cli.launchers.RayConnection
  launcher:
    ray:
      remote:
        num_cpus: 2
        num_gpus: ${ray_gpus:${device},${trainer.devices}}
        max_calls: 1 # a new process for each job gives its GPU memory back
