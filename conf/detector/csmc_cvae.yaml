_target_: nidaug.detectors.csmc_cvae.CSMCCVAE
_recursive_: false  # the nodes below are built once the data is known
class_weight: null  # balanced, or {CLASS: WEIGHT}
cost_matrix: null   # {TRUE: {PREDICTED: COST}}
alpha: 0.2
kl_weight: 0.25
scaling: quantile  # minmax, log or quantile
epochs: 30
min_steps: 1000
batch_size: 128
learning_rate: 5.0e-3
anneal: true

datamodule:
  encoding: ${..scaling}
  max_quantiles: null  # per column; null is 256

module:
  _target_: nidaug.models.CSMCCVAEModule
  class_weight: ${..class_weight}
  cost_matrix: ${..cost_matrix}
  alpha: ${..alpha}
  kl_weight: ${..kl_weight}
  learning_rate: ${..learning_rate}
  anneal: ${..anneal}
  net:
    _target_: nidaug.models.cscvae.networks.ClassifyingVAE
    latent_dim: 32
    channels: [16, 32, 32, 32]
    hidden_dim: 256
  optimizer:
    _target_: torch.optim.Adam
    lr: ${..learning_rate}
  scheduler:  # it gets the number of steps as T_max, total_steps or total_iters
    _target_: torch.optim.lr_scheduler.CosineAnnealingLR
