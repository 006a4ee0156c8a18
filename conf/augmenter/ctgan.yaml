_target_: nidaug.augmenters.ctgan.CTGAN
epochs: 300
reserve: 30000
keep_relations: true
