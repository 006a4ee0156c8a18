# @package _global_
# Table 10: the exponent of the class costs.
defaults:
  - _common
  - override /experiment: cscvae_unswnb15

baseline: 0
hydra:
  sweeper:
    params:
      detector.alpha: 0,0.1,0.2,0.3,0.4,0.5
