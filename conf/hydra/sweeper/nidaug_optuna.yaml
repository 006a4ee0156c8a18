_target_: hydra_plugins.nidaug_optuna.OptunaSweeper
_recursive_: false
n_trials: 20
n_jobs: ${oc.select:hydra.launcher.n_jobs,1}  # trials at a time
params: null
sampler:
  _target_: optuna.samplers.TPESampler
  seed: 0
