# @package _global_
# Search with Optuna for the best validation: faceage train -m experiment=search_cnn data.path=FILE
defaults:
  - override /matcher: cnn
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
    params:
      matcher.margin.name: choice(arcface,cosface,adaface)
      matcher.training.learning_rate: tag(log,interval(3e-4,1e-2))
