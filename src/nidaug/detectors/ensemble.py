"""Prediction with the members of a fitted detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nidaug.detectors.calibration import AlarmRule
from nidaug.detectors.prefilter import Prefilter
from nidaug.models.trees import Trees, order_by_similarity


@dataclass(frozen=True)
class Ensemble:
    """The weighted geometric mean of its members' probabilities.

    Args:
        members: Trees, networks or scikit-learn classifiers.
        weights: Each member's exponent.
        class_count: The number of output classes, which may include the rule's unknown class.
        rule: Rescales the mean to apply the alarm thresholds.
        prefilter: Selects rows that skip the members.
    """

    members: Sequence[Any]
    weights: Sequence[float]
    class_count: int
    rule: AlarmRule | None
    prefilter: Prefilter | None

    @property
    def explainable_members(self) -> list[tuple[Trees, float]]:
        """The members that have SHAP values, with their weights."""
        return [
            (member, weight)
            for member, weight in zip(self.members, self.weights, strict=False)
            if isinstance(member, Trees) and not member.has_linear_leaves
        ]

    def predict_proba(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the class probabilities, shaped [rows, class_count]."""
        feature_matrix = np.ascontiguousarray(feature_matrix)
        indices = np.arange(len(feature_matrix))
        probabilities = np.empty((len(indices), self.class_count))
        if self.prefilter:
            probabilities[:] = self.prefilter.default_probabilities
            indices = indices[~self.prefilter.is_confidently_normal(feature_matrix)]
        if len(indices):
            indices = indices[order_by_similarity(feature_matrix[indices])]
            probabilities[indices] = self._combine_members(feature_matrix[indices])
        return probabilities

    def _combine_members(self, feature_matrix: np.ndarray) -> np.ndarray:
        outputs = [member.predict_proba(feature_matrix) for member in self.members]
        factors = [output**weight for output, weight in zip(outputs, self.weights, strict=True)]
        mean = np.zeros((len(feature_matrix), self.class_count))
        mean[:, : outputs[0].shape[1]] = np.prod(factors, axis=0)
        mean /= mean.sum(axis=1, keepdims=True)
        return self.rule.apply(mean, outputs, feature_matrix) if self.rule else mean
