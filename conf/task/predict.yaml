# @package _global_
task: predict
model: null
input: null   # - is standard input
output: null  # - is standard output; by default that for input=-, else labelled.csv in the run directory
alarms_only: false
explain: false  # each alarm's three strongest features
