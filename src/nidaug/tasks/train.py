"""`task=train`: split, augment, fit a detector, and score it on the test rows."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nidaug.datasets.column_roles import make_probability_column_names
from nidaug.datasets.flows import Dataset
from nidaug.datasets.hashing import hash_rows
from nidaug.datasets.labels import Labelling
from nidaug.datasets.sampling import MAX_ROWS_PER_TYPE, subsample_per_group
from nidaug.datasets.table_loader import build_read_options
from nidaug.detectors.base import Detector
from nidaug.detectors.boosting import build_weighted_lightgbm
from nidaug.detectors.drift import DataDriftWarning
from nidaug.detectors.explanations import compute_feature_importance
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import validate_choice
from nidaug.evaluation.fidelity import compute_fidelity
from nidaug.evaluation.predictions import Predictions
from nidaug.io.writer import write_csv
from nidaug.reporting import baseline_comparison, plots
from nidaug.reporting.metric_tables import METRIC_LABELS, build_class_table, format_headline
from nidaug.reporting.run_log import Timer, note_warnings, notes
from nidaug.reporting.terminal import BOLD, print_table
from nidaug.storage.model_directory import remove_model
from nidaug.storage.skops_io import SerializationError
from nidaug.tasks.dataset_cache import get_dataset
from nidaug.tasks.instantiate import build_data_spec, build_estimator, instantiate_config
from nidaug.tasks.job import Job
from nidaug.tasks.oversampling import convert_flows
from nidaug.tasks.pipeline import TrainingPipeline
from nidaug.tasks.run_context import RunContext, start_run

_logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    """Train and score the pipeline of `job`, and write its run directory."""
    timer, spec = Timer(), build_data_spec(job)
    with timer.measure("data"):
        dataset = get_dataset(job, spec)
    augmenter = build_estimator(job, "augmenter", dataset)
    detector = build_estimator(job, "detector", dataset)
    pipeline = TrainingPipeline(spec, dataset, augmenter, detector)
    baseline = _build_baseline(job, detector)
    simulation = job.config["replay"] and instantiate_config(job.config["replay"])
    pipeline.validate_options()

    with start_run(job, timer, dataset, augmenter, detector) as run:
        learning_curve = simulation and simulation.run(pipeline, run)
        synthetic, row_counts = pipeline.fit(dataset.train, run)
        if getattr(detector, "unseen_attacks", False):
            notes.info(
                "Novelty detection is on (detector.unseen_attacks=true): the part of the "
                "false-alarm budget that the classifier leaves goes to flows unlike any in "
                "training."
            )
        with timer.measure("predict"), note_warnings(DataDriftWarning):
            pipeline.check_drift()
            predictions = pipeline.predict_test_rows(detector)
        _save_detector(pipeline, job.directory / "model")
        run.save_synthetic(synthetic.to_flows())
        _write_predictions(job.directory / "predictions.csv", predictions)

        metrics = _compute_metrics(predictions, dataset)
        if learning_curve:
            learning_curve["rare_recall_at_budget"].append(metrics["rare_recall_at_budget"])
            metrics["labelling"] = learning_curve
        if baseline:
            with timer.measure("baseline"):
                metrics["weighted_lightgbm"] = _compare_with_baseline(
                    run, pipeline, baseline, predictions
                )
        metrics |= row_counts | {
            "data": dataset.title,
            "method": f"{job.choices['augmenter']} + {job.choices['detector']}",
            "split_seed": spec.split_seed,
            "complexity": {"augmenter": augmenter.complexity_, "detector": detector.complexity_},
            "checksums": dataset.checksums,
        }
        _report_results(run, pipeline, metrics, predictions, synthetic, baseline)


def _build_baseline(job: Job, detector: Detector) -> Detector | None:
    """Return class-weighted LightGBM, if `compare` selects it."""
    compare = job.config["compare"]
    validate_choice("compare", [compare], ["auto", True, False])
    baseline = build_weighted_lightgbm(job.seed, detector.normal)
    if compare == "auto":
        is_baseline = job.choices["augmenter"] == "none" and repr(detector) == repr(baseline)
        compare = job.choices["data"] == "table" and not job.sweep_directory and not is_baseline
    return baseline if compare else None


def _compare_with_baseline(
    run: RunContext, pipeline: TrainingPipeline, baseline: Detector, predictions: Predictions
) -> dict[str, Any]:
    """Fit `baseline` on as many real rows as the recommended detector uses, and compare."""
    train, rng = pipeline.dataset.train, np.random.default_rng(run.job.seed)
    train = pipeline.dataset.to_detector_classes(
        train.take(subsample_per_group(train.types, MAX_ROWS_PER_TYPE, rng))
    )
    baseline.fit_rows(
        convert_flows(train, schema=pipeline.detector.schema_), run.runtime.disable_logging()
    )
    return baseline_comparison.compare_with_baseline(
        predictions, pipeline.predict_test_rows(baseline)
    )


def _compute_metrics(predictions: Predictions, dataset: Dataset) -> dict[str, Any]:
    """Return the metrics of all test rows, of unseen attack types, and of non-training rows."""
    alarms = pd.Series(predictions.is_alarm, dataset.test.types)[predictions.unseen]
    unseen = alarms.groupby(level=0).agg(rows="size", detected="mean")
    metrics = predictions.compute_metrics()
    metrics["unseen"] = unseen.sort_values("rows", ascending=False, kind="stable").to_dict("index")
    if (overlap := dataset.train_overlap_mask) is not None and 0 < overlap.sum() < len(overlap):
        disjoint_metrics = predictions.take(~overlap).compute_metrics()
        metrics["without_training_rows"] = {key: disjoint_metrics[key] for key in METRIC_LABELS}
        notes.info(
            f"On the {(~overlap).sum():,} test rows that are not training rows: "
            f"{format_headline(disjoint_metrics)}"
        )
    return metrics


def _save_detector(pipeline: TrainingPipeline, model_directory: Path) -> None:
    """Save the detector, with the label settings that apply to the files it will score."""
    spec, dataset, detector = pipeline.spec, pipeline.dataset, pipeline.detector
    suggested = dataset.train.take(dataset.train.is_suggested).features
    detector.labelling_ = Labelling(
        column=spec.label or "label",
        blank=spec.blank_label,
        classes={} if spec.all_classes else spec.classes,
        binary=spec.binary,
        normal=dataset.normal,
        rare=dataset.rare,
        headerless_columns=build_read_options(spec).columns,
        suggested=hash_rows(detector.schema_.to_matrix(suggested)) if len(suggested) else None,
    )
    try:
        detector.save(model_directory)
    except SerializationError as error:
        remove_model(model_directory)  # an earlier run's model would be taken for this run's
        notes.info(f"The detector is scored, but not saved. {error}")


def _write_predictions(path: Path, predictions: Predictions) -> None:
    """Write probabilities at full precision, so that every metric can be recomputed from them."""
    columns = {"label": predictions.labels, "predicted": predictions.predicted}
    names = make_probability_column_names(predictions.classes)
    write_csv(path, columns | dict(zip(names, predictions.probabilities.T, strict=True)))


def _report_results(
    run: RunContext,
    pipeline: TrainingPipeline,
    metrics: dict[str, Any],
    predictions: Predictions,
    synthetic: TrainingRows,
    baseline: Detector | None,
) -> None:
    """Print the metrics, and finish the run with the report's plots and fidelity metrics."""
    curves = {
        "precision_recall": predictions.compute_pr_curves(),
        "roc": predictions.compute_roc_curves(),
    }
    dataset, seed = pipeline.dataset, run.job.seed
    fidelity, images = {}, {}
    if run.job.config["report"]:
        with run.timer.measure("report"):
            images["confusion"] = plots.plot_confusion_matrix(*metrics["confusion"].values())
            images["precision_recall"] = plots.plot_precision_recall(curves["precision_recall"])
            images["roc"] = plots.plot_roc(curves["roc"])
            images |= run.create_plots(dataset.train, synthetic)
            train = dataset.to_detector_classes(dataset.train)
            metrics["telling_features"] = compute_feature_importance(pipeline.detector, train, seed)
            if baseline is None or dataset.is_binary:
                baseline = build_weighted_lightgbm(seed, dataset.normal)
            fidelity = compute_fidelity(dataset.train, dataset.test, synthetic, baseline, seed)
    print_table(build_class_table(metrics))
    _logger.info(format_headline(metrics), extra=BOLD)
    if "weighted_lightgbm" in metrics:
        print_table(baseline_comparison.build_comparison_table(metrics))
        _logger.info(baseline_comparison.format_conclusion(metrics), extra=BOLD)
    model_directory = run.job.directory / "model"
    run.finish(
        metrics | {"fidelity": fidelity},
        images,
        tables={"per_class": pd.DataFrame(metrics["per_class"]).T.reset_index(names="class")},
        confusion=metrics["confusion"],
        curves=curves,
        model=model_directory if model_directory.exists() else None,
    )
