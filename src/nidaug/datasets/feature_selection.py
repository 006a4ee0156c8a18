"""Deciding which columns of a training table are excluded from the features."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from nidaug.datasets.class_roles import (
    find_class_indices,
    find_rare_classes,
    infer_normal_classes,
    validate_normal_code,
)
from nidaug.datasets.column_names import is_time_name
from nidaug.datasets.column_roles import (
    AUXILIARY_LABEL,
    SYNTHETIC_COLUMN,
    infer_role_from_name,
    infer_role_from_values,
    is_nominal_name,
    is_output_column,
    sample_rows,
)
from nidaug.datasets.labels import resolve_label
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.suggested import get_primary_files
from nidaug.datasets.time_columns import find_relative_times, is_timestamp
from nidaug.datasets.timestamps import to_epoch_seconds
from nidaug.errors import InputError, validate_choice
from nidaug.io.names import make_column_key
from nidaug.io.scanner import TableScanner
from nidaug.io.sensors import matches_any_pattern
from nidaug.io.spill import LazyFrame
from nidaug.io.type_inference import to_trimmed_text

_MAX_CLASSES = 100


def exclude_columns_by_name(
    scan: TableScanner, label_column: str, spec: DataSpec
) -> dict[str, str]:
    """Return the columns of `scan` that their name or `spec` excludes, each with the reason."""
    names, sensor = scan.names, scan.metadata.sensor
    for first, second in (("keep", "drop"), ("categorical", "numeric")):
        if overlap := sorted(set(getattr(spec, first)) & set(getattr(spec, second))):
            raise InputError(f"data.{first} and data.{second} must not overlap, got {overlap}.")
    configured = [*spec.keep, *spec.drop, *spec.categorical, *spec.numeric]
    validate_choice("column", [*configured, *filter(None, [spec.time])], names)
    primary_columns = {name for file in get_primary_files(scan) for name in file.names}
    reasons: dict[str | None, str | None] = {}
    if spec.find_roles:
        reasons |= {name: infer_role_from_name(name, sensor) for name in names}
    reasons |= {name: "only in suggested rows" for name in names if name not in primary_columns}
    reasons |= {name: "nidaug output" for name in names if is_output_column(name)}
    reasons |= {name: infer_role_from_name(name) or "label leakage" for name in spec.giveaways}
    reasons |= {name: infer_role_from_name(name) or "data.drop" for name in spec.drop}
    reasons |= {spec.time: "time", spec.types: AUXILIARY_LABEL}
    reasons |= {
        name: "synthetic row flag" for name in names if make_column_key(name) == SYNTHETIC_COLUMN
    }
    return {
        name: reason
        for name in names
        if (reason := reasons.get(name)) and name not in (label_column, *spec.keep)
    }


def exclude_columns_by_values(
    frame: LazyFrame, names: Iterable[str], labels: np.ndarray, scan: TableScanner, spec: DataSpec
) -> dict[str, str]:
    """Return those columns `names` of `frame` whose values would leak `labels`, with their role.

    Raises:
        InputError: The classes are codes, and the table casts doubt on 0 as the normal one.
    """
    class_indices, uniques = pd.factorize(labels)
    classes, sensor = uniques.tolist(), scan.metadata.sensor
    normal = [resolve_label(name, classes) for name in spec.normal or infer_normal_classes(classes)]
    normal_indices = find_class_indices(classes, normal)
    features, roles, numeric_samples = list(names), {}, {}
    raw_times = _sample_time_columns(scan, spec, frame.index)
    timestamps = [_parse_timestamps(raw_values) for _, raw_values in raw_times.items()]
    rows = sample_rows(frame.index).union(raw_times.index)
    positions = frame.index.searchsorted(rows)
    for name in features:
        if name in spec.keep or matches_any_pattern(name, [*sensor.flags, *sensor.ports]):
            continue
        column = frame[name]
        if role := infer_role_from_values(column, class_indices, normal_indices):
            roles[name] = role
            if role == "time":
                timestamps.append(_parse_timestamps(column.iloc[positions]))
        elif is_numeric_dtype(column) and not is_nominal_name(name):
            numeric_samples[name] = column.to_numpy()[positions]
    sample = pd.DataFrame(numeric_samples, rows, dtype=float)
    for name in find_relative_times(sample, class_indices[positions], timestamps):
        roles[name] = "time" if is_time_name(name) or (sample[name] % 1).any() else "time or id"
    if not (spec.normal or spec.classes):
        # The columns of `frame` that are not features are the label and its metadata.
        label_columns = (
            frame[name]
            for name in frame.columns
            if name not in features or roles.get(name) == AUXILIARY_LABEL
        )
        validate_normal_code(labels, label_columns)
    return roles


def _sample_time_columns(scan: TableScanner, spec: DataSpec, index: pd.Index) -> pd.DataFrame:
    """Return the text of the columns that their name excludes as times, for some rows of `index`.

    Such columns are never loaded, so this reads the first chunk of `scan` again.
    """
    names = [
        name
        for name in scan.metadata.names
        if name == spec.time or infer_role_from_name(name, scan.metadata.sensor) == "time"
    ]
    if not names:
        return pd.DataFrame(index=index[:0])
    scan = copy(scan)  # an incomplete pass must not change the diagnostics, or join labels
    scan.computed_columns = {}
    chunk = next(iter(scan))
    rows = sample_rows(index[index < len(chunk)])
    batch = chunk.batch.select(names).take(rows.to_numpy())
    texts = {name: to_trimmed_text(batch[name], ["-"]).to_pylist() for name in names}
    return pd.DataFrame(texts, rows, dtype=object)


def _parse_timestamps(raw_values: pd.Series) -> pd.Series:
    """Return `raw_values` as numbers in time order, or no values if they are not timestamps."""
    numbers = pd.to_numeric(raw_values, errors="coerce")
    if is_timestamp(numbers):  # a column called `time` may also hold durations
        return numbers[numbers > 0]
    if raw_values.count() and not numbers.count():
        with suppress(InputError):  # an ambiguous format is an error only for data.time
            return to_epoch_seconds(raw_values.dropna())
    return numbers.iloc[:0]


def describe_finer_labels(
    frame: LazyFrame, labels: np.ndarray, excluded_columns: dict[str, str], spec: DataSpec
) -> Iterator[str]:
    """If `labels` are binary, yield a note on each auxiliary label that has rare classes."""
    if len(pd.unique(labels)) != 2:
        return
    for name, reason in excluded_columns.items():
        if reason == AUXILIARY_LABEL and name in frame.columns and name != spec.types:
            counts = frame[name].value_counts().to_dict()
            if 2 < len(counts) <= _MAX_CLASSES and (
                rare := find_rare_classes(counts, infer_normal_classes(counts))
            ):
                yield f"data.label={name} would give the rare classes {', '.join(map(str, rare))}."


def describe_features(features: pd.DataFrame, excluded_columns: dict[str, str]) -> Iterator[str]:
    """Yield notes on the dtypes of `features` and on `excluded_columns`. Raise if none is left."""
    reasons = ", ".join(f"{name} ({reason})" for name, reason in excluded_columns.items())
    if not features.shape[1]:
        raise InputError(
            f"The table has no features. Excluded: {reasons or 'none'}. See data.keep."
        )
    categorical = list(features.select_dtypes(exclude="number"))
    numeric_count = features.shape[1] - len(categorical)
    names = f" ({', '.join(categorical)})" if categorical else ""
    yield f"Features: {numeric_count} numeric, {len(categorical)} categorical{names}."
    if excluded_columns:
        yield f"Not features: {reasons}. To include one, list it in data.keep."
