# @package _global_
# Table 11: other oversamplers in front of the same detector.
defaults:
  - _common
  - override /experiment: cscvae_cicids2017

baseline: no_augmentation
hydra:
  sweeper:
    params:
      variant: no_augmentation,smote,adasyn,ctgan,ctabgan,da_cvae
