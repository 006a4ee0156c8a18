# @package _global_
detector:
  alpha: 0
