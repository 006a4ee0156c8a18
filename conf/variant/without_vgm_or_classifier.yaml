# @package _global_
augmenter:
  encoding: minmax
  auxiliary_classifier: false
