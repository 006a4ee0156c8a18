# @package _global_
defaults:
  - override /augmenter: adasyn
