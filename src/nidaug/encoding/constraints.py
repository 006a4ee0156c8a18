"""Inter-column constraints that hold in every training row: discovery, checking and repair."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from nidaug.datasets.hashing import hash_rows
from nidaug.encoding.schema import Schema, is_equal_or_nan
from nidaug.storage import stored

_SAMPLE_SIZE = 512
_CHUNK_ROWS = 65_536
_MAX_REPAIR_CANDIDATES = 256
_MAX_PAIRED_COLUMNS = 32  # the pair count is quadratic in the column count


@stored("one_hot", "columns", fewest="min_sum")
@dataclass
class OneHotGroup:
    """Binary `columns` of which at most one is 1. `min_sum` is 0 if a category has no column."""

    columns: list[int]
    min_sum: int

    @classmethod
    def find_groups(cls, feature_matrix: np.ndarray, schema: Schema) -> list[OneHotGroup]:
        """Find mutually exclusive binary columns that cover every row or share a name prefix."""
        binary_columns = [
            index
            for index, column in enumerate(schema.columns)
            if (column.low, column.high, column.decimals, len(column.non_finite)) == (0, 1, 0, 0)
        ]
        row_count, column_count = len(feature_matrix), len(binary_columns)
        cooccurrences = np.zeros((column_count, column_count))
        for start in range(0, row_count, _CHUNK_ROWS):
            chunk = feature_matrix[start : start + _CHUNK_ROWS, binary_columns]
            cooccurrences += chunk.T @ chunk
        sums, is_ungrouped, groups = cooccurrences.diagonal(), np.full(column_count, True), []

        def add_group(members: list[int], min_sum: int) -> None:
            is_ungrouped[members] = False
            groups.append(cls([binary_columns[index] for index in members], min_sum))

        for first in range(column_count):
            members: list[int] = []
            is_candidate = is_ungrouped & (np.arange(column_count) >= first)
            while is_candidate[first] or (members and is_candidate.any()):
                members.append(int(is_candidate.argmax()))
                is_candidate &= cooccurrences[members[-1]] == 0
            if len(members) > 1 and sums[members].sum() == row_count:
                add_group(members, 1)
        by_prefix = defaultdict(list)
        for index in np.flatnonzero(is_ungrouped).tolist():
            name = str(schema.columns[binary_columns[index]].name)
            for separator in re.finditer(r"[_=:. ]", name):
                by_prefix[name[: separator.start()]].append(index)
        for members in sorted(by_prefix.values(), key=len, reverse=True):
            is_exclusive = cooccurrences[np.ix_(members, members)].sum() == sums[members].sum()
            if len(members) > 1 and is_ungrouped[members].all() and is_exclusive:
                add_group(members, int(sums[members].sum() == row_count))
        return groups

    def check_rows(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that satisfy the constraint."""
        sums = feature_matrix[:, self.columns].sum(axis=1)
        return (self.min_sum <= sums) & (sums <= 1)

    def repair_rows(self, feature_matrix: np.ndarray, real_rows: np.ndarray) -> None:
        """Set exactly one column in each invalid row, in place.

        Columns that are already 1 take precedence. Their frequency in `real_rows` breaks ties.
        """
        invalid = np.flatnonzero(~self.check_rows(feature_matrix))[:, None]
        scores = 2 * feature_matrix[invalid, self.columns] + real_rows[:, self.columns].mean(axis=0)
        feature_matrix[invalid, self.columns] = np.eye(len(self.columns))[scores.argmax(axis=1)]


@stored(
    "relations",
    equal="equal_pairs",
    ordered="ordered_pairs",
    paired="nominal_pairs",
    seen_pairs="combination_hashes",
    one_hot="one_hot_groups",
)
@dataclass
class Constraints:
    """The constraints of a training set. Each pair holds two column indices.

    Attributes:
        equal_pairs: Columns that are equal in every row.
        ordered_pairs: Columns `[a, b]` with a ≤ b in every row.
        nominal_pairs: Nominal columns whose value combinations must occur in the training set.
        combination_hashes: The hashes of those combinations, for each nominal pair.
        one_hot_groups: Groups of mutually exclusive binary columns.
    """

    equal_pairs: list[list[int]]
    ordered_pairs: list[list[int]]
    nominal_pairs: list[list[int]]
    combination_hashes: list[np.ndarray]
    one_hot_groups: Sequence[OneHotGroup] = ()

    @classmethod
    def fit(cls, feature_matrix: np.ndarray, schema: Schema) -> Self:
        """Discover the constraints that every row of `feature_matrix` satisfies."""
        columns = schema.columns
        varying = [index for index, column in enumerate(columns) if column.low < column.high]
        numeric = [index for index in varying if not columns[index].nominal]
        # A sample rules out most pairs. Only the remaining ones are checked on all rows.
        sample = np.asfortranarray(feature_matrix[:: len(feature_matrix) // _SAMPLE_SIZE + 1])
        equal_pairs, distinct = _find_equal_pairs(feature_matrix, sample, numeric)
        ordered_pairs = _find_ordered_pairs(feature_matrix, sample, distinct, schema)

        one_hot_groups = OneHotGroup.find_groups(feature_matrix, schema)
        grouped = {index for group in one_hot_groups for index in group.columns}
        nominal = [index for index in varying if columns[index].nominal]
        nominal = sorted(sorted(nominal, key=lambda index: index in grouped)[:_MAX_PAIRED_COLUMNS])
        nominal_pairs = [list(pair) for pair in combinations(nominal, 2)]
        hashes = [pd.unique(hash_rows(feature_matrix[:, pair])) for pair in nominal_pairs]
        return cls(equal_pairs, ordered_pairs, nominal_pairs, hashes, one_hot_groups)

    def check_rows(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the mask of the rows that satisfy every constraint."""
        is_valid = self._check_combinations(feature_matrix)
        for group in self.one_hot_groups:
            is_valid &= group.check_rows(feature_matrix)
        for a, b in self.equal_pairs:
            is_valid &= is_equal_or_nan(feature_matrix[:, a], feature_matrix[:, b])
        for a, b in self.ordered_pairs:
            is_valid &= ~_is_greater(feature_matrix[:, a], feature_matrix[:, b])
        return is_valid

    def repair_rows(
        self, feature_matrix: np.ndarray, schema: Schema, real_rows: np.ndarray
    ) -> None:
        """Repair the clipped and rounded `feature_matrix` in place.

        Replacement categories come from `real_rows`, which must be of the same class.
        """
        for group in self.one_hot_groups:
            group.repair_rows(feature_matrix, real_rows)
        for a, b in self.ordered_pairs:
            invalid = np.flatnonzero(_is_greater(feature_matrix[:, a], feature_matrix[:, b]))
            if len(invalid):
                column, bounds = schema.columns[b], feature_matrix[invalid, a]
                values = column.clip_and_round(bounds)
                step = 0 if column.decimals is None else 10.0**-column.decimals
                values = column.clip_and_round(values + step * (values < bounds))
                feature_matrix[invalid, b] = values
        for a, b in self.equal_pairs:
            feature_matrix[:, b] = feature_matrix[:, a]
        if len(invalid := np.flatnonzero(~self._check_combinations(feature_matrix))):
            nominal = np.unique(self.nominal_pairs)
            counts = pd.DataFrame(real_rows[:, nominal]).value_counts(dropna=False)
            candidates = counts.index.to_frame().to_numpy(float)[:_MAX_REPAIR_CANDIDATES]
            match_counts = np.zeros((len(invalid), len(candidates)), dtype=np.int16)
            for index, values in zip(nominal, candidates.T, strict=True):
                match_counts += is_equal_or_nan(feature_matrix[invalid, index, None], values)
            feature_matrix[invalid[:, None], nominal] = candidates[match_counts.argmax(axis=1)]

    def _check_combinations(self, feature_matrix: np.ndarray) -> np.ndarray:
        is_valid = np.ones(len(feature_matrix), dtype=bool)
        for pair, hashes in zip(self.nominal_pairs, self.combination_hashes, strict=True):
            is_valid &= pd.Index(hash_rows(feature_matrix[:, pair])).isin(hashes)
        return is_valid


def _find_equal_pairs(
    feature_matrix: np.ndarray, sample: np.ndarray, column_indices: list[int]
) -> tuple[list[list[int]], list[int]]:
    """Return the pairs `[original, duplicate]` of columns, and the non-duplicate columns."""
    pairs, distinct = [], []
    by_hash: dict[int, list[int]] = defaultdict(list)
    for b, key in zip(column_indices, hash_rows(sample[:, column_indices].T), strict=True):
        for a in by_hash[key]:
            if is_equal_or_nan(feature_matrix[:, a], feature_matrix[:, b]).all():
                pairs.append([a, b])
                break
        else:
            by_hash[key].append(b)
            distinct.append(b)
    return pairs, distinct


def _find_ordered_pairs(
    feature_matrix: np.ndarray, sample: np.ndarray, column_indices: list[int], schema: Schema
) -> list[list[int]]:
    """Return the pairs `[a, b]` with a ≤ b in every row, in topological order for repair."""
    pairs, minimums = [], np.array([column.low for column in schema.columns])
    for a in column_indices:
        candidates = np.array(column_indices)
        candidates = candidates[(candidates != a) & (schema.columns[a].high > minimums[candidates])]
        for rows in (sample[:16], sample[:128], sample):
            candidates = candidates[~_is_greater(rows[:, [a]], rows[:, candidates]).any(axis=0)]
        for b in candidates.tolist():
            if not _is_greater(feature_matrix[:, a], feature_matrix[:, b]).any():
                pairs.append([a, b])
    in_degrees = np.bincount([b for _, b in pairs], minlength=len(schema.columns))
    return sorted(pairs, key=lambda pair: in_degrees[pair[0]])


def _is_greater(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left > right` elementwise, and False where either value is not finite."""
    is_greater = left > right
    return is_greater & np.isfinite(left) & np.isfinite(right) if is_greater.any() else is_greater
