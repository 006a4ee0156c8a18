# @package _global_
# Tables 14 and 15.
defaults:
  - _common
  - override /experiment: m2m_nslkdd

baseline: no_augmentation
hydra:
  sweeper:
    params:
      variant: no_augmentation,without_vgm_or_classifier,without_vgm,without_classifier,full
