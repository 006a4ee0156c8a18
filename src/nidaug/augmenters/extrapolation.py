"""Extrapolation of a small class, with variation taken from the rows of other classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.neighbors import NearestNeighbors

from nidaug.augmenters.recombination import compute_max_jitter
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.storage import stored

_NEIGHBOR_FRACTION = 0.075
_MAX_EXTRAPOLATION = 1.25  # beyond each end of a line segment, in segment lengths


@stored(
    "lenders",
    cells="feature_matrix",
    normal="normal_indices",
    nearest="neighbor_indices",
    crowding="class_overlap",
)
@dataclass
class DonorPool:
    """Rows of other classes that supply feature values to a target class.

    Attributes:
        feature_matrix: The donor rows.
        normal_indices: The indices of the donors that are normal traffic.
        neighbor_indices: The indices of the nearest donors of each target row.
        class_overlap: The fraction of target rows nearer to a donor than to another target row.
    """

    feature_matrix: np.ndarray
    normal_indices: np.ndarray
    neighbor_indices: np.ndarray
    class_overlap: float

    @classmethod
    def fit(cls, real_rows: np.ndarray, donors: TrainingRows, normal_classes: list[int]) -> Self:
        """Find the nearest `donors` of each of the target class's `real_rows`."""
        all_rows = np.concatenate([real_rows, donors.cells])
        encoder = RowEncoder.fit(all_rows, donors.schema, "quantile", generative=False)
        encoded_real, encoded_donors = np.split(encoder.encode(all_rows), [len(real_rows)])
        neighbor_count = int(_NEIGHBOR_FRACTION * len(donors)) + 1
        search = NearestNeighbors(n_neighbors=neighbor_count, algorithm="brute")
        donor_distances, neighbor_indices = search.fit(encoded_donors).kneighbors(encoded_real)
        class_overlap = 1.0
        if len(real_rows) > 1:
            real_distances = search.fit(encoded_real).kneighbors(n_neighbors=1)[0]
            class_overlap = float((donor_distances[:, :1] < real_distances).mean())
        normal_indices = np.flatnonzero(np.isin(donors.labels, normal_classes))
        return cls(donors.cells, normal_indices, neighbor_indices.astype(np.int32), class_overlap)

    def extrapolate_rows(
        self,
        real_rows: np.ndarray,
        is_nominal: np.ndarray,
        anchors: np.ndarray,
        donor_fraction: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Move each anchor row along the line to another real row, then mix in donor values.

        The line lies in the rank space of all classes, and extends past both of its ends. Half of
        the rows use a neighboring donor, which is near the class boundary. The others use any
        normal donor, which keeps a detector from depending on a few columns.

        Args:
            real_rows: The feature matrix of the target class.
            is_nominal: The mask of the nominal columns, which are not extrapolated.
            anchors: One index into `real_rows` for each row to generate.
            donor_fraction: The probability that a value is replaced by the donor's.
            rng: The random generator.
        """
        row_count = len(anchors)
        partners = rng.integers(len(real_rows), size=row_count)
        steps = rng.uniform(-_MAX_EXTRAPOLATION, 1 + _MAX_EXTRAPOLATION, row_count)
        neighbor_ranks = rng.integers(self.neighbor_indices.shape[1], size=row_count)
        donors = self.neighbor_indices[anchors, neighbor_ranks]
        if len(self.normal_indices):
            uses_normal = rng.random(row_count) < 0.5
            donors = np.where(uses_normal, rng.choice(self.normal_indices, row_count), donors)

        result = np.empty((row_count, real_rows.shape[1]), order="F")
        for index, (real, pool) in enumerate(zip(real_rows.T, self.feature_matrix.T, strict=True)):
            if is_nominal[index]:
                values = real[anchors]
            else:
                values = _extrapolate_ranks(real, pool, anchors, partners, steps)
            donor_values = pool[donors]
            is_replaced = (rng.random(row_count) < donor_fraction) & np.isfinite(donor_values)
            result[:, index] = np.where(is_replaced, donor_values, values)
        return result


def _extrapolate_ranks(
    real: np.ndarray, pool: np.ndarray, anchors: np.ndarray, partners: np.ndarray, steps: np.ndarray
) -> np.ndarray:
    """Return the observed values at the extrapolated ranks, jittered except at point masses."""
    observed = np.append(real, pool)
    values, counts = np.unique(observed[np.isfinite(observed)], return_counts=True)
    if len(values) < 2:
        return real[anchors]
    # The sum of the mid-rank and the dense rank, so that a point mass does not compress the tail.
    ranks = (counts.cumsum() - counts / 2) / counts.sum() + np.linspace(0, 1, len(values))
    real_ranks = np.where(np.isfinite(real), np.interp(real, values, ranks), np.nan)
    new_ranks = real_ranks[anchors] + steps * (real_ranks[partners] - real_ranks[anchors])
    nearest = np.searchsorted((ranks[1:] + ranks[:-1]) / 2, new_ranks)
    max_jitter = compute_max_jitter(values, counts)[nearest]
    jittered = values[nearest] + (steps - 0.5) / (0.5 + _MAX_EXTRAPOLATION) * max_jitter
    return np.where(np.isnan(new_ranks), real[anchors], jittered)
