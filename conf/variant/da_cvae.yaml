# @package _global_
defaults:
  - override /augmenter: da_cvae
