_target_: nidaug.augmenters.imbalanced_learn.ADASYN
k_neighbors: 5
