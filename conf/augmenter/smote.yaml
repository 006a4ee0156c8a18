_target_: nidaug.augmenters.imbalanced_learn.SMOTE
k_neighbors: 5
