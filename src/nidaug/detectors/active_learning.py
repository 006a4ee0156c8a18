"""Active learning: selection of uncertain and diverse rows to label."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from nidaug.encoding.scaling import apply_arcsinh
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError

_MAX_SUGGESTIONS = 2000
_CANDIDATES_PER_SUGGESTION = 5
_DUPLICATE_DISTANCE = 0.03  # where each column's training range is 1 on a logarithmic scale
_BATCH_SIZE = 1024


class CandidatePool:
    """Keeps the most uncertain distinct rows of a table of any size, in constant memory.

    Args:
        n: The number of rows to suggest.
        schema: The detector's schema.
        reference_quantiles: The detector's, which set where each column's scale turns logarithmic.
        label_counts: The number of real training rows per class.
    """

    def __init__(
        self,
        n: int,
        schema: Schema,
        reference_quantiles: np.ndarray | None,
        label_counts: np.ndarray | None,
    ) -> None:
        if not np.issubdtype(type(n), np.integer) or not 0 < n <= _MAX_SUGGESTIONS:
            raise InputError(f"n must be an integer from 1 to {_MAX_SUGGESTIONS:,}, got {n!r}.")
        self.n = n
        self.schema = schema
        self.label_counts = np.ones(1) if label_counts is None else label_counts.clip(1)
        self.units = np.ones(len(schema.columns))
        if reference_quantiles is not None:
            self.units = np.nan_to_num(reference_quantiles[-1, 0], nan=1)
        self.ids, self.uncertainty = np.empty(0, dtype=int), np.empty(0)
        self.points = np.empty((0, len(schema.columns)))

    def add_candidates(
        self, feature_matrix: np.ndarray, probabilities: np.ndarray, ids: np.ndarray
    ) -> None:
        """Add rows with their class `probabilities` and `ids`, evicting less uncertain ones."""
        uncertainty = self._compute_uncertainty(probabilities)
        capacity = _CANDIDATES_PER_SUGGESTION * self.n
        is_added = uncertainty > (self.uncertainty[-1] if len(self.ids) == capacity else -1)
        ids = np.append(self.ids, ids[is_added])
        uncertainty = np.append(self.uncertainty, uncertainty[is_added])
        points = np.concatenate([self.points, self._embed_rows(feature_matrix[is_added])])
        kept = _select_distinct(points, np.argsort(-uncertainty, kind="stable"), capacity)
        self.ids, self.uncertainty, self.points = ids[kept], uncertainty[kept], points[kept]

    def select_ids(self) -> np.ndarray:
        """Return the id of the most uncertain candidate in each of `n` clusters."""
        if len(self.ids) <= self.n:
            return self.ids
        clusters = cut_tree(ward(rankdata(self.points, axis=0)), self.n).ravel()
        return self.ids[np.sort(np.unique(clusters, return_index=True)[1])]

    def _compute_uncertainty(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the sum of p(1 - p) over the classes, each divided by its label count."""
        # The unknown class gets the smallest count.
        padding = probabilities.shape[1] - len(self.label_counts)
        counts = np.pad(self.label_counts, (0, padding), mode="minimum")
        return (probabilities * (1 - probabilities)) @ (1 / counts)

    def _embed_rows(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Scale rows so that categories are at least 1 apart, as are NaN and any number."""
        bounds = np.array([[column.low, column.high] for column in self.schema.columns]).T
        low, high = apply_arcsinh(bounds, self.units)
        points = (apply_arcsinh(feature_matrix, self.units) - low) / np.where(
            high > low, high - low, 1
        )
        points = points.clip(-1, 2)
        points[:, self.schema.categorical_indices] = feature_matrix[
            :, self.schema.categorical_indices
        ]
        return np.nan_to_num(points, nan=-2)


def _select_distinct(points: np.ndarray, order: np.ndarray, max_count: int) -> list[int]:
    """Return the first `max_count` indices in `order`, skipping near-duplicates of earlier ones."""
    selected: list[int] = []
    for start in range(0, len(order), _BATCH_SIZE):
        batch = order[start : start + _BATCH_SIZE]
        batch = batch[(cdist(points[batch], points[selected]) > _DUPLICATE_DISTANCE).all(axis=1)]
        while len(batch) and len(selected) < max_count:
            selected.append(batch[0])
            batch = batch[cdist(points[batch], points[batch[:1]])[:, 0] > _DUPLICATE_DISTANCE]
        if len(selected) == max_count:
            break
    return selected
