# @package _global_
# Train with each margin at two learning rates: faceage train -m experiment=sweep_margins data.path=FILE
defaults:
  - override /matcher: cnn

hydra:
  sweeper:
    params:
      matcher.margin.name: arcface,cosface,adaface
      matcher.training.learning_rate: 1e-3,3e-3
