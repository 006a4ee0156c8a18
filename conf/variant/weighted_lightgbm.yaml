# @package _global_
defaults:
  - override /augmenter: none
  - override /detector: lightgbm

detector:
  class_weight: balanced
