"""Metrics of a confusion matrix shaped [true class, predicted class], as fractions."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from nidaug.datasets.class_roles import find_class_indices


class ConfusionCounter:
    """Accumulates the counts of (true class, predicted class) pairs in constant memory."""

    def __init__(self) -> None:
        self.pair_counts: Counter[tuple[Any, Any]] = Counter()

    def update(self, labels: np.ndarray, predicted: np.ndarray) -> Self:
        """Count a batch of true `labels` and `predicted` classes."""
        batch = pd.DataFrame({"true": labels, "predicted": predicted})
        self.pair_counts.update(batch.value_counts().to_dict())
        return self

    def compute_metrics(
        self, normal: Collection[Any], rare: Collection[Any] = ()
    ) -> dict[str, Any]:
        """Compute the overall and per-class metrics, given the `normal` and `rare` class names."""
        classes = sorted({name for pair in self.pair_counts for name in pair}, key=str)
        matrix = np.array(
            [[self.pair_counts[row, column] for column in classes] for row in classes]
        )
        per_class = pd.DataFrame(compute_class_metrics(matrix), index=classes)
        per_class["support"] = matrix.sum(axis=1)
        normal_indices, rare_indices = (
            find_class_indices(classes, normal),
            find_class_indices(classes, rare),
        )
        return compute_overall_metrics(matrix, normal_indices, rare_indices) | {
            "macro_classes": per_class.index[per_class["support"] > 0].tolist(),
            "per_class": per_class.to_dict("index"),
            "confusion": {"classes": classes, "counts": matrix.tolist()},
        }


def compute_class_metrics(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Compute each class's precision, recall, F1 and specificity. 0/0 is 0."""
    true_positives, support, predicted = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
    negatives = matrix.sum() - support
    return {
        "precision": true_positives / predicted.clip(1),
        "recall": true_positives / support.clip(1),
        "f1": 2 * true_positives / (support + predicted).clip(1),
        "specificity": (negatives - predicted + true_positives) / negatives.clip(1),
    }


def compute_overall_metrics(
    matrix: np.ndarray, normal: Sequence[int], rare: Sequence[int]
) -> dict[str, Any]:
    """Compute the aggregate metrics over the classes with support. An undefined metric is None.

    Args:
        matrix: The confusion matrix.
        normal: The indices of the normal classes. Confusing two of them is not a false positive.
        rare: The indices of the minority classes.
    """
    support, per_class = matrix.sum(axis=1), compute_class_metrics(matrix)
    averages = {
        f"{average}_{name}": float(np.average(values, weights=weights))
        for average, weights in {"macro": support > 0, "weighted": support}.items()
        for name, values in per_class.items()
    }
    rare, normal = [index for index in rare if support[index]], list(normal)
    true_negatives, negatives = matrix[np.ix_(normal, normal)].sum(), support[normal].sum()
    false_negatives, positives = matrix[:, normal].sum() - true_negatives, support.sum() - negatives
    return {
        "accuracy": float(matrix.trace() / matrix.sum()),
        **{name: value for name, value in averages.items() if "specificity" not in name},
        "g_mean": (averages["weighted_recall"] * averages["weighted_specificity"]) ** 0.5,
        "rare_recall": float(per_class["recall"][rare].mean()) if rare else None,
        "false_alarm_rate": float(1 - true_negatives / negatives) if negatives else None,
        "detection_rate": float(1 - false_negatives / positives) if positives and normal else None,
        "mcc": _compute_mcc(matrix.astype(float)),
    }


def _compute_mcc(matrix: np.ndarray) -> float:
    """Compute the Matthews correlation coefficient, or 0 if either variable is constant.

    This runs in every validation epoch, and scikit-learn's equivalent is about 100 times slower.
    """
    support, predicted, total = matrix.sum(axis=1), matrix.sum(axis=0), matrix.sum()
    covariance = total * matrix.trace() - support @ predicted
    variance_product = (total**2 - support @ support) * (total**2 - predicted @ predicted)
    return float(covariance / variance_product**0.5) if variance_product else 0.0
