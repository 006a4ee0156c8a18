"""Detection of columns that differ from the training data, as after a change of unit."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nidaug.datasets.hashing import hash_rows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema

MAX_DRIFT_ROWS = 1000
_MIN_DRIFT_ROWS = 10
_QUANTILE_LEVELS = (0.1, 0.5, 0.9)
_REFERENCE_ROWS_PER_CLASS = 2000
_MIN_WINDOW_ROWS = 200
_MIN_QUANTILE_VALUES = 5
_MIN_SCALE_FACTOR = 5  # bits and bytes differ by a factor of 8


class DataDriftWarning(UserWarning):
    """The input differs from the training data. `columns` describes how, by column name."""

    def __init__(self, columns: dict[Any, str]) -> None:
        super().__init__(columns)
        self.columns = columns

    def __str__(self) -> str:
        details = "; ".join(f"{name} ({change})" for name, change in self.columns.items())
        return f"Predictions may be wrong. These distributions differ from training's: {details}."


@dataclass
class DriftMonitor:
    """Finds the columns that drift in over a third of a table that is read in chunks.

    Args:
        schema: The detector's schema.
        reference_quantiles: The detector's result of `compute_reference_quantiles`.
    """

    schema: Schema
    reference_quantiles: np.ndarray | None
    window: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)
    drifted_row_counts: Counter[tuple[Any, str]] = field(default_factory=Counter)
    reported_columns: set[Any] = field(default_factory=set)
    row_count: int = 0

    @property
    def is_flushed(self) -> bool:
        """Whether all added rows have been checked."""
        return not self.window

    def add_chunk(self, feature_matrix: np.ndarray, predicted: np.ndarray) -> None:
        """Buffer a chunk and its `predicted` class indices, and check a full buffer."""
        self.window.append((feature_matrix, predicted))
        if sum(len(chunk) for chunk, _ in self.window) >= _MIN_WINDOW_ROWS:
            self._flush_window()

    def pop_warning(self) -> str | None:
        """Return a warning for the drifted columns that no earlier call reported, if any."""
        self._flush_window()
        counts_by_column: Counter[Any] = Counter()
        for (name, _), count in self.drifted_row_counts.items():
            counts_by_column[name] += count
        columns = {
            name: change
            for (name, change), _ in self.drifted_row_counts.most_common()[::-1]
            if 3 * counts_by_column[name] > self.row_count and name not in self.reported_columns
        }
        self.reported_columns.update(columns)
        return f"Warning: {DataDriftWarning(columns)}" if columns else None

    def _flush_window(self) -> None:
        if self.window:
            feature_matrix, predicted = map(np.concatenate, zip(*self.window, strict=True))
            changes = detect_drift(feature_matrix, predicted, self.schema, self.reference_quantiles)
            self.drifted_row_counts.update(dict.fromkeys(changes.items(), len(predicted)))
            self.window, self.row_count = [], self.row_count + len(predicted)


def compute_reference_quantiles(rows: TrainingRows) -> np.ndarray:
    """Return the real rows' magnitudes by class, then overall: [classes + 1, levels, columns]."""
    real, rng = np.flatnonzero(rows.is_real), np.random.default_rng(0)
    sample = rows.take(real[subsample_per_group(rows.labels[real], _REFERENCE_ROWS_PER_CLASS, rng)])
    matrices = [sample.cells[sample.labels == index] for index in range(len(rows.classes))]
    matrices.append(rows.take(real[:: len(real) // _REFERENCE_ROWS_PER_CLASS + 1]).cells)
    return np.array([_compute_magnitudes(matrix, min_count=1) for matrix in matrices])


def detect_drift(
    feature_matrix: np.ndarray,
    predicted: np.ndarray,
    schema: Schema,
    reference_quantiles: np.ndarray | None,
) -> dict[Any, str]:
    """Return a description of each drifted column, given the rows' `predicted` class indices.

    A file may contain only one class, so a change of scale must also hold within its modal class.
    """
    stride = len(predicted) // MAX_DRIFT_ROWS + 1
    sample, predicted = feature_matrix[::stride], predicted[::stride]
    is_distinct = ~pd.Index(hash_rows(sample)).duplicated()  # or a flood attack would dominate
    sample, predicted = sample[is_distinct], predicted[is_distinct]
    if len(sample) < _MIN_DRIFT_ROWS:
        return {}
    scales = np.zeros(sample.shape[1])
    if reference_quantiles is not None:
        mode = np.bincount(predicted).argmax()
        overall = _compute_magnitudes(sample) / reference_quantiles[-1]
        within_class = _compute_magnitudes(sample[predicted == mode]) / reference_quantiles[mode]
        ratios = np.concatenate([overall, within_class])
        is_larger, is_smaller = ratios > _MIN_SCALE_FACTOR, ratios < 1 / _MIN_SCALE_FACTOR
        scales = np.where(is_larger.all(axis=0) | is_smaller.all(axis=0), ratios[1], 0)
    changes = {}
    for column, values, scale in zip(schema.columns, sample.T, scales, strict=True):
        if np.isnan(values).mean() > 0.5 and not column.has_missing:
            changes[column.name] = "mostly missing"
        elif column.categories is not None:
            if (values < 0).mean() > 0.5:
                changes[column.name] = "mostly unseen categories"
        elif scale and not column.nominal:
            changes[column.name] = f"about {float(f'{scale:.1g}'):g} times as large: another unit?"
        elif ((values < column.low) | (values > column.high)).mean() > 0.5 and not column.nominal:
            changes[column.name] = "mostly outside its range"
    return changes


def _compute_magnitudes(matrix: np.ndarray, min_count: int = _MIN_QUANTILE_VALUES) -> np.ndarray:
    """Return quantiles of the finite, nonzero absolute values, which a change of unit scales."""
    if not len(matrix):
        return np.full((len(_QUANTILE_LEVELS), matrix.shape[1]), np.nan)
    values = np.abs(matrix)
    values = np.sort(np.where((values > 0) & np.isfinite(values), values, np.nan), axis=0)
    counts = (~np.isnan(values)).sum(axis=0)
    indices = (np.array(_QUANTILE_LEVELS)[:, None] * (counts - 1).clip(0)).round().astype(int)
    return np.where(counts >= min_count, np.take_along_axis(values, indices, axis=0), np.nan)
