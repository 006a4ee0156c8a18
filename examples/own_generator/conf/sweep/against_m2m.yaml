# @package _global_
defaults:
  - _common
  - override /experiment: m2m_nslkdd

baseline: m2m_vaegan
hydra:
  sweeper:
    params:
      augmenter: none,m2m_vaegan,flow_matching
