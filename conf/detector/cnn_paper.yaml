# Table 7.
defaults: [cnn, _self_]

scaling: minmax
epochs: 30
min_steps: 0
anneal: false
