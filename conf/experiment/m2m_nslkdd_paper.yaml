# @package _global_
defaults:
  - override /data: nslkdd
  - override /augmenter: m2m_vaegan_paper
  - override /detector: cnn_paper
