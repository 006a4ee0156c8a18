# @package _global_
defaults:
  - override /detector: recommended

detector:
  unseen_attacks: true
