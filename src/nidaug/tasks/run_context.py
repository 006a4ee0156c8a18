"""What `task=train` and `task=augment` share: the start of a run, its state, and its outputs."""

import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import pandas as pd

from nidaug.datasets.flows import Dataset, Flows
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import MONITORING_FRACTION
from nidaug.encoding.rows import TrainingRows
from nidaug.evaluation.projection import project_rows
from nidaug.files import write_atomically, write_json
from nidaug.reporting import plots
from nidaug.reporting.metric_tables import METRIC_LABELS
from nidaug.reporting.run_directory import METRICS_FILE
from nidaug.reporting.run_log import Timer, notes, record_notes
from nidaug.reporting.run_report import write_run_report
from nidaug.reporting.tracking import Tracker
from nidaug.tasks.instantiate import build_runtime, open_tracker
from nidaug.tasks.job import Job
from nidaug.tasks.output_directory import initialize_output_directory, remove_checkpoints
from nidaug.training.runtime import Runtime
from nidaug.training.threads import limit_threads

_LIBRARIES = ("nidaug", "torch", "lightning", "lightgbm", "numpy", "pandas", "scikit-learn")
_MODEL_SELECTION_FRACTION = 0.2
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunContext:
    """A job that has started to train.

    Attributes:
        hardware: The `device` and `precision` of metrics.json.
        notes: The notes so far, for the report.
        fallbacks: The augmenter's fallback warnings so far.
    """

    job: Job
    timer: Timer
    runtime: Runtime
    tracker: Tracker
    hardware: dict[str, str]
    notes: list[str]
    fallbacks: list[str] = field(default_factory=list)

    def get_validation_fraction(self, spec: DataSpec, *estimators: Any) -> float:
        """Resolve `data.val_size` for these `estimators`."""
        if not isinstance(spec.val_size, str):
            return spec.val_size
        monitors = (getattr(callback, "monitor", None) for callback in self.runtime.callbacks)
        if any(str(monitor).startswith("val/") for monitor in monitors):
            return _MODEL_SELECTION_FRACTION
        return MONITORING_FRACTION if any(estimator.is_neural for estimator in estimators) else 0

    def create_sub_run(self, name: str) -> RunContext:
        """Return the context of an additional fit, with its own checkpoints and curves."""
        directory = self.job.checkpoint_directory / name
        tracker = Tracker(directory)
        runtime = replace(_attach_tracker(self.runtime, tracker), checkpoints=directory)
        return replace(self, runtime=runtime, tracker=tracker, fallbacks=[])

    def create_plots(self, real: Flows, synthetic: TrainingRows) -> dict[str, bytes]:
        """Plot the loss curves, and the `synthetic` rows against the `real` ones."""
        curves = {stage: self.tracker.read_curves(stage) for stage in self.tracker.stages}
        curves = {stage: table for stage, table in curves.items() if len(table)}
        images = {"losses": plots.plot_losses(curves)} if curves else {}
        if len(synthetic):
            images["map"] = plots.plot_projections(project_rows(real, synthetic, self.job.seed))
            images["distributions"] = plots.plot_distributions(real, synthetic.to_flows())
        return images

    def save_synthetic(self, synthetic: Flows) -> None:
        # The format reserves the name "label", so a feature of that name is renamed.
        features = synthetic.features.rename(columns={"label": "label (feature)"})
        with write_atomically(self.job.directory / "synthetic.parquet") as path:
            features.assign(label=pd.array(synthetic.labels, dtype="string")).to_parquet(path)

    def finish(self, metrics: dict[str, Any], images: dict[str, bytes], **artifacts: Any) -> None:
        """Write the report and metrics.json, and log the results.

        Args:
            metrics: The task's metrics.
            images: Plots for the report alone, since their axes may show values of the data.
            **artifacts: The tables and charts for W&B.
        """
        job = self.job
        metrics = metrics | {
            "fallbacks": self.fallbacks,
            "seed": job.seed,
            "seconds": self.timer.seconds,
            **self.hardware,
            "versions": {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        }
        if job.config["report"]:
            write_run_report(job.directory / "report.html", metrics, images, self.notes)
        results = {"test": {key: metrics[key] for key in METRIC_LABELS if key in metrics}}
        results["weighted_lightgbm"] = metrics.get("weighted_lightgbm", {})
        results |= {key: metrics[key] for key in ("seconds", "complexity", "fidelity")}
        write_json(job.directory / METRICS_FILE, metrics)
        remove_checkpoints(job)
        self.tracker.log_results(results, **artifacts)
        _logger.info("Run directory: %s", job.directory)


@contextmanager
def start_run(job: Job, timer: Timer, dataset: Dataset, *estimators: Any) -> Iterator[RunContext]:
    """Set up the output directory, the device and the loggers for training `estimators`."""
    runtime = build_runtime(job)
    initialize_output_directory(job)
    with ExitStack() as stack:
        recorded_notes = stack.enter_context(record_notes(job.directory / "logs" / "run.log"))
        device, hardware = "cpu", {"device": "cpu", "precision": "32-true"}
        if runtime.accelerator == "gpu" or any(estimator.uses_torch for estimator in estimators):
            from nidaug.training.device import configure_process

            configure_process(runtime.device)
            stack.enter_context(runtime.use_device())
            device = str(runtime.device)
            hardware = {"device": runtime.device.type, "precision": runtime.selected_precision}
        limit_threads(job.config["trainer"]["threads"])
        counts = dataset.train.counts
        rare = ", ".join(f"{name} ({counts[name]:,})" for name in dataset.rare) or "none"
        for note in (
            f"Data: {dataset.title}.",
            *dataset.notes,
            f"Normal class: {', '.join(dataset.normal)}. Rare classes: {rare}.",
            f"Device: {device}, precision {hardware['precision']}.",
        ):
            notes.info(note)
        if job.checkpoint_directory.exists():
            notes.info("Resuming from the last checkpoint.")
        choices = {f"{group}_choice": name for group, name in job.choices.items()}
        tracker = stack.enter_context(
            open_tracker(
                job.config["logger"],
                job.directory,
                job.config | choices | {"variant": job.variant, "dataset": dataset.title},
                name=job.name,
                group=job.sweep_directory and job.sweep_directory.resolve().name,
                job_type=job.config["task"],
            )
        )
        yield RunContext(
            job, timer, _attach_tracker(runtime, tracker), tracker, hardware, recorded_notes
        )


def _attach_tracker(runtime: Runtime, tracker: Tracker) -> Runtime:
    return replace(runtime, loggers=tracker.create_loggers, logging=tracker.open_log)
