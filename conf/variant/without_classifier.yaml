# @package _global_
augmenter:
  auxiliary_classifier: false
