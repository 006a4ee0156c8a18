# @package _global_
defaults:
  - override /augmenter: m2m_vaegan
