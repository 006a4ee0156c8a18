# @package _global_
# The defaults for your own flows, against the strongest plain baseline.
defaults:
  - _common
  - override /experiment: recommended_nslkdd

baseline: weighted_lightgbm
hydra:
  sweeper:
    params:
      variant: weighted_lightgbm,full
