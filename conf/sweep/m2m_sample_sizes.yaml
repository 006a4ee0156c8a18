# @package _global_
# Tables 8 to 11. A pair of counts gives the rarest class the first.
defaults:
  - _common
  - override /experiment: m2m_nslkdd

baseline: smote
hydra:
  sweeper:
    params:
      variant: smote,ctgan,ctabgan,m2m_vaegan
      new_rows: 10000,5000,[2000,5000],[1000,3000]
