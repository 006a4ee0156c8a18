_target_: nidaug.augmenters.ctabgan.CTABGAN
_recursive_: false  # the nodes below are built once the data is known
epochs: 150
batch_size: 128
learning_rate: 2.0e-4
keep_relations: true

datamodule:
  encoding: vgm_mixed
  max_modes: null  # per column; null is 4 under vgm_mixed and 10 under vgm

module:
  _target_: nidaug.models.CTABGANModule
  learning_rate: ${..learning_rate}
  information_weight: 1.0
  condition_weight: 1.0
  classification_weight: 1.0
  gumbel_temperature: 0.2
  generator:
    _target_: nidaug.models.ctabgan.networks.SquareGenerator
    noise_dim: 100
    channels: 32
  discriminator:
    _target_: nidaug.models.ctabgan.networks.SquareDiscriminator
    channels: 32
    negative_slope: 0.2
  classifier:
    _target_: nidaug.models.classifiers.networks.MLP
    hidden_dims: [256, 256, 256, 256]
    dropout: 0.5
  optimizer:
    _target_: torch.optim.Adam
    lr: ${..learning_rate}
    betas: [0.5, 0.9]
    weight_decay: 1.0e-5
  scheduler: null
