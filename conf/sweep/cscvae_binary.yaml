# @package _global_
# Tables 5 and 6: normal traffic against attacks.
defaults:
  - _common
  - override /experiment: cscvae_unswnb15

baseline: mc_cvae
data:
  binary: true
hydra:
  sweeper:
    params:
      variant: mc_cvae,costs_only,full
