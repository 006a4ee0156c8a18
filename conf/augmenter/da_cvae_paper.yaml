defaults: [da_cvae, _self_]

scaling: minmax
epochs: ${oc.select:paper_epochs,50}
epoch_rows: null
learning_rate: 5.0e-4
keep_relations: false
