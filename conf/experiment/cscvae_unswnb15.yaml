# @package _global_
defaults:
  - override /data: unswnb15
  - override /augmenter: da_cvae
  - override /detector: csmc_cvae
