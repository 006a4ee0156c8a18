# @package _global_
defaults:
  - override /augmenter: smote
  - override /detector: lightgbm
