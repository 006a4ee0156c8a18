_target_: nidaug.augmenters.baselines.RandomOversampling
