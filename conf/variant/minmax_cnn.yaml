# @package _global_
detector:
  scaling: minmax
