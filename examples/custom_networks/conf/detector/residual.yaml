defaults: [cnn, _self_]

module:
  net:
    _target_: residual_networks.ResidualClassifier
    hidden_dim: 128
    block_count: 2
