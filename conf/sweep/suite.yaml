# @package _global_
# The defaults against class-weighted LightGBM, on five tables with 10, 50 and all rare labels.
defaults:
  - _common

baseline: weighted_lightgbm
hydra:
  sweeper:
    params:
      seed: 0,1,2,3,4
      data: suite_unsw,suite_cic,suite_rtiot,suite_nfbotiot,suite_nslkdd
      data.cap: 10,50,null
      variant: weighted_lightgbm,smote_lightgbm,full
