_target_: nidaug.detectors.cnn.CNNDetector
_recursive_: false  # the nodes below are built once the data is known
class_weight: null  # balanced, or {CLASS: WEIGHT}
scaling: quantile  # minmax, log or quantile
epochs: 4
min_steps: 1000
batch_size: 128
learning_rate: 1.0e-3
anneal: true

datamodule:
  encoding: ${..scaling}
  max_quantiles: null  # per column; null is 256

module:
  _target_: nidaug.models.CNNModule
  class_weight: ${..class_weight}
  learning_rate: ${..learning_rate}
  anneal: ${..anneal}
  net:
    _target_: nidaug.models.classifiers.networks.CNN
    channels: [64, 128]
    hidden_dims: [128, 128, 64, 64]
    dropout: 0.1
  optimizer:
    _target_: torch.optim.Adam
    lr: ${..learning_rate}
  scheduler:  # it gets the number of steps as T_max, total_steps or total_iters
    _target_: torch.optim.lr_scheduler.CosineAnnealingLR
