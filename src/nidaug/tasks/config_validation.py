"""Refusal of options that a job would ignore, or that contradict each other."""

import re
from collections.abc import Iterable
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from nidaug.errors import InputError
from nidaug.files import CONFIG_DIRECTORY
from nidaug.reporting.tracking import flatten_mapping
from nidaug.tasks.job import Job

_COMMON_KEYS = ("task", "report", "seed")
_READER_KEYS = (
    *("label", "labels", "blank_label", "columns", "rename"),
    *("label_from", "time", "timezone", "time_format"),
    *("encoding", "delimiter", "decimal", "quote"),
)
_SAVED_MODEL_KEYS = (
    *(*_COMMON_KEYS, "model", "input", "output", "trainer.threads"),
    *(f"data.{key}" for key in _READER_KEYS),
)
_ALLOWED_KEYS_BY_TASK = {
    "predict": (*_SAVED_MODEL_KEYS, "alarms_only", "explain", "detector.false_alarm_budget"),
    "suggest": (*_SAVED_MODEL_KEYS, "n"),
    "summarize": (*_COMMON_KEYS, "input"),
}
_NO_OP_OVERRIDES = (("data", "table"), ("trainer.accelerator", "cpu"))
_UNUSED_BY_AUGMENT = ("detector", "data.cap", "data.hold_out", "data.validation", "data.binary")
# Keys that users know from other Lightning projects.
_HINTS = {
    "ckpt_path": "To resume a run, start it again with the same options and hydra.run.dir.",
    "model": "A network's options are under augmenter.module and detector.module.",
    "datamodule": "The encoder's options are under augmenter.datamodule and detector.datamodule.",
}


def validate_config(job: Job, raw_config: DictConfig) -> None:
    """Raise for an unknown, unused or contradictory option. `raw_config` is `job`'s, unresolved."""
    if job.choices["search"]:
        validate_search_data(job.config["task"], job.config["data"]["validation"])
    _validate_known_keys(job, raw_config)
    _validate_variant(job)
    _validate_used_keys(job)


def validate_search_data(task: str, validation: str | None) -> None:
    if task != "train" or not validation:
        raise InputError(
            "A search never scores test rows: it needs task=train and data.validation set, got "
            f"task={task} and data.validation={validation or 'null'}."
        )


def _validate_known_keys(job: Job, raw_config: DictConfig) -> None:
    """Raise for a `+KEY` that is outside every config group, unless the config interpolates it."""
    if not (additions := [item for item in HydraConfig.get().overrides.task if item[0] == "+"]):
        return
    known_keys = {
        *job.choices,
        *_load_config(job, "config"),
        *_load_config(job, f"task/{job.choices['task']}"),
    }
    text = OmegaConf.to_yaml(raw_config)
    for override in additions:
        key, _, value = override.lstrip("+").partition("=")
        root = re.split(r"[./@]", key)[0]
        is_interpolated = re.search(rf"\$\{{(oc\.select:)?{re.escape(root)}\b", text)
        if root not in known_keys and not is_interpolated:
            hint = _HINTS.get(root, "`nidaug --help` lists the keys.")
            raise InputError(
                f"task={job.config['task']} has no key {key}, got {key}={value}. {hint}"
            )


def _validate_variant(job: Job) -> None:
    """Raise if the command line overrides what the variant sets, which would falsify its name."""
    if not (variant := job.choices["variant"]):
        return
    settings = _load_config(job, f"variant/{variant}")
    groups = {
        group.removeprefix("override ").lstrip("/"): name
        for entry in settings.pop("defaults", [])
        if isinstance(entry, dict)
        for group, name in entry.items()
    }
    actual_values = flatten_mapping(job.config, ".") | job.choices
    for key, expected in (groups | flatten_mapping(settings, ".")).items():
        if key in job.overrides and actual_values.get(key) != expected:
            raise InputError(
                f"variant={variant} requires {key}={expected}, got {key}={job.overrides[key]}. "
                f"Remove that override, or sweep over {key} in place of variant."
            )


def _validate_used_keys(job: Job) -> None:
    task, data = job.config["task"], job.config["data"]
    keys = [
        key
        for key, value in job.overrides.items()
        if value != "null" and (key, value) not in _NO_OP_OVERRIDES
    ]
    if allowed_keys := _ALLOWED_KEYS_BY_TASK.get(task):
        _reject_keys([key for key in keys if not _is_under(key, allowed_keys)], f"task={task}")
        return

    def reject_subtrees(parents: Iterable[str], context: str) -> None:
        _reject_keys([key for key in keys if _is_under(key, parents)], context)

    if task == "augment":
        reject_subtrees(_UNUSED_BY_AUGMENT, "task=augment")
    elif data["test_path"]:
        reject_subtrees(["data.test_size", "data.split_seed"], "a run with data.test_path")
    if data["all_classes"]:
        reject_subtrees(["data.rare", "data.majority"], "a run with data.all_classes")
    row_count_options = {
        "new_rows": job.config["new_rows"] is not None,
        "data.add": any(_is_under(key, ["data.add"]) for key in keys),
        "data.fill_to": data["fill_to"] is not None,
    }
    if len(conflicts := [key for key, is_set in row_count_options.items() if is_set]) > 1:
        raise InputError(
            f"{' and '.join(conflicts)} each say how many rows to add. Set all but one to null."
        )


def _load_config(job: Job, name: str) -> dict[str, Any]:
    """Return the unresolved file `name` of nidaug's or the user's config directory."""
    paths = (
        directory / f"{name}.yaml" for directory in (CONFIG_DIRECTORY, *job.user_config_directories)
    )
    config: Any = next((OmegaConf.to_container(OmegaConf.load(p)) for p in paths if p.exists()), {})
    return config


def _is_under(key: str, parents: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)


def _reject_keys(keys: list[str], context: str) -> None:
    if keys:
        raise InputError(f"{', '.join(keys)} would change nothing in {context}. Leave it out.")
