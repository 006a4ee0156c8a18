"""The cross-class sampler: recombination for large classes, and extrapolation for small ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from nidaug.augmenters.extrapolation import DonorPool
from nidaug.augmenters.generator import Generator
from nidaug.augmenters.recombination import Recombiner
from nidaug.datasets.hashing import hash_rows
from nidaug.datasets.sampling import compute_balanced_weights, subsample_per_group
from nidaug.encoding.rows import TrainingRows
from nidaug.errors import InputError
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_MAX_ROWS_PER_TYPE = 3000
_MAX_DONORS = 4000
_SMALL_CLASS_SIZE = 25
_MIN_DONOR_FRACTION, _MAX_DONOR_FRACTION = 0.12, 0.4  # at a class overlap of 0 and of 1


@stored("cross_class", borrow="borrow_", lenders="donor_pools_", seed_odds="anchor_probabilities_")
@dataclass(kw_only=True, eq=False, repr=False)
class CrossClassSampler(Generator):
    """Recombines the feature values of a class, and adds variation from the other classes.

    Args:
        borrow: The fraction of values taken from other classes, from 0 (highest fidelity) to 1.
            `"auto"` uses a larger fraction for a smaller class, and for one that overlaps others.
    """

    uses_torch = False

    borrow: float | str = "auto"

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        self.borrow_: dict[int, float] = {}
        self.donor_pools_: dict[int, DonorPool] = {}
        self.anchor_probabilities_: dict[int, np.ndarray] = {}
        self.__dict__.pop("_recombiners", None)
        is_fraction = isinstance(self.borrow, int | float) and 0 <= self.borrow <= 1
        if not is_fraction and self.borrow != "auto":
            raise InputError(f"borrow must be 'auto' or between 0 and 1, got {self.borrow!r}.")
        rng = np.random.default_rng(self.seed_)
        for class_index in self.target_indices_:
            class_rows = rows.select_classes([class_index])
            class_rows = class_rows.take(
                subsample_per_group(class_rows.groups, _MAX_ROWS_PER_TYPE, rng)
            )
            real_rows = self.real_cells_[class_index] = class_rows.cells
            # Small attack types benefit most from extrapolation.
            weights = np.sqrt(compute_balanced_weights(class_rows.groups))
            self.anchor_probabilities_[class_index] = weights / weights.sum()
            donors = rng.permutation(np.flatnonzero(rows.labels != class_index))[:_MAX_DONORS]
            pool = DonorPool.fit(real_rows, rows.take(donors), self.normal_indices_)
            self.donor_pools_[class_index] = pool
            self.borrow_[class_index] = (
                float(self.borrow) if is_fraction else _estimate_donor_fraction(real_rows, pool)
            )

    @cached_property
    def _recombiners(self) -> dict[int, Recombiner]:
        return {
            class_index: Recombiner(real_rows, self.schema_.nominal, self.seed_)
            for class_index, real_rows in self.real_cells_.items()
        }

    def _draw(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        real_rows, fraction = self.real_cells_[class_index], self.borrow_[class_index]
        # Below the minimum fraction, fewer rows are extrapolated, each at that minimum.
        extrapolated_count = rng.binomial(row_count, min(fraction / _MIN_DONOR_FRACTION, 1))
        if extrapolated_count < row_count:
            batch = self._recombiners[class_index].sample_rows(row_count, rng)
        else:
            batch = np.empty((row_count, real_rows.shape[1]), order="F")
        if extrapolated_count:
            probabilities = self.anchor_probabilities_[class_index]
            anchors = rng.choice(len(real_rows), extrapolated_count, p=probabilities)
            indices = rng.permutation(row_count)[:extrapolated_count]
            batch[indices] = self.donor_pools_[class_index].extrapolate_rows(
                real_rows, self.schema_.nominal, anchors, max(fraction, _MIN_DONOR_FRACTION), rng
            )
        return batch


def _estimate_donor_fraction(real_rows: np.ndarray, pool: DonorPool) -> float:
    scarcity = min(1, _SMALL_CLASS_SIZE / len(pd.unique(hash_rows(real_rows))))
    fraction_range = _MAX_DONOR_FRACTION - _MIN_DONOR_FRACTION
    return scarcity * (_MIN_DONOR_FRACTION + pool.class_overlap * fraction_range)
