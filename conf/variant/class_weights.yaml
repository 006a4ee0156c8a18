# @package _global_
defaults:
  - override /augmenter: none

detector:
  class_weight: balanced
