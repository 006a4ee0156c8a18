# @package _global_
# Persistent workers on one machine: several on each GPU, or one per core without a GPU.
defaults:
  - override /hydra/launcher: nidaug_workers
