_target_: hydra_plugins.nidaug_workers.WorkerLauncher
n_jobs: -1       # the maximum number of workers; -1 is one per core
jobs_per_gpu: 8  # the maximum on each GPU; lower it if the GPU runs out of memory
