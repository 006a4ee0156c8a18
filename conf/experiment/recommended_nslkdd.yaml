# @package _global_
defaults:
  - override /data: nslkdd
  - override /augmenter: cross_class
  - override /detector: recommended

# KDDTest+ has attack types that training lacks, so this turns detector.unseen_attacks on.
has_unseen_attacks: true
