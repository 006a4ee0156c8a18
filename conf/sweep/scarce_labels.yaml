# @package _global_
# A few training rows per rare class, under the fixed LightGBM judge.
defaults:
  - _common
  - override /data: unswnb15
  - override /detector: lightgbm

baseline: no_augmentation
data:
  drop_duplicates: true
  fill_to: 2000
  val_size: 0  # every label counts
hydra:
  sweeper:
    params:
      data.cap: 5,10,50
      variant: no_augmentation,class_weights,random,smote,da_cvae,m2m_vaegan,cross_class
