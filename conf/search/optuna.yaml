# @package _global_
# Tunes whatever is swept, on validation rows. Needs the optuna extra.
defaults:
  - override /hydra/sweeper: nidaug_optuna

report: false
data:
  validation: rows  # or types
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_search
