"""A small binary model that lets confidently normal rows skip a detector's members."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nidaug.datasets.sampling import compute_balanced_weights
from nidaug.encoding.rows import TrainingRows
from nidaug.models.trees import Trees
from nidaug.storage import stored

_PARAMS: dict[str, Any] = {
    "objective": "binary",
    "num_class": 1,
    "num_leaves": 24,
    "learning_rate": 0.3,
}
_N_TREES = 30
_MAX_FILTERED_FRACTION = 0.9
_MIN_FILTERED_ROWS = 1000  # fewer are too small a sample of normal traffic


@stored("screen", "trees", limit="threshold", usual="default_probabilities")
@dataclass
class Prefilter:
    """Rows with an attack probability of at most `threshold` get the `default_probabilities`."""

    trees: Trees
    threshold: float
    default_probabilities: np.ndarray

    @classmethod
    def fit(
        cls,
        rows: TrainingRows,
        normal_index: int,
        is_held_out: np.ndarray,
        out_of_fold: np.ndarray,
        seed: int,
    ) -> Self | None:
        """Return a prefilter that filters no real attack or flagged row, or None if it is too weak.

        Args:
            rows: The training rows.
            normal_index: The normal class.
            is_held_out: A mask of the held-out normal rows.
            out_of_fold: The members' probabilities for those rows.
            seed: LightGBM's seed.
        """
        if len(out_of_fold) * _MAX_FILTERED_FRACTION < _MIN_FILTERED_ROWS:
            return None
        is_attack = rows.labels != normal_index
        weights = compute_balanced_weights(rows.labels) * len(rows.classes)
        weights[is_attack] /= len(rows.classes) - 1
        binary_rows = replace(rows, labels=is_attack.astype(int))
        trees = Trees.fit(binary_rows, weights, n_trees=_N_TREES, seed=seed, **_PARAMS)

        scores = trees.predict_proba(rows.cells)
        normal_scores, is_flagged = scores[is_held_out], out_of_fold.argmax(axis=1) != normal_index
        alarm_scores = np.append(scores[is_attack & rows.is_real], normal_scores[is_flagged])
        threshold = min(
            np.quantile(normal_scores, _MAX_FILTERED_FRACTION),
            np.nextafter(alarm_scores.min(initial=1), 0),
        )
        if len(filtered := out_of_fold[normal_scores <= threshold]) < _MIN_FILTERED_ROWS:
            return None
        median = np.median(filtered, axis=0)
        return cls(trees, float(threshold), median / median.sum())

    def is_confidently_normal(self, feature_matrix: np.ndarray) -> np.ndarray:
        return self.trees.predict_proba(feature_matrix) <= self.threshold
