# @package _global_
# Each attack class in turn is kept out of training. How much of it still raises an alarm?
defaults:
  - _common
  - override /data: nslkdd

baseline: weighted_lightgbm
hydra:
  sweeper:
    params:
      data.hold_out: ${attack_classes:}
      variant: weighted_lightgbm,full,watch_for_unseen
