# @package _global_
replay:
  picks: suggested
