# @package _global_
# From our CNN to the authors' set-up, one change at a time. The last step leaks the labels.
defaults:
  - _common
  - override /experiment: m2m_nslkdd

baseline: full
hydra:
  sweeper:
    params:
      augmenter: none,m2m_vaegan
      variant: full,minmax_cnn,paper_cnn,paper_cnn_with_leak
