# @package _global_
task: summarize
input: null  # the directory of a sweep

hydra:
  run:
    dir: .
