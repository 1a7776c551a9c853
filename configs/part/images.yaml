# @package _global_
# What every command that reads images shares.
faces:
  cropped: false # true if each image is one face already, and needs no detector
  eyes: detector # or manifest, to place faces by its eye coordinates
loader:
  batch_size: null # by default 16 on a CPU and 64 on a GPU
  workers: null # decoding threads; by default one per core, up to 16
cache: null # by default in the user's cache folder
device: auto # or cpu, cuda, cuda:N, mps
