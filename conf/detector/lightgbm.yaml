_target_: nidaug.detectors.boosting.LightGBMDetector
class_weight: null  # balanced, or {CLASS: WEIGHT}
n_trees: 100
learning_rate: 0.1
params: null  # any LightGBM parameter: +detector.params.KEY=VALUE
