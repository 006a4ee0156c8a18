# @package _global_
# As launcher=gpu, with two workers.
defaults:
  - override /hydra/launcher: nidaug_workers

hydra:
  launcher:
    n_jobs: 2
