# @package _global_
# Tables 12 and 13, with the same number of new rows from every generator.
defaults:
  - _common
  - override /experiment: m2m_nslkdd

baseline: no_augmentation
hydra:
  sweeper:
    params:
      variant: no_augmentation,class_weights,smote,ctgan,ctabgan,m2m_vaegan
