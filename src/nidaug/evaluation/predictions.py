"""A detector's predictions on labelled rows, and the metrics and curves computed from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, roc_auc_score, roc_curve

from nidaug.models.classifiers.confusion_metrics import ConfusionCounter

Curves = Mapping[Any, tuple[np.ndarray, np.ndarray]]

TARGET_FPR = 0.005  # the operating point at which detectors are compared
ANY_ATTACK = "Any attack"
_CURVE_POINTS = 200
_RECALL_GRID = np.linspace(0, 1, _CURVE_POINTS + 1)[1:]
_FPR_GRID = np.geomspace(1e-4, 1, _CURVE_POINTS)


@dataclass(frozen=True)
class Predictions:
    """Predicted class probabilities with the true labels.

    Attributes:
        labels: Each row's true class name.
        probabilities: Shaped [rows, classes].
        classes: The class name of each column of `probabilities`.
        normal: The names of the normal classes.
        rare: The names of the minority classes.
        unseen: The mask of the rows whose attack type is absent from the training set.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    classes: np.ndarray
    normal: Sequence[Any]
    rare: Sequence[Any]
    unseen: np.ndarray | None = None

    @cached_property
    def predicted(self) -> np.ndarray:
        return self.classes[self.probabilities.argmax(axis=1)]

    @cached_property
    def is_alarm(self) -> np.ndarray:
        """The mask of the rows that are predicted to be attacks."""
        return ~pd.Index(self.predicted).isin(self.normal)

    def take(self, indices: np.ndarray) -> Predictions:
        """Return the rows selected by `indices`, which may be a mask."""
        unseen = None if self.unseen is None else self.unseen[indices]
        labels, probabilities = self.labels[indices], self.probabilities[indices]
        return replace(self, labels=labels, probabilities=probabilities, unseen=unseen)

    def has_label(self, class_names: Sequence[Any]) -> np.ndarray:
        """Return the mask of the rows whose true class is in `class_names`."""
        return pd.Index(self.labels).isin(class_names)

    def compute_metrics(self) -> dict[str, Any]:
        """Compute all metrics. One that is undefined for these rows is None."""
        counter = ConfusionCounter().update(self.labels, self.predicted)
        metrics = counter.compute_metrics(self.normal, self.rare)
        areas = {name: area for name, (area, _) in self._precision_curves.items()}
        for name, class_metrics in metrics["per_class"].items():
            class_metrics["average_precision"] = areas.get(name)
        rare, is_normal = [name for name in self.rare if name in areas], self.has_label(self.normal)
        has_roc = is_normal.any() and not is_normal.all()
        recalls = [self.is_correct_at_fpr[self.labels == name].mean() for name in rare if has_roc]
        unseen = self.unseen if self.unseen is not None and self.unseen.any() else None
        return metrics | {
            "unseen_detection_rate": None
            if unseen is None
            else float(self.is_alarm[unseen].mean()),
            "unseen_detection_at_budget": (
                float(self._is_alarm_at_fpr[unseen].mean())
                if unseen is not None and has_roc
                else None
            ),
            "roc_auc": float(roc_auc_score(~is_normal, self._attack_odds)) if has_roc else None,
            "rare_average_precision": (
                float(np.mean([areas[name] for name in rare])) if rare else None
            ),
            "rare_recall_at_budget": float(np.mean(recalls)) if recalls else None,
        }

    @cached_property
    def is_correct_at_fpr(self) -> np.ndarray:
        """The mask of the alarms at `TARGET_FPR` whose most probable attack class is correct."""
        mask = self._is_alarm_at_fpr.copy()
        attack_probabilities = np.where(self._is_normal_class, -1, self.probabilities[mask])
        mask[mask] = self.classes[attack_probabilities.argmax(axis=1)] == self.labels[mask]
        return mask

    def compute_pr_curves(self) -> Curves:
        """Compute `(recall, precision)` on a fixed recall grid, for each class with test rows."""
        # Normal classes come first, so that an attack has the same color as in the ROC plot.
        curves = sorted(self._precision_curves.items(), key=lambda item: item[0] not in self.normal)
        return {name: (_RECALL_GRID, precision) for name, (_, precision) in curves}

    def compute_roc_curves(self) -> Curves:
        """Compute `(FPR, TPR)` on a fixed FPR grid, for any attack and for each attack class."""
        binary_tasks = {ANY_ATTACK: (~self.has_label(self.normal), self._attack_odds)}
        for name, scores in zip(self.classes.tolist(), self.probabilities.T, strict=True):
            if name not in self.normal:
                binary_tasks[name] = self.labels == name, scores
        curves = {}
        for name, (is_positive, scores) in binary_tasks.items():
            if is_positive.any() and not is_positive.all():
                fpr, tpr, _ = roc_curve(is_positive, scores, drop_intermediate=False)
                curves[name] = _FPR_GRID, tpr[np.searchsorted(fpr, _FPR_GRID, side="right") - 1]
        return curves

    @cached_property
    def _is_alarm_at_fpr(self) -> np.ndarray:
        """The mask of the alarms at the lowest threshold whose FPR is at most `TARGET_FPR`."""
        normal_odds = np.sort(self._attack_odds[self.has_label(self.normal)])[::-1]
        return self._attack_odds > normal_odds[int(TARGET_FPR * len(normal_odds))]

    @cached_property
    def _is_normal_class(self) -> np.ndarray:
        return pd.Index(self.classes).isin(self.normal)

    @cached_property
    def _attack_odds(self) -> np.ndarray:
        """P(attack) / P(normal). 1 − P(normal) would round the most confident rows into ties."""
        attack, normal = (
            self.probabilities.sum(axis=1, where=mask)
            for mask in (~self._is_normal_class, self._is_normal_class)
        )
        return attack / normal.clip(1e-300)

    @cached_property
    def _precision_curves(self) -> dict[Any, tuple[float, np.ndarray]]:
        """The one-vs-rest result of `_compute_precision` for each class with test rows."""
        return {
            name: _compute_precision(is_positive, scores)
            for name, scores in zip(self.classes.tolist(), self.probabilities.T, strict=True)
            if (is_positive := self.labels == name).any()
        }


def _compute_precision(is_positive: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the average precision, and the precision at each point of `_RECALL_GRID`."""
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    # Recall decreases along the curve. Each decrement is weighted by the preceding precision.
    area = float(-np.diff(recall) @ precision[:-1])
    return area, precision[np.searchsorted(-recall, -_RECALL_GRID, side="right") - 1]
