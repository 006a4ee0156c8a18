# @package _global_
defaults:
  - override /augmenter: ctgan
