_target_: nidaug.augmenters.da_cvae.DACVAE
_recursive_: false  # the nodes below are built once the data is known
scaling: quantile  # minmax, log or quantile
sample_from: posterior  # posterior or prior
scalar_weight: 100.0
epochs: 10
epoch_rows: 16384
batch_size: 128
learning_rate: 3.0e-3
keep_relations: true

datamodule:
  encoding: ${..scaling}
  max_quantiles: null  # per column; null is 256

module:
  _target_: nidaug.models.DACVAEModule
  scalar_weight: ${..scalar_weight}
  learning_rate: ${..learning_rate}
  kl_weight: 1.0
  anneal: true
  net:
    _target_: nidaug.models.cscvae.networks.ConditionalVAE
    latent_dim: 32
    channels: [16, 32, 32, 32]
    hidden_dim: 256
  optimizer:
    _target_: torch.optim.Adam
    lr: ${..learning_rate}
  scheduler:  # it gets the number of steps as T_max, total_steps or total_iters
    _target_: torch.optim.lr_scheduler.CosineAnnealingLR
