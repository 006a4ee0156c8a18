# @package _global_
hydra:
  mode: MULTIRUN
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${hydra.runtime.choices.sweep}
  sweeper:
    params:
      seed: 0,1,2
