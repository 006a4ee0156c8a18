"""Novelty detection, for attack types that the training data lacks."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin

from nidaug.datasets.hashing import hash_rows
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.storage import stored

_MAX_REFERENCE_ROWS = 2048
_BATCH_SIZE = 512


@stored("novelty", "encoder", "priors", examples="reference_rows", verdicts="output_classes")
@dataclass
class NoveltyModel:
    """Measures the distance to the nearest normal row, and assigns a class to novel rows.

    Args:
        encoder: Defines the space of the distances.
        reference_rows: A sample of encoded normal rows.
        priors: A weight per class. A new attack type more probably belongs to a large class.
        output_classes: Per class, the class index for a novel row that matches that class best.
    """

    encoder: RowEncoder
    reference_rows: np.ndarray
    priors: np.ndarray | None
    output_classes: np.ndarray | None

    @classmethod
    def fit(
        cls,
        rows: TrainingRows,
        normal_matrix: np.ndarray,
        unknown_index: int,
        rng: np.random.Generator,
    ) -> tuple[Self, np.ndarray]:
        """Return the model, and the leave-one-out distances of the rows of `normal_matrix`."""
        real_rows = rows.take(np.flatnonzero(rows.is_real))
        encoder = RowEncoder.fit(real_rows.cells, rows.schema, "quantile", generative=False)
        hashes = pd.Index(hash_rows(normal_matrix))
        shuffled = rng.permutation(len(hashes))
        reference_indices = shuffled[~hashes[shuffled].duplicated()][:_MAX_REFERENCE_ROWS]
        model = cls(
            encoder,
            encoder.encode(normal_matrix[reference_indices]),
            np.sqrt(np.array(list(real_rows.counts.values())).clip(1)),
            np.where(rows.type_counts > 1, np.arange(len(rows.classes)), unknown_index),
        )
        excluded = hashes[reference_indices].get_indexer(hashes)
        return model, model.compute_distances(normal_matrix, excluded)

    def compute_distances(
        self, feature_matrix: np.ndarray, excluded: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each row's squared distance to the nearest reference row but its `excluded`."""
        encoded = self.encoder.encode(feature_matrix)
        # |x - r|² = |x|² + x · (-2r) + |r|²
        distances, cross_factors = np.square(encoded).sum(axis=1), -2 * self.reference_rows.T
        reference_norms = np.square(self.reference_rows).sum(axis=1)
        for start in range(0, len(encoded), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            terms = encoded[batch] @ cross_factors + reference_norms
            if excluded is not None:
                terms[excluded[batch, None] == np.arange(len(reference_norms))] = np.inf
            distances[batch] += terms.min(axis=1)
        # Rounded, so that a prediction does not depend on its batch's floating-point error.
        return distances.round(3)

    def compute_feature_distances(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return each feature's term of its row's squared distance."""
        encoded = self.encoder.encode(feature_matrix)
        nearest = pairwise_distances_argmin(encoded, self.reference_rows) if len(encoded) else []
        return self.encoder.sum_by_column(np.square(encoded - self.reference_rows[nearest]))

    def assign_classes(self, probabilities: np.ndarray, normal_indices: list[int]) -> np.ndarray:
        """Move each row's highest attack probability to its best match's output class."""
        if self.priors is None or self.output_classes is None:
            return probabilities
        result = probabilities.copy()
        result[:, normal_indices] = 0
        maxima, row_indices = result.max(axis=1), np.arange(len(result))
        result[:, : len(self.priors)] *= self.priors
        result *= (maxima / result.max(axis=1))[:, None]
        best_matches = result[:, : len(self.priors)].argmax(axis=1)
        result[row_indices, best_matches] = 0
        result[row_indices, self.output_classes[best_matches]] = maxima
        result[:, normal_indices] = probabilities[:, normal_indices]
        return result
