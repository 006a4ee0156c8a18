# @package _global_
# NSL-KDD's difficulty counts the learners that got a row's label right, so no real flow has it.
# The authors' code keeps it. It is a feature here only to measure what that is worth.
defaults:
  - override /detector: cnn_paper

data:
  name: NSL-KDD with its label-derived difficulty column
  keep: [difficulty]
