"""Comparison of a run with class-weighted LightGBM on the same test rows."""

from typing import Any

import pandas as pd

from nidaug.evaluation.predictions import TARGET_FPR, Predictions
from nidaug.evaluation.statistics import CONFIDENCE, compare_macro_recall
from nidaug.reporting.metric_tables import (
    HEADLINE_METRICS,
    METRIC_LABELS,
    THRESHOLD_FREE_METRICS,
    UNSEEN_ATTACK_METRICS,
    build_overall_table,
    format_percent,
)

# The decrease at which the conclusion reports a regression. Negative where lower is better.
_TOLERANCES = dict.fromkeys(["macro_f1", *THRESHOLD_FREE_METRICS], 0.01)
_TOLERANCES["false_alarm_rate"] = -0.002


def compare_with_baseline(predictions: Predictions, baseline: Predictions) -> dict[str, Any]:
    """Return the metrics of `baseline`, and the paired comparison of recall at `TARGET_FPR`.

    It covers the minority classes if the test set has any, and otherwise all attack classes.
    """
    metrics = baseline.compute_metrics()
    record = {key: metrics[key] for key in METRIC_LABELS}
    is_normal = predictions.has_label(predictions.normal)
    is_attack = predictions.has_label(predictions.classes.tolist()) & ~is_normal
    is_rare = predictions.has_label(predictions.rare) & is_attack
    if is_normal.any() and is_attack.any():
        mask = is_rare if is_rare.any() else is_attack
        correct = predictions.is_correct_at_fpr[mask]
        baseline_correct = baseline.is_correct_at_fpr[mask]
        record["attacks_only_it_finds"] = int((baseline_correct & ~correct).sum())
        record["attacks_only_it_misses"] = int((correct & ~baseline_correct).sum())
        record["comparison"] = compare_macro_recall(
            predictions.labels[mask], correct, baseline_correct
        )
    return record


def build_comparison_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """Tabulate a run's `metrics` and those of its baseline, one column each."""
    methods = {"nidaug": metrics, "Weighted LightGBM": metrics["weighted_lightgbm"]}
    keys = [*THRESHOLD_FREE_METRICS, *HEADLINE_METRICS, "detection_rate", *UNSEEN_ATTACK_METRICS]
    return build_overall_table(methods, keys)


def format_conclusion(metrics: dict[str, Any]) -> str:
    """State whether the run is significantly better than its baseline, and where it is worse."""
    baseline = metrics["weighted_lightgbm"]
    if not (comparison := baseline.get("comparison")):
        return (
            "The comparison with class-weighted LightGBM requires test rows of a normal class "
            "and of an attack class that is in the training set."
        )
    regressions = [
        f"{METRIC_LABELS[key]} {format_percent(metrics[key])}% "
        f"against {format_percent(baseline[key])}%"
        for key, tolerance in _TOLERANCES.items()
        if metrics[key] is not None and (baseline[key] - metrics[key]) / tolerance > 1
    ]
    if comparison["high"] < 0:
        outcome = "worse than class-weighted LightGBM on this dataset"
    elif comparison["difference"] <= 0:
        outcome = "no better than class-weighted LightGBM on this dataset"
    elif comparison["low"] <= 0:
        outcome = "ahead of class-weighted LightGBM on this dataset, but not significantly"
    elif regressions:
        outcome = "better than class-weighted LightGBM on some metrics only"
    else:
        outcome = "better than class-weighted LightGBM on this dataset"
    classes = "Attack" if metrics["rare_recall_at_budget"] is None else "Minority"
    difference, low, high = (
        f"{100 * comparison[key]:+.2f}" for key in ("difference", "low", "high")
    )
    return (
        f"nidaug is {outcome}. {classes}-class recall at {TARGET_FPR:.1%} FPR, averaged over "
        f"classes, is {format_percent(comparison['recall'])}% against "
        f"{format_percent(comparison['baseline_recall'])}%: {difference} points, with a "
        f"{CONFIDENCE:.0%} confidence interval of [{low}, {high}] over the test attacks."
        + (f" It is worse in: {'; '.join(regressions)}." if regressions else "")
    )
