# @package _global_
defaults:
  - override /augmenter: cross_class
