# @package trainer
devices: 1 # on each machine: GPUs, or with device=cpu, processes
num_nodes: 1 # more needs srun or torchrun
