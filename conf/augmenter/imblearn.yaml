_target_: nidaug.augmenters.imbalanced_learn.ImblearnSampler
sampler:  # set its parameters with +augmenter.sampler.KEY=VALUE
  _target_: imblearn.over_sampling.BorderlineSMOTE
