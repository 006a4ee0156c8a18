"""Column metadata, and conversion between a DataFrame and a float64 feature matrix.

In the matrix, a numeric column keeps its values, and a duration is in seconds. A categorical column
holds the category index, -1 for a category absent from training, and NaN for a missing value.
"""

import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from nidaug.datasets.categories import count_categories, encode_categories, parse_category_value
from nidaug.datasets.column_roles import MAX_CATEGORIES, is_free_text, is_nominal_name
from nidaug.errors import InputError, validate_choice
from nidaug.io.names import deduplicate_column_names, match_columns
from nidaug.io.numbers import is_ambiguous
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner
from nidaug.storage import stored

MAX_COLUMNS = 1000
_MAX_DECIMALS = 9
_SAMPLE_SIZE = 256
_NON_FINITE = np.array([np.nan, np.inf, -np.inf])


def is_equal_or_nan(left: np.ndarray, right: np.ndarray | float) -> np.ndarray:
    """Return `left == right` elementwise, with NaN equal to NaN."""
    return (left == right) | (np.isnan(left) & np.isnan(right))


def find_indices(values: np.ndarray, vocabulary: np.ndarray) -> np.ndarray:
    """Return the index of each of `values` in `vocabulary`, or -1 if it is absent."""
    return pd.Index(vocabulary).get_indexer(values)


@stored("column", "name", "dtype", "categories", "nominal", "low", "high", "decimals", "non_finite")
@dataclass
class Column:
    """The type and value range of one feature in the training set.

    Attributes:
        categories: The category values, or None for a numeric column.
        nominal: Whether the values are unordered: categories, or numbers such as ports.
        low: The minimum finite value.
        high: The maximum finite value.
        decimals: The decimal places that represent every value exactly, or None if over 9.
        non_finite: Those of NaN, inf and -inf that occur.
    """

    name: Any
    dtype: str
    categories: list[Any] | None
    nominal: bool
    low: float
    high: float
    decimals: int | None
    non_finite: np.ndarray

    @property
    def has_missing(self) -> bool:
        """Whether the training set has missing values in this column."""
        return bool(np.isnan(self.non_finite).any())

    @classmethod
    def fit(cls, series: pd.Series) -> Self:
        """Infer the metadata of `series`. Ports and protocols are nominal by their name."""
        is_numeric = types.is_numeric_dtype(series) and not types.is_bool_dtype(series)
        is_numeric |= series.dtype.kind == "m"
        categories = None if is_numeric else _infer_categories(series)
        values = _convert_to_floats(series, categories, has_missing=True)
        is_finite = np.isfinite(values)
        finite = values if is_finite.all() else values[is_finite]
        dtype = series.dtype
        return cls(
            name=series.name,
            dtype=str(dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype),
            categories=categories,
            nominal=is_nominal_name(series.name) or not is_numeric,
            low=float(finite.min()) if finite.size else 0.0,
            high=float(finite.max()) if finite.size else 0.0,
            decimals=_count_decimals(
                finite, np.float32 if str(dtype).lower() == "float32" else np.float64
            ),
            non_finite=_NON_FINITE[find_indices(_NON_FINITE, np.unique(values[~is_finite])) >= 0],
        )

    def clip_and_round(self, values: np.ndarray) -> np.ndarray:
        """Round the finite `values` to the column's precision, and clip them to its range."""
        result = values if self.decimals is None else np.round(values, self.decimals)
        result = np.clip(result, self.low, self.high)
        if self.dtype.lower() == "float32":
            result = result.astype(np.float32)
        return np.where(np.isfinite(values), result, values)

    def to_series(self, values: np.ndarray) -> pd.Series:
        """Convert a column of the feature matrix to the training dtype."""
        if self.categories is None:
            is_duration = types.pandas_dtype(self.dtype).kind == "m"
            series = pd.Series(pd.to_timedelta(values, unit="s") if is_duration else values)
            return series.astype(self.dtype)
        if not self.categories:  # all values were missing, in a column of any dtype
            return pd.Series(index=range(len(values)), dtype=self.dtype)
        codes = np.nan_to_num(values, nan=-1).astype(int)
        return pd.Series(pd.Categorical.from_codes(codes, self.categories)).astype(self.dtype)


@stored("schema", "columns")
@dataclass
class Schema:
    """The feature `columns` of a training set, in the order of the feature matrix."""

    columns: list[Column]

    @classmethod
    def fit(cls, frame: pd.DataFrame, nominal: Collection[Any] = ()) -> Self:
        """Infer the schema of `frame`.

        Args:
            frame: The training features.
            nominal: The names of nominal numeric columns, in addition to ports and protocols.
        """
        if not 0 < frame.shape[1] <= MAX_COLUMNS:
            raise InputError(
                f"The table must have 1 to {MAX_COLUMNS:,} features, "
                f"got {frame.shape[1]:,} feature columns."
            )
        return cls([Column.fit(series) for _, series in frame.items()]).mark_nominal(nominal)

    def mark_nominal(self, column_names: Collection[Any]) -> Self:
        """Return a copy in which the columns in `column_names` are nominal too."""
        validate_choice("column", column_names, self.names)
        columns = [
            replace(column, nominal=True) if column.name in column_names else column
            for column in self.columns
        ]
        return replace(self, columns=columns)

    @property
    def names(self) -> list[Any]:
        return [column.name for column in self.columns]

    @property
    def nominal(self) -> np.ndarray:
        """The mask of the nominal columns."""
        return np.array([column.nominal for column in self.columns])

    @property
    def categorical_indices(self) -> list[int]:
        """The indices of the categorical columns."""
        return [index for index, column in enumerate(self.columns) if column.categories is not None]

    def select_features(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the feature columns of `frame`, with the schema's names and order."""
        arrays = {column.name: series.array for column, series in self._match_columns(frame)}
        return pd.DataFrame(arrays, frame.index, copy=False)

    def _match_columns(self, frame: pd.DataFrame) -> Iterator[tuple[Column, pd.Series]]:
        """Pair each column with its series in `frame`, by name. Extra columns are ignored."""
        source_names = dict(
            zip(deduplicate_column_names(frame.columns), frame.columns, strict=True)
        )
        expected_names = deduplicate_column_names(self.names)
        matches = match_columns(expected_names, list(source_names))
        if missing := [name for name in expected_names if name not in matches]:
            raise InputError(f"The input is missing columns that the model requires: {missing}.")
        return (
            (column, frame[column.name if column.name in frame else source_names[match]])
            for column, match in zip(self.columns, matches.values(), strict=True)
        )

    def to_matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Convert `frame` to a column-major feature matrix."""
        feature_matrix = np.empty((len(frame), len(self.columns)), order="F")
        for index, (column, series) in enumerate(self._match_columns(frame)):
            feature_matrix[:, index] = _convert_to_floats(
                series, column.categories, has_missing=column.has_missing
            )
        return feature_matrix

    def create_reader(self, scanner: TableScanner, *text_columns: str) -> TableReader:
        """Create a reader of the features, typed as in training, and of extra `text_columns`."""
        names = list(scanner.resolve_columns(deduplicate_column_names(self.names)).values())
        pairs = zip(names, self.columns, strict=True)
        numeric = [name for name, column in pairs if column.categories is None]
        names = list(dict.fromkeys([*names, *text_columns]))
        return TableReader(scanner, names, text=set(names) - set(numeric), numeric=numeric)

    def to_frame(self, feature_matrix: np.ndarray) -> pd.DataFrame:
        """Convert `feature_matrix` to a DataFrame with the training dtypes."""
        pairs = zip(self.columns, feature_matrix.T, strict=True)
        series = {column.name: column.to_series(values) for column, values in pairs}
        return pd.DataFrame(series, copy=False)

    def clip_and_round(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return `feature_matrix` with each column clipped and rounded as in training."""
        result = np.empty(feature_matrix.shape, order="F")
        for index, column in enumerate(self.columns):
            result[:, index] = column.clip_and_round(feature_matrix[:, index])
        return result


def _infer_categories(series: pd.Series) -> list[Any]:
    """Return the `MAX_CATEGORIES` most frequent categories. The others must cover few rows."""
    counts = count_categories(series)
    for category in counts.index:
        if not isinstance(category, str | int | float | np.generic):
            raise InputError(
                f"Column {series.name!r} must hold numbers or text, got a "
                f"{type(category).__name__}. Convert or exclude the column."
            )
    if is_free_text(counts):
        raise InputError(
            f"Column {series.name!r} has {len(counts):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Group its values, or exclude it with data.drop."
        )
    indices = np.sort(np.argsort(-counts.to_numpy(), kind="stable")[:MAX_CATEGORIES])
    return [item.item() if isinstance(item, np.generic) else item for item in counts.index[indices]]


def _convert_to_floats(
    series: pd.Series, categories: list[Any] | None, *, has_missing: bool
) -> np.ndarray:
    if categories is not None:
        return encode_categories(series, categories, has_missing=has_missing)
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    if types.is_numeric_dtype(series):
        return series.to_numpy(np.float64)
    codes, unique_values = pd.factorize(series)
    parsed = [
        value if is_ambiguous(str(value)) else parse_category_value(value)
        for value in unique_values
    ]
    if is_nominal_name(series.name):
        parsed = list(map(_resolve_service_name, parsed))
    if invalid := [value for value in parsed if isinstance(value, str)]:
        raise InputError(f"Column {series.name!r} must be numeric, got {invalid[0]!r}.")
    return np.array([*parsed, None], dtype=float)[codes]


def _resolve_service_name(value: Any) -> Any:
    """Return the port of a name in the system's services database, and any other value as is."""
    with suppress(OSError, TypeError, ValueError):
        return socket.getservbyname(value)
    return value


def _count_decimals(values: np.ndarray, dtype: type) -> int | None:
    """Return the minimum number of decimal places that represents every value exactly."""
    # Testing a sample first rules out most candidates without a pass over a long column.
    arrays = values[:: len(values) // _SAMPLE_SIZE + 1], values
    for decimals in range(_MAX_DECIMALS + 1):
        if all((np.round(array, decimals).astype(dtype) == array).all() for array in arrays):
            return decimals
    return None
