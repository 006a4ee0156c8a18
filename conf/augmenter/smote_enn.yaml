_target_: nidaug.augmenters.imbalanced_learn.SMOTEENN
k_neighbors: 5
