# @package _global_
# Table 9: augmentation and costs, on and off.
defaults:
  - _common
  - override /experiment: cscvae_unswnb15

baseline: mc_cvae
hydra:
  sweeper:
    params:
      variant: mc_cvae,augmentation_only,costs_only,full
