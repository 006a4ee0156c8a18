"""Row hashes, which identify duplicate rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from nidaug.datasets.categories import make_category_key


def hash_rows(feature_matrix: np.ndarray | Iterator[np.ndarray]) -> np.ndarray:
    """Return a 64-bit hash per row of `feature_matrix`, a float64 matrix or its columns.

    Saved models store these hashes, so the arithmetic is part of the saved format.
    """
    hashes: Any = np.uint64(0)
    for values in feature_matrix.T if isinstance(feature_matrix, np.ndarray) else feature_matrix:
        # 0.0 and -0.0 must hash alike, and so must all bit patterns of NaN.
        hashes = hashes ^ np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def hash_features(columns: Iterable[pd.Series]) -> np.ndarray:
    """Return a 64-bit hash per row of raw `columns`. Text is hashed by its category key."""
    return hash_rows(
        column.to_numpy(float) if is_numeric_dtype(column) else _hash_categories(column)
        for column in columns
    )


def _hash_categories(column: pd.Series) -> np.ndarray:
    codes, uniques = pd.factorize(column)
    keys = [make_category_key(value, column.name) for value in uniques]
    return (pd.util.hash_array(np.array([*keys, ""], dtype=object)) >> 12).astype(float)[codes]
