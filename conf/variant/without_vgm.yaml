# @package _global_
augmenter:
  encoding: minmax
