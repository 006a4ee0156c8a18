"""Conversion between pandas and the DataFrames of other libraries, such as Polars and PyArrow."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError


def get_frame_backend(data: Any) -> str | None:
    """Return the library of a DataFrame or Series, or None for pandas and for any other type."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return None
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"X must be in memory, got a {type(data).__name__}. Collect it first.")
    return str(wrapped.implementation) if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def convert_to_pandas(data: Any) -> Any:
    """Convert another library's DataFrame or Series to pandas. Return anything else unchanged."""
    return nw.from_native(data, allow_series=True).to_pandas() if get_frame_backend(data) else data


def convert_from_pandas(frame: pd.DataFrame, backend: Any) -> Any:
    """Convert `frame` to a DataFrame of the library `backend`."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return nw.from_arrow(table, backend=backend).to_native()


def append_pandas_rows(real: Any, kept_indices: np.ndarray, synthetic: pd.DataFrame) -> Any:
    """Return `real[kept_indices]` followed by `synthetic`, in the library and dtypes of `real`."""
    wrapped = nw.from_native(real, allow_series=True)
    is_series = isinstance(wrapped, nw.Series)
    table = (wrapped.to_frame() if is_series else wrapped).to_arrow()
    pairs = zip(synthetic.items(), table.columns, strict=True)
    arrays = [_convert_column(series, real_column) for (_, series), real_column in pairs]
    table = pa.concat_tables([table.take(kept_indices), pa.table(arrays, schema=table.schema)])
    result = nw.from_arrow(table, backend=wrapped.implementation)
    return (result[:, 0] if is_series else result).to_native()


def _convert_column(series: pd.Series, real_column: pa.ChunkedArray) -> pa.Array:
    """Convert `series` to the type of `real_column`, and to its missing value: NaN or null."""
    dtype = real_column.type
    if series.isna().all() and not pa.types.is_floating(dtype):
        return pa.nulls(len(series), dtype)
    values = pa.array(series, from_pandas=True)
    if pa.types.is_dictionary(dtype):
        values = values.cast(dtype.value_type)
    values = values.cast(dtype)
    if pa.types.is_floating(dtype) and not real_column.null_count:
        return pc.fill_null(values, np.nan)
    return values
