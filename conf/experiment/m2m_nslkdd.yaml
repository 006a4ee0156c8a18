# @package _global_
defaults:
  - override /data: nslkdd
  - override /augmenter: m2m_vaegan
  - override /detector: cnn
