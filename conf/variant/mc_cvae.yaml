# @package _global_
defaults:
  - override /augmenter: none

detector:
  alpha: 0
