"""From a job's config to the objects that it names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_class, instantiate

from nidaug.datasets.flows import Dataset
from nidaug.datasets.spec import DataSpec
from nidaug.errors import InputError
from nidaug.reporting.terminal import console
from nidaug.reporting.tracking import Tracker, flatten_mapping
from nidaug.reporting.wandb_run import open_wandb_tracker
from nidaug.tasks.job import Job
from nidaug.training.runtime import Runtime

_RUNTIME_KEYS = ("accelerator", "precision", "cuda_graphs", "schedule", "checkpoint_minutes")


def instantiate_config(config: Any, **options: Any) -> Any:
    """Call Hydra's `instantiate`, and raise `InputError` for an invalid class or option."""
    try:
        return instantiate(config, **options, _convert_="all")
    except InstantiationException as error:
        # Hydra names the target that it cannot locate, but not the reason.
        reason = error.__cause__ if isinstance(error.__cause__, ImportError) else error
        raise InputError(str(reason)) from error


def build_runtime(job: Job) -> Runtime:
    """Return the runtime of the `trainer` and `callbacks` configs."""
    options = instantiate_config(job.config["trainer"])
    del options["threads"]
    callbacks = instantiate_config(job.config["callbacks"]).values()
    return Runtime(
        **{key: options.pop(key) for key in _RUNTIME_KEYS},
        trainer=options,
        callbacks=[callback for callback in callbacks if callback is not None],
        progress_bar=console.is_terminal,
        folder=job.directory,
        checkpoints=job.checkpoint_directory,
        job=job.index,
    )


def build_data_spec(job: Job) -> DataSpec:
    """Return the `data` config, with `new_rows` and a sweep's split seed applied."""
    data = dict(job.config["data"])
    if job.config["new_rows"] is not None:
        data["add"] = job.config["new_rows"]
    if data.get("simulated_rows") and "data" in job.swept_keys:  # these are for its other datasets
        data |= dict.fromkeys(["path", "test_path", "label"])
    # A sweep that tunes keeps one split, or a seed's validation rows would be another's test rows.
    if data["split_seed"] == "auto" and job.sweep_directory and not data["validation"]:
        data["split_seed"] = job.seed
    return DataSpec.from_config(data)


def build_estimator(job: Job, group: str, dataset: Dataset) -> Any:
    """Return the unfitted `augmenter` or `detector`, with the class roles of `dataset`."""
    estimator = instantiate_config(job.config[group], random_state=job.seed)
    if estimator.normal is not None:
        raise InputError(
            f"Name the normal class with data.normal, not with {group}.normal={estimator.normal}."
        )
    normal = dataset.detector_normal if group == "detector" else dataset.normal
    estimator.set_params(normal=normal[0] if len(normal) == 1 else normal)
    if group == "augmenter":
        nominal_columns = [*estimator.categorical_features, *dataset.train.ports]
        estimator.set_params(categorical_features=nominal_columns)
    options = estimator.get_params(deep=False)
    for name in ("majority", "rare"):
        if name in options and options[name] is None:
            estimator.set_params(**{name: getattr(dataset, name)})
    return estimator


@contextmanager
def open_tracker(
    logger_config: Mapping[str, Any],
    directory: Path,
    hyperparameters: Mapping[str, Any],
    **run_names: Any,
) -> Iterator[Tracker]:
    """Yield the tracker of the `logger` config.

    Args:
        logger_config: The `logger` config.
        directory: The run's output directory.
        hyperparameters: What the logger records of the job.
        **run_names: The `name`, `group` and `job_type` of a W&B run.
    """
    if not logger_config:
        yield Tracker(directory)
        return
    if "_target_" not in logger_config:
        raise InputError(f"logger=csv takes no options, got {list(logger_config)}.")
    if (target := logger_config["_target_"]).endswith("WandbLogger"):
        options = {key: value for key, value in logger_config.items() if key != "_target_"}

        def create_wandb_logger(**arguments: Any) -> Any:  # imported only if a network trains
            return get_class(target)(**arguments)

        with open_wandb_tracker(
            directory, create_wandb_logger, hyperparameters, run_names, **options
        ) as tracker:
            yield tracker
        return
    create_logger = instantiate_config({**logger_config, "_partial_": True})
    if "save_dir" in logger_config:  # within the run directory, unless it is absolute
        create_logger = partial(create_logger, save_dir=directory / logger_config["save_dir"])
    try:
        logger = create_logger()
    except ModuleNotFoundError as error:
        raise InputError(f"The logger {target} is not installed. {error}") from error
    logger.log_hyperparams(flatten_mapping(hyperparameters, "_"))
    logger.finalize("success")
    yield Tracker(directory, create_logger)
