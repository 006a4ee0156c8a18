_target_: nidaug.augmenters.base.NoAugmentation
