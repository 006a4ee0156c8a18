# @package _global_
defaults:
  - override /data: cicids2017_m2m
  - override /augmenter: m2m_vaegan
  - override /detector: cnn
