"""The display labels of metrics, and their formatting as text and tables."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from nidaug.evaluation.predictions import TARGET_FPR

METRIC_LABELS = {
    "macro_f1": "Macro-F1",
    "rare_recall": "Minority-class recall",
    "false_alarm_rate": "FPR",
    "accuracy": "Accuracy",
    "rare_average_precision": "Minority-class AP",
    "rare_recall_at_budget": f"Minority-class recall at {TARGET_FPR:.1%} FPR",
    "detection_rate": "Detection rate",
    "unseen_detection_rate": "Unseen-attack detection rate",
    "unseen_detection_at_budget": f"Unseen-attack detection rate at {TARGET_FPR:.1%} FPR",
    "roc_auc": "ROC AUC",
    "mcc": "MCC",
    "g_mean": "G-mean",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "weighted_precision": "Weighted precision",
    "weighted_recall": "Weighted recall",
    "weighted_f1": "Weighted F1",
}
HEADLINE_METRICS = ("macro_f1", "rare_recall", "false_alarm_rate", "accuracy")
THRESHOLD_FREE_METRICS = ("rare_average_precision", "rare_recall_at_budget")
UNSEEN_ATTACK_METRICS = ("unseen_detection_rate", "unseen_detection_at_budget")
UNSEEN_ATTACK_CAPTION = (
    "The fraction of test attacks predicted as any attack class, for types absent from training."
)
THRESHOLD_FREE_CAPTION = (
    "A lower threshold raises both minority-class recall and the false positive rate (FPR). "
    f"Average precision (AP) and recall at {TARGET_FPR:.1%} FPR do not depend on the threshold."
)
_CLASS_LABELS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "average_precision": "AP",
}
_FIDELITY_SCORE_LABELS = {
    "auc": "C2ST AUC",
    "marginal_error": "Marginal error",
    "correlation_error": "Correlation error",
    "nearest_real": "DCR",
    "nearest_real_held_out": "Held-out DCR",
}
_FIDELITY_RATE_LABELS = {
    "copy_rate": "Copies %",
    "valid_rate": "Valid rows %",
    "own_class_rate": "Label agreement %",
}
_MAX_LISTED_CLASSES = 8


def format_number(value: float | None, format_spec: str = ".2f") -> str:
    """Format `value`, or return "n/a" if it is None or NaN."""
    return "n/a" if pd.isna(value) else format(value, format_spec)


def format_percent(fraction: float | None, sign: str = "") -> str:
    """Format `fraction` as a percentage without the % symbol. `sign="+"` always shows the sign."""
    return format_number(None if fraction is None else 100 * fraction, f"{sign}.2f")


def format_headline(metrics: dict[str, Any]) -> str:
    """Format the main `metrics` as one line, with the classes in the macro averages."""
    classes = metrics["macro_classes"]
    class_list = f": {', '.join(map(str, classes))}" if len(classes) <= _MAX_LISTED_CLASSES else ""
    values = ", ".join(
        f"{METRIC_LABELS[key]} {format_percent(metrics[key])}%"
        for key in (*HEADLINE_METRICS, *THRESHOLD_FREE_METRICS, "unseen_detection_rate")
        if metrics.get(key) is not None
    )
    return f"{values}. Macro averages cover the {len(classes)} classes with test rows{class_list}."


def build_overall_table(
    methods: dict[str, dict[str, Any]], keys: Iterable[str] = METRIC_LABELS
) -> pd.DataFrame:
    """Tabulate the metrics in `keys`, with one column for each of `methods`."""
    return pd.DataFrame(
        {"Metric, %": METRIC_LABELS[key]}
        | {name: format_percent(metrics[key]) for name, metrics in methods.items()}
        for key in keys
        if any(metrics[key] is not None for metrics in methods.values())
    )


def build_class_table(metrics: dict[str, Any]) -> pd.DataFrame:
    """Tabulate the row counts and the metrics of each class."""
    row_counts = metrics.get("rows", {})
    return pd.DataFrame(
        {
            "Class": str(name),
            **{
                f"{split.capitalize()} rows": f"{row_counts[split].get(name, 0):,}"
                for split in ("train", "synthetic")
                if split in row_counts
            },
            "Test rows": f"{class_metrics['support']:,}",
            **{
                f"{label} %": format_percent(class_metrics[key])
                for key, label in _CLASS_LABELS.items()
                if key in class_metrics
            },
        }
        for name, class_metrics in metrics["per_class"].items()
    )


def build_unseen_attack_table(attack_types: dict[str, dict[str, float]]) -> pd.DataFrame:
    """Tabulate the detection rate of each attack type that is absent from training."""
    return pd.DataFrame(
        {"Attack": name, "Test rows": f"{metrics['rows']:,}"}
        | {"Detected %": format_percent(metrics["detected"])}
        for name, metrics in attack_types.items()
    )


def build_importance_table(importances: dict[str, dict[str, float]]) -> pd.DataFrame:
    """Tabulate the most important features of each class, by rank."""
    return pd.DataFrame(
        {"Class": name}
        | {
            f"{rank}.": f"{feature} {fraction:.0%}"
            for rank, (feature, fraction) in enumerate(features.items(), 1)
        }
        for name, features in importances.items()
    ).fillna("")


def build_fidelity_table(fidelity: dict[str, dict[str, float | None]]) -> pd.DataFrame:
    """Tabulate the fidelity metrics of each class."""
    return pd.DataFrame(
        {"Class": name}
        | {text: format_number(metrics[key], ".3f") for key, text in _FIDELITY_SCORE_LABELS.items()}
        | {text: format_percent(metrics[key]) for key, text in _FIDELITY_RATE_LABELS.items()}
        for name, metrics in fidelity.items()
    )
