"""`search=optuna`: Optuna's trials, run by Hydra's launcher, scored on validation rows."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from joblib import effective_n_jobs
from omegaconf import OmegaConf

from nidaug.errors import InputError, validate_choice, validate_positive
from nidaug.files import write_text
from nidaug.reporting.metric_tables import METRIC_LABELS
from nidaug.reporting.run_directory import SEARCH_FILE
from nidaug.tasks.config_validation import validate_search_data
from nidaug.tasks.instantiate import instantiate_config

_MINIMIZED_METRICS = ("false_alarm_rate",)
# The other keys of `data` change the rows that a trial is scored on.
_TUNABLE_DATA_KEYS = ("add", "fill_to", "majority", "val_size")
_SEARCH_ONLY_KEYS = ("search", "objective", "launcher", "data.validation")


def run_search(
    sweeper: Any, arguments: list[str], *, n_trials: int, n_jobs: int, params: Any, sampler: Any
) -> None:
    """Run `n_trials`, each scored by its mean over the seeds. One with a failed job is skipped."""
    if not find_spec("optuna"):
        raise InputError('search=optuna needs an extra: pip install ".[optuna]".')
    import optuna

    config, sweep_directory = sweeper.config, Path(sweeper.config.hydra.sweep.dir)
    sweeper_overrides = [f"{key}={values}" for key, values in (params or {}).items()]
    parser = OverridesParser.create(config_loader=sweeper.hydra_context.config_loader)
    overrides = {
        o.key_or_group: o for o in parser.parse_overrides([*sweeper_overrides, *arguments])
    }
    seeds = _expand_seeds(overrides.pop("seed")) if "seed" in overrides else [f"seed={config.seed}"]
    space = {o.get_key_element(): o for o in overrides.values() if o.is_sweep_override()}
    fixed = {key: o.input_line for key, o in overrides.items() if not o.is_sweep_override()}
    validate_positive(n_trials=n_trials)
    _validate_search(config, space)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    direction: Any = "minimize" if config.objective in _MINIMIZED_METRICS else "maximize"
    study = optuna.create_study(sampler=instantiate_config(sampler), direction=direction)
    sweep_directory.mkdir(parents=True, exist_ok=True)
    OmegaConf.save(config, sweep_directory / "multirun.yaml")
    scores: dict[tuple, float | None] = {}  # by job, so that a repeated trial costs nothing
    n_jobs = effective_n_jobs(n_jobs)
    for start in range(0, n_trials, n_jobs):
        trials = {}
        for trial in (study.ask() for _ in range(min(n_jobs, n_trials - start))):
            parameters = {
                key: _suggest_value(trial, key, override) for key, override in space.items()
            }
            trial.set_user_attr(
                "overrides", trial_overrides := [f"{k}={v}" for k, v in parameters.items()]
            )
            trials[trial] = [(*fixed.values(), *trial_overrides, seed) for seed in seeds]
        if new_jobs := list(
            {job: 0 for jobs in trials.values() for job in jobs if job not in scores}
        ):
            sweeper.validate_batch_is_legal(new_jobs)
            returns = sweeper.launcher.launch(new_jobs, initial_job_idx=len(scores))
            scores |= {
                job: result.return_value for job, result in zip(new_jobs, returns, strict=True)
            }
        for trial, jobs in trials.items():
            values = [value for job in jobs if (value := scores[job]) is not None]
            if len(values) == len(jobs):
                study.tell(trial, fmean(values))
            else:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)

    if not any(trial.value is not None for trial in study.trials):
        raise InputError(f"No trial has a {config.objective}. The jobs are in {sweep_directory}.")
    best_overrides = study.best_trial.user_attrs["overrides"]
    test_overrides = [line for key, line in fixed.items() if key not in _SEARCH_ONLY_KEYS]
    if config.data.split_seed == "auto" and not config.data.test_path:
        test_overrides.append(
            "data.split_seed=0"
        )  # another split would test on these validation rows
    sources = config.hydra.runtime.config_sources
    config_arguments = [
        f"--config-dir={source.path}" for source in sources if source.provider == "command-line"
    ]
    result = {
        "objective": config.objective,
        "best_value": study.best_value,
        "best_params": {
            key: yaml.safe_load(v) for key, _, v in (o.partition("=") for o in best_overrides)
        },
        "to_test": [*config_arguments, *test_overrides, *best_overrides],
    }
    write_text(sweep_directory / SEARCH_FILE, yaml.safe_dump(result, sort_keys=False))


def _validate_search(config: Any, space: Mapping[str, Override]) -> None:
    validate_choice("objective", [config.objective], METRIC_LABELS)
    validate_search_data(config.task, config.data.validation)
    if config.hydra.runtime.choices.sweep:
        raise InputError("A search chooses its own jobs. Give experiment= in place of sweep=.")
    if not space:
        raise InputError('Say what to tune, such as "detector.learning_rate=interval(0.01,0.3)".')
    for key in (override.key_or_group for override in space.values()):
        group, _, option = key.partition(".")
        if group in ("data", "experiment") and option.partition(".")[0] not in _TUNABLE_DATA_KEYS:
            raise InputError(f"{key} cannot be tuned: trials must be scored on the same rows.")


def _expand_seeds(override: Override) -> list[str]:
    if override.is_interval_sweep():
        raise InputError("The seed cannot be tuned. With seed=0,1,2, each trial runs all three.")
    if not override.is_sweep_override():
        return [str(override.input_line)]
    return [f"{override.key_or_group}={value}" for value in override.sweep_string_iterator()]


def _suggest_value(trial: Any, key: str, override: Override) -> object:
    sweep: Any = override.value()
    if override.is_interval_sweep():
        is_log = "log" in sweep.tags
        if sweep.start > sweep.end or (is_log and sweep.start <= 0):
            raise InputError(
                f"The interval of {key} must rise, and start above 0 if it is log, got "
                f"{sweep.start} to {sweep.end}."
            )
        if isinstance(sweep.start, int):
            return trial.suggest_int(key, sweep.start, sweep.end, log=is_log)
        return float(f"{trial.suggest_float(key, sweep.start, sweep.end, log=is_log):.6g}")
    values = list(override.sweep_string_iterator())
    if override.is_range_sweep():  # whose values have an order
        return values[trial.suggest_int(key, 0, len(values) - 1)]
    return trial.suggest_categorical(key, values)
