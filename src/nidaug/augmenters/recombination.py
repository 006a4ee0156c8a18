"""Sequential tree-based synthesis, which recombines the feature values of one class.

Columns are generated one at a time. A decision tree finds the real rows that resemble the partial
row, and one of them, the donor, supplies the next value. This preserves point masses and tails,
and a small cluster is sampled from its own members.
"""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from nidaug.training.threads import get_thread_count

_MIN_SAMPLES_LEAF = 5
_CHUNK_ROWS = 16_384
_WIDE_TABLE_COLUMNS = 96
_MAX_WIDE_TABLE_PREDICTORS = 24


class _DonorTree:
    """A tree that predicts one column from earlier columns, with the real rows in each leaf."""

    def __init__(self, inputs: np.ndarray, target: np.ndarray, is_nominal: bool, seed: int) -> None:
        tree_class = DecisionTreeClassifier if is_nominal else DecisionTreeRegressor
        with warnings.catch_warnings(action="ignore"):  # a port column may be mostly unique
            self.tree = tree_class(min_samples_leaf=_MIN_SAMPLES_LEAF, random_state=seed)
            self.tree.fit(inputs, target, check_input=False)
        self.real_leaves = self.tree.tree_.apply(inputs)
        self.rows_by_leaf = np.argsort(self.real_leaves, kind="stable")
        self.leaf_sizes = np.bincount(self.real_leaves)
        self.leaf_offsets = self.leaf_sizes.cumsum() - self.leaf_sizes

    def sample_donors(
        self, inputs: np.ndarray, previous_donors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample a real row from the leaf of each row of `inputs`.

        A previous donor in that leaf is kept with probability 0.5, which preserves dependencies
        that the tree does not resolve.
        """
        leaves = self.tree.tree_.apply(inputs)
        # The high bits select the row, and the lowest bit decides whether the donor is kept.
        bits = rng.integers(2**32, size=len(previous_donors))
        offsets = self.leaf_offsets[leaves] + (bits * self.leaf_sizes[leaves] >> 32)
        donors = self.rows_by_leaf[offsets]
        keeps_donor = bits & (self.real_leaves[previous_donors] == leaves)
        return donors + (previous_donors - donors) * keeps_donor


@dataclass(frozen=True)
class _ColumnModel:
    """The model of one column. `ranks` and `max_jitter` have one entry per real row."""

    column_index: int
    ranks: np.ndarray
    max_jitter: np.ndarray | None
    tree: _DonorTree | None
    predictors: np.ndarray  # the indices of the earlier models that are inputs of `tree`


@dataclass
class Recombiner:
    """Generates rows of one class. Its trees are fitted on first use.

    Args:
        real_rows: The feature matrix of the class.
        is_nominal: The mask of the nominal columns.
        seed: The seed of the trees.
    """

    real_rows: np.ndarray
    is_nominal: np.ndarray
    seed: int

    def sample_rows(self, row_count: int, rng: np.random.Generator) -> np.ndarray:
        """Generate a feature matrix. One random stream per chunk makes it thread-independent."""
        result = np.empty((row_count, len(self.is_nominal)), order="F")
        result[:] = self.real_rows[0]  # sets the constant columns
        chunks = np.array_split(result, ceil(row_count / _CHUNK_ROWS))
        with ThreadPoolExecutor(get_thread_count() if len(chunks) > 1 else 1) as pool:
            list(pool.map(partial(self._fill_chunk, self._models), chunks, rng.spawn(len(chunks))))
        return result

    def _fill_chunk(
        self, models: list[_ColumnModel], chunk: np.ndarray, rng: np.random.Generator
    ) -> None:
        ranks = np.empty((len(chunk), len(models)), dtype=np.float32, order="F")
        donors = rng.integers(len(self.real_rows), size=len(chunk))
        # One jitter factor per row preserves the correlations between columns.
        jitter = rng.uniform(-1, 1, len(chunk))
        for step, model in enumerate(models):
            if model.tree:
                columns = slice(step) if len(model.predictors) == step else model.predictors
                donors = model.tree.sample_donors(ranks[:, columns], donors, rng)
            ranks[:, step] = model.ranks[donors]
            chunk[:, model.column_index] = self.real_rows[:, model.column_index][donors]
            if model.max_jitter is not None:
                chunk[:, model.column_index] += jitter * model.max_jitter[donors]

    @cached_property
    def _models(self) -> list[_ColumnModel]:
        """The models of the varying columns: nominal ones first, then by ascending cardinality."""
        uniques = [
            np.unique(values, return_inverse=True, return_counts=True)
            for values in self.real_rows.T
        ]
        cardinalities = np.array([len(values) for values, _, _ in uniques])
        order = np.lexsort((cardinalities, ~self.is_nominal))
        models: list[_ColumnModel] = []
        standardized = np.empty((len(uniques), len(self.real_rows)), dtype=np.float32)
        for step, column_index in enumerate(order[cardinalities[order] > 1]):
            values, codes, counts = uniques[column_index]
            is_nominal = self.is_nominal[column_index]
            ranks = (counts.cumsum() - counts / 2).astype(np.float32)[codes]
            tree, predictors = None, np.arange(step)
            if models:
                if len(uniques) > _WIDE_TABLE_COLUMNS:
                    # Only the most correlated columns, so that the cost is linear in the width.
                    by_correlation = np.argsort(-np.abs(standardized[:step] @ ranks))
                    predictors = np.sort(by_correlation[:_MAX_WIDE_TABLE_PREDICTORS])
                inputs = np.column_stack([models[index].ranks for index in predictors])
                tree = _DonorTree(inputs, codes if is_nominal else ranks, is_nominal, self.seed)
            standardized[step] = (ranks - ranks.mean()) / ranks.std()
            max_jitter = None if is_nominal else compute_max_jitter(values, counts)[codes]
            models.append(_ColumnModel(column_index, ranks, max_jitter, tree, predictors))
        return models


def compute_max_jitter(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the maximum jitter of each of the sorted unique `values`.

    It is the distance to the nearest value, at most half the magnitude, and 0 if `counts` > 1.
    """
    distances = np.zeros(len(values))
    is_finite = np.isfinite(values)
    if is_finite.sum() > 1:
        differences = np.diff(values[is_finite], prepend=-np.inf, append=np.inf)
        distances[is_finite] = np.minimum(differences[:-1], differences[1:])
    return np.where(counts > 1, 0, np.fmin(distances, np.abs(values) / 2))
