# @package _global_
task: suggest
model: null
input: null   # unlabelled flows
n: 50
output: null  # by default to-label.csv in the run directory
