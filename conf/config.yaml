defaults:
  - _self_
  - task: train
  - data: table
  - augmenter: cross_class
  - detector: recommended
  - trainer: default
  - callbacks: none
  - logger: wandb
  - launcher: null
  - experiment: null
  - sweep: null
  - variant: null
  - search: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
new_rows: null        # in place of data.add, so that a sweep can set it on any dataset
report: true          # report.html, with its plots and fidelity metrics
cache: auto           # a directory of fitted generators to reuse; auto is a sweep's own, null is none
baseline: null        # in a sweep, the value that the other variants are compared with
objective: macro_f1   # what a search optimises, of the metrics in metrics.json

hydra:
  output_subdir: null  # it would be written before the directory is known to be free
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${directory_name:${hydra.overrides.task}}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep
    subdir: ${directory_name:${hydra.overrides.task}}
  callbacks:
    summary:
      _target_: nidaug.tasks.sweep_callback.SweepSummary
  job:
    name: nidaug
  help:
    app_name: nidaug
    template: |
      nidaug helps network intrusion detectors catch rare attacks.

        nidaug experiment=demo
        nidaug experiment=m2m_nslkdd
        nidaug -m sweep=m2m_ablation
        nidaug -m search=optuna experiment=demo "detector.learning_rate=interval(1e-4,1e-2)"
        nidaug task=augment data=table data.path=flows.csv data.label=Label output=balanced.csv
        nidaug task=train   data=table data.path=flows.csv data.label=Label
        nidaug task=predict model=RUN_DIRECTORY/model input=new.csv output=labelled.csv
        nidaug task=suggest model=RUN_DIRECTORY/model input=new.csv n=50 output=to-label.csv
        nidaug task=summarize input=SWEEP_DIRECTORY

      A path with brackets or accents needs inner quotes: "data.path='flows (1).csv'"

      == Choose with group=option ==
      $APP_CONFIG_GROUPS
      == Change with key=value ==
      $CONFIG
