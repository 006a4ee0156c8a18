_target_: nidaug.augmenters.cross_class.CrossClassSampler
borrow: auto  # the fraction of values from other classes, from 0 (highest fidelity) to 1
keep_relations: true
