"""The Lightning loggers of a run: a CSV file per stage, and the one that `logger=` selects."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from nidaug.files import write_text
from nidaug.training.runtime import Log

if TYPE_CHECKING:
    from lightning.pytorch.loggers import Logger
_logger = logging.getLogger(__name__)


@dataclass
class Tracker:
    """Creates each stage's loggers. `create_logger` takes the `prefix` of the stage's keys."""

    directory: Path
    create_logger: Callable[..., Logger] | None = None
    stages: list[str] = field(default_factory=list)

    def create_loggers(self, stage: str, finished_epochs: float) -> list[Logger]:
        """Return the loggers of `stage`, after replaying `finished_epochs` of its CSV file."""
        from lightning.pytorch.loggers import CSVLogger

        previous_curves = self.read_curves(stage) if finished_epochs else pd.DataFrame()
        _logger.info(f"Reusing {stage}." if finished_epochs == inf else f"Training {stage}.")
        self.stages.append(stage)
        self.get_curves_path(stage).unlink(missing_ok=True)
        loggers: list[Logger] = [CSVLogger(self.directory / "logs", name=stage, version="")]
        loggers += self._create_selected_logger(stage)
        for logger in loggers:
            for row in previous_curves.to_dict("records"):
                metrics = {name: value for name, value in row.items() if pd.notna(value)}
                if "step" in metrics and metrics.get("epoch", 0) < finished_epochs:
                    step = int(metrics.pop("step"))
                    logger.log_metrics(metrics, step)
            logger.save()
        return loggers

    @contextmanager
    def open_log(self, stage: str) -> Iterator[Log]:
        """Yield the logging function of a stage with no Trainer, without importing Lightning."""
        _logger.info(f"Training {stage}.")
        self.stages.append(stage)
        curves: dict[int, dict[str, float]] = {}
        yield lambda metrics, step: curves.update({step: metrics})
        table = pd.DataFrame({"step": step, **metrics} for step, metrics in curves.items())
        write_text(self.get_curves_path(stage), table.to_csv(index=False))
        self._log_curves(stage, curves)

    def _log_curves(self, stage: str, curves: Mapping[int, dict[str, float]]) -> None:
        for logger in self._create_selected_logger(stage):
            for step, metrics in curves.items():
                logger.log_metrics(metrics, step)
            logger.finalize("success")

    def _create_selected_logger(self, stage: str) -> list[Logger]:
        if not self.create_logger:
            return []
        logger = self.create_logger(prefix=stage)
        logger.LOGGER_JOIN_CHAR = "/"  # type: ignore[attr-defined]
        return [logger]

    def get_curves_path(self, stage: str) -> Path:
        return self.directory / "logs" / stage / "metrics.csv"

    def read_curves(self, stage: str) -> pd.DataFrame:
        """Return the stage's curves, which are empty if nothing was logged or flushed."""
        try:
            return pd.read_csv(self.get_curves_path(stage))
        except FileNotFoundError, pd.errors.EmptyDataError:
            return pd.DataFrame()

    def log_results(self, metrics: Mapping[str, Any], **artifacts: Any) -> None:
        """Log a finished job's `metrics`. Only `WandbTracker` uses the `artifacts`."""
        if self.create_logger:
            logger = self.create_logger()
            logger.log_metrics(
                {k: v for k, v in flatten_mapping(metrics, "/").items() if v is not None}
            )
            logger.finalize("success")


def flatten_mapping(nested: Mapping[Any, Any], separator: str) -> dict[str, Any]:
    """Return the leaves of `nested`, with their keys joined by `separator`."""
    (leaves,) = pd.json_normalize([dict(nested)], sep=separator).to_dict("records") or [{}]
    return {str(key): value for key, value in leaves.items()}
