defaults: [csmc_cvae, _self_]

scaling: minmax
epochs: ${oc.select:paper_epochs,50}
min_steps: 0
learning_rate: 2.0e-4
