_target_: nidaug.detectors.scikit_learn.SklearnDetector
estimator:  # add its own options with +detector.estimator.KEY=VALUE
  _target_: sklearn.ensemble.RandomForestClassifier
class_weight: null  # balanced, or {CLASS: WEIGHT}
scaling: quantile  # minmax, log or quantile
