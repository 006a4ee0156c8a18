# Needs the tensorboard extra.
_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: tensorboard  # in the run directory
name: ""
version: ""
default_hp_metric: false
