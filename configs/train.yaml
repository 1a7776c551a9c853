defaults:
  - data: manifest
  - matcher: null
  - quality: null
  - part/images
  - part/run
  - _self_
  - experiment: null

train_share: 1.0 # of the subjects
trainer:
  devices: 1 # on each machine: GPUs, or with device=cpu, processes
  num_nodes: 1 # more needs srun or torchrun
