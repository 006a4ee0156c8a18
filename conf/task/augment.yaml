# @package _global_
task: augment
output: null  # by default augmented.csv in the run directory
