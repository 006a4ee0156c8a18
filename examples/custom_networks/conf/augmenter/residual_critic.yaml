defaults: [m2m_vaegan, _self_]

module:
  critic:
    _target_: residual_networks.ResidualCritic
    hidden_dim: 256
    block_count: 2
