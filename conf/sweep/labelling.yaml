# @package _global_
# From 10 labels per rare class, rounds of suggested labels against as many random ones.
defaults:
  - _common

baseline: weighted_lightgbm
data:
  cap: 10
replay:
  _target_: nidaug.tasks.active_learning.ActiveLearningSimulation
  picks: random
  rounds: 2
  labels: 10  # in each round, per rare class
  rare_share: null  # of the pool; null hides up to 150 rows of each rare class in it
hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      data: suite_unsw,suite_cic,suite_rtiot,suite_nfbotiot,suite_nslkdd
      replay.rare_share: null,0.001
      variant: weighted_lightgbm,full,suggested_labels
