# @package _global_
# The whole pipeline on simulated flows, offline, in about a minute.
defaults:
  - override /data: demo
  - override /augmenter: m2m_vaegan
  - override /detector: cnn

trainer:
  schedule: 0.5
wandb_mode: offline
