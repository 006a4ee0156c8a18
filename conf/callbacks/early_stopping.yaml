# Each network stops once its validation loss no longer falls, and keeps its best weights.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/loss
  mode: min
  patience: 3
  strict: false  # a class of under five rows has none to validate on
best:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  monitor: ${..early_stopping.monitor}
  mode: ${..early_stopping.mode}
  filename: best
  save_weights_only: true
  enable_version_counter: false
