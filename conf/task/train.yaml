# @package _global_
task: train
compare: auto  # also fit class-weighted LightGBM; auto does so in a single run on your own table
replay: null   # rounds of labelling before the last fit: see sweep=labelling
