"""Weights & Biases logging: the config, metrics and charts, but no feature value of any flow."""

import hashlib
import logging
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import PIL.Image

from nidaug.errors import InputError, validate_choice
from nidaug.reporting.plots import Curves
from nidaug.reporting.tracking import Tracker, flatten_mapping

_TIMEOUT_SECONDS = 30
_MODEL_UPLOAD_TIMEOUT_SECONDS = 300
_MAX_TABLE_ROWS = 10_000  # W&B truncates a longer table
_STEP_KEY = "trainer/global_step"  # as Lightning names it
# The console is not captured, since an error message may quote a feature value.
_PRIVACY_SETTINGS = {"console": "off", "save_code": False}
_CHARTS = {
    "precision_recall": ("Precision-recall", "recall", "precision"),
    "roc": ("ROC", "fpr", "tpr"),
}
_logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class WandbTracker(Tracker):
    """Logs to the W&B `run`. With `log_model`, an online run also gets the saved model."""

    run: Any
    log_model: bool

    def log_results(self, metrics: Mapping[str, Any], **artifacts: Any) -> None:
        """Log `metrics` to the run's summary, and the tables, plots and model in `artifacts`."""
        model_directory = artifacts.pop("model", None)
        self.run.summary.update(flatten_mapping(metrics, "/"))
        self._log_media(**artifacts)
        if model_directory and self.log_model:
            self._upload_model(model_directory)

    def _log_curves(self, stage: str, curves: Mapping[int, dict[str, float]]) -> None:
        for step, metrics in curves.items():
            self.run.log(flatten_mapping({stage: metrics}, "/") | {_STEP_KEY: step})

    def _log_media(
        self,
        tables: Mapping[str, pd.DataFrame],
        plots: Mapping[str, bytes] = {},
        confusion: Mapping[str, Any] | None = None,
        curves: Mapping[str, Curves] = {},
    ) -> None:
        import wandb

        media = {name: self._create_table(name, table) for name, table in tables.items()}
        for name, png in plots.items():
            media[f"plots/{name}"] = wandb.Image(PIL.Image.open(BytesIO(png)))
        # These are the charts of `wandb.plot`, whose functions would process every test row again.
        if confusion:
            counts = _tabulate_confusion(confusion)
            media["confusion_matrix"] = wandb.plot_table(
                "wandb/confusion_matrix/v1",
                self._create_table("confusion_matrix_table", counts),
                fields={name: name for name in counts.columns},
                string_fields={"title": "Confusion matrix"},
            )
        for key, (title, x, y) in _CHARTS.items():
            if class_curves := curves.get(key):
                media[key] = wandb.plot_table(
                    "wandb/area-under-curve/v0",
                    self._create_table(f"{key}_table", _tabulate_curves(class_curves, x, y)),
                    fields={"x": x, "y": y, "class": "class"},
                    string_fields={"title": title},
                )
        self.run.log(media)

    def _create_table(self, name: str, frame: pd.DataFrame) -> Any:
        """Return `frame` as a table that is a file of the run.

        An unbound table becomes an artifact, which needs a response from the server and is staged
        outside the run's directory.
        """
        import wandb

        table = wandb.Table(list(frame), frame.to_numpy(object).tolist())
        table.bind_to_run(self.run, name, 0)
        return table

    def _upload_model(self, model_directory: Path) -> None:
        if self.run.offline:
            _logger.info("The model is not uploaded, as W&B is offline.")
            return
        try:
            self.run.log_artifact(str(model_directory), f"model-{self.run.id}", type="model")
        except Exception as error:  # the client's network errors share no base class
            _logger.warning(f"The model in {model_directory} is not uploaded to W&B: {error}")


def _tabulate_confusion(confusion: Mapping[str, Any]) -> pd.DataFrame:
    """Return one row per class pair, without the smallest counts beyond `_MAX_TABLE_ROWS`."""
    classes = list(map(str, confusion["classes"]))
    pairs = pd.MultiIndex.from_product([classes, classes], names=["Actual", "Predicted"])
    table = pd.Series(np.ravel(confusion["counts"]), pairs).reset_index(name="nPredictions")
    return table.nlargest(_MAX_TABLE_ROWS, "nPredictions").sort_index()


def _tabulate_curves(curves: Curves, x_name: str, y_name: str) -> pd.DataFrame:
    """Return the points of all `curves`, downsampled to `_MAX_TABLE_ROWS` in total."""
    max_point_count = max(_MAX_TABLE_ROWS // len(curves), 2)
    tables = []
    for name, (x, y) in curves.items():
        # The interior points of a horizontal segment do not change the chart.
        is_step = np.diff(y, prepend=np.nan, append=np.nan) != 0
        indices = np.flatnonzero(is_step[:-1] | is_step[1:])
        if len(indices) > max_point_count:
            indices = indices[np.linspace(0, len(indices) - 1, max_point_count, dtype=int)]
        tables.append(pd.DataFrame({"class": str(name), x_name: x[indices], y_name: y[indices]}))
    return pd.concat(tables)


@contextmanager
def open_wandb_tracker(
    directory: Path,
    create_logger: Callable[..., Any],
    config: Mapping[str, Any],
    run_names: Mapping[str, Any],
    /,
    *,
    mode: Any = "auto",
    offline: bool = False,
    log_model: bool = False,
    **options: Any,
) -> Iterator[Tracker]:
    """Yield the tracker of a new W&B run, and finish the run. No outage raises or blocks.

    Args:
        directory: The job's output directory.
        create_logger: Creates a Lightning logger, which joins the run.
        config: The job's nested config.
        run_names: The default `name`, `group` and `job_type`. Only a sweep has a `group`.
        mode: `online`, `offline`, `disabled`, or `auto` for the mode in W&B's settings.
        offline: The same as `mode="offline"`.
        log_model: Whether to upload the saved model.
        **options: Arguments of `wandb.init`. They override W&B's environment variables and
            settings files, which override nidaug's defaults.
    """
    validate_choice("logger.mode", [mode], ["auto", "online", "offline", "disabled"])
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    with ExitStack() as stack:
        stack.callback(wandb.teardown)  # the next job of a sweep reads the user's settings again
        try:
            user_settings = wandb.setup(wandb.Settings(show_info=False)).settings
            mode = "offline" if offline and mode != "disabled" else mode
            if mode == "auto" or (mode, user_settings.mode) == ("offline", "disabled"):
                mode = user_settings.mode
            run = None
            if mode != "disabled":
                defaults = _build_default_settings(directory, run_names, log_model)
                arguments = _merge_init_arguments(defaults, user_settings, config, options)
                run = _start_run(mode, arguments)
        except (wandb.errors.UsageError, TypeError, ValueError) as error:
            raise InputError(f"Invalid logger option or WANDB_* variable: {error}") from error
        if run is None:
            yield Tracker(directory)
            return
        stack.push(lambda error_type, *_: _finish_run(run, exit_code=int(bool(error_type))))
        logger = partial(create_logger, experiment=run, save_dir=directory)
        yield WandbTracker(directory, logger, run=run, log_model=log_model)


def _build_default_settings(
    directory: Path, run_names: Mapping[str, Any], log_model: bool
) -> dict[str, Any]:
    return {f"run_{key}": value for key, value in run_names.items()} | {
        "project": "nidaug",
        "root_dir": str(directory.resolve()),
        "init_timeout": _TIMEOUT_SECONDS,
        "finish_timeout": _MODEL_UPLOAD_TIMEOUT_SECONDS if log_model else _TIMEOUT_SECONDS,
    }


def _merge_init_arguments(
    defaults: Mapping[str, Any],
    user_settings: Any,
    config: Mapping[str, Any],
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the arguments of `wandb.init`: `options` over `user_settings` over `defaults`."""
    overridden = {key for key in user_settings.model_fields_set if getattr(user_settings, key)}
    settings = {key: value for key, value in defaults.items() if key not in overridden}
    settings |= _PRIVACY_SETTINGS | dict(options.get("settings") or {})
    arguments = {
        **options,
        "settings": settings | {"finish_timeout_raises": True},
        "config": flatten_mapping({**config, **(options.get("config") or {})}, "_"),
    }
    run_id = options.get("id") or settings.get("run_id") or user_settings.run_id
    if run_id and defaults.get("run_group"):  # a shared ID would merge a sweep's jobs into one run
        suffix = hashlib.sha256(os.fsencode(defaults["root_dir"])).hexdigest()[:8]
        arguments["id"] = f"{run_id}-{suffix}"
    return arguments


def _start_run(mode: Any, arguments: Mapping[str, Any]) -> Any:
    """Start a run, which is offline without credentials or if the server does not accept it."""
    import wandb

    is_online = False
    try:
        wandb.setup(wandb.Settings(mode=mode))
        is_online = mode not in ("offline", "dryrun") and wandb.login(prompt=False)
        run = wandb.init(mode=mode if is_online else "offline", **arguments)
    except (wandb.Error, TimeoutError) as error:
        _logger.warning(f"Cannot start an online W&B run: {error}")
        # A failed `init` keeps its run ID in use. A failed login has none, and a teardown directly
        # after its cancelled request can block forever.
        if is_online:
            wandb.teardown()
        wandb.setup(wandb.Settings(mode="offline", show_info=False))
        run = wandb.init(mode="offline", **arguments)
    run.define_metric(_STEP_KEY)
    run.define_metric("*", step_metric=_STEP_KEY, step_sync=True)
    if run.offline:
        _logger.info(f"W&B is offline. To upload: {_format_sync_command(run)}")
    else:
        _logger.info(f"W&B: {run.url}")
    return run


def _finish_run(run: Any, exit_code: int) -> None:
    """Finish `run`. If its upload times out, print the command that completes the upload."""
    timeout, sync_command = run.settings.finish_timeout, _format_sync_command(run)
    try:
        run.finish(exit_code)
    except TimeoutError:
        _logger.warning(
            f"The W&B upload exceeded finish_timeout={timeout:g} s. To upload: {sync_command}"
        )


def _format_sync_command(run: Any) -> str:
    flags = [] if run.offline else ["--include-online"]
    return shlex.join(["wandb", "sync", *flags, run.settings.sync_dir])
