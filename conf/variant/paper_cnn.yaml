# @package _global_
defaults:
  - override /detector: cnn_paper
