# @package _global_
defaults:
  - override /data: cicids2017
  - override /augmenter: da_cvae
  - override /detector: csmc_cvae
