# @package _global_
defaults:
  - override /data: unswnb15
  - override /augmenter: da_cvae_paper
  - override /detector: csmc_cvae_paper

paper_epochs: 50
data:
  rare: [DoS, Reconnaissance, Shellcode, Worms]
  add: 10000
