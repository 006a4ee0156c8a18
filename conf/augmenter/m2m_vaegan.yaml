_target_: nidaug.augmenters.m2m_vaegan.M2MVAEGAN
_recursive_: false  # the nodes below are built once the data is known
encoding: vgm_mixed  # vgm, vgm_mixed, or minmax to switch VGM off
backbone: conv  # conv or mlp
auxiliary_classifier: true
pretrain: true
pretrain_rows: 10000
pretrain_epochs: 1
pretrain_batch_size: 64
finetune_rows: 4096
finetune_epochs: 4
finetune_batch_size: 64
finetune_by_type: false
critic_steps: 1
learning_rate: 1.0e-3
keep_relations: true

datamodule:
  encoding: ${..encoding}
  max_modes: null  # per column; null is 4 under vgm_mixed and 10 under vgm

module:
  _target_: nidaug.models.VAEGANModule
  backbone: ${..backbone}
  auxiliary_classifier: ${..auxiliary_classifier}
  critic_steps: ${..critic_steps}
  learning_rate: ${..learning_rate}
  latent_dim: 128
  kl_weight: 1.0
  adversarial_weight: 1.0
  classification_weight: 1.0
  gradient_penalty_weight: 10.0
  gumbel_temperature: 0.2
  # In each network, backbone=conv uses `channels` and backbone=mlp uses `dense_dims`.
  encoder:
    _target_: nidaug.models.m2m_vaegan.networks.Encoder
    latent_dim: ${..latent_dim}
    backbone: ${..backbone}
    channels: [32, 64]
    dense_dims: [256]
    hidden_dim: 256
    label_dim: 16
  decoder:
    _target_: nidaug.models.m2m_vaegan.networks.Decoder
    latent_dim: ${..latent_dim}
    backbone: ${..backbone}
    channels: [64, 64, 32]
    dense_dims: [256, 256]
    label_dim: 16
  critic:
    _target_: nidaug.models.m2m_vaegan.networks.Critic
    backbone: ${..backbone}
    channels: [32, 64]
    dense_dims: [256]
    hidden_dim: 512
  optimizers:
    encoder: &adam
      _target_: torch.optim.Adam
      lr: ${...learning_rate}
      betas: [0.5, 0.9]
    decoder: *adam
    critic: *adam
  scheduler: null
