# @package _global_
defaults:
  - override /data: cicids2017
  - override /augmenter: da_cvae_paper
  - override /detector: csmc_cvae_paper

paper_epochs: 60
data:
  rare: [DoS, PortScan, Brute Force, Web Attack, Bot]
  add: 10000
