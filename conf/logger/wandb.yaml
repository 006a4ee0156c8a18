_target_: lightning.pytorch.loggers.WandbLogger
project: null  # null is WANDB_PROJECT or the project of `wandb init`, and otherwise nidaug
entity: null
mode: ${oc.select:wandb_mode,auto}  # auto follows `wandb login`, `wandb offline` and `wandb disabled`
log_model: false  # true uploads the saved model, which contains feature values
