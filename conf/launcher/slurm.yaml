# @package _global_
# One Slurm array task per job. Needs the slurm extra, and directories that all nodes share.
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    partition: null
    gpus_per_node: null
    cpus_per_task: 2
    mem_gb: 8
    timeout_min: 240
    max_num_timeout: 3  # a requeued job resumes from its last checkpoint
