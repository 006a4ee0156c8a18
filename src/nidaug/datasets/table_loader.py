"""Reading a table's files as labelled `Flows`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from nidaug.datasets.categories import encode_categories
from nidaug.datasets.column_roles import AUXILIARY_LABEL, SYNTHETIC_COLUMN
from nidaug.datasets.feature_selection import (
    describe_features,
    describe_finer_labels,
    exclude_columns_by_name,
    exclude_columns_by_values,
)
from nidaug.datasets.flows import Flows
from nidaug.datasets.label_column import (
    add_file_name_labels,
    find_label_column,
    read_attack_types,
    read_labels,
)
from nidaug.datasets.label_join import join_labels
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.suggested import find_guess_columns, find_suggested_rows, get_primary_files
from nidaug.datasets.timestamps import to_epoch_seconds
from nidaug.errors import InputError, validate_choice
from nidaug.io.metadata import ReadOptions
from nidaug.io.names import make_column_key, match_columns
from nidaug.io.reader import TableReader
from nidaug.io.scanner import TableScanner
from nidaug.io.sensors import matches_any_pattern
from nidaug.io.sources import Source


def build_read_options(spec: DataSpec) -> ReadOptions:
    """Return the column names and the file dialect that `spec` sets."""
    columns = _read_column_names(spec.columns) if isinstance(spec.columns, str) else spec.columns
    dialect = {key: getattr(spec, key) for key in ("encoding", "delimiter", "decimal", "quote")}
    return ReadOptions(columns=columns, rename=spec.rename or {}, **dialect)


def open_table(sources: Sequence[Source], spec: DataSpec) -> TableScanner:
    """Open `sources` as one table, with a column for `spec.labels` or `spec.label_from`."""
    scan = TableScanner(sources, build_read_options(spec))
    columns = spec.find_roles and scan.options.columns
    has_header = all(file.header for file in scan.files)
    if columns and has_header and len(match_columns(columns, scan.names)) < len(columns):
        raise InputError(
            f"data.columns is for files without a header, but {scan.display_name} has one. "
            "Use data.rename instead."
        )
    if spec.labels:
        join_labels(scan, spec)
    elif spec.label_from:
        add_file_name_labels(scan, spec)
    return scan


def read_labelled_flows(
    scan: TableScanner, spec: DataSpec, notes: list[str], train: Flows | None = None
) -> tuple[Flows, np.ndarray]:
    """Return the rows of a table, and a mask of those that it flags as synthetic.

    Args:
        scan: The table to read.
        spec: Names the label column and overrides the column roles.
        notes: Receives a note on each inference and change.
        train: For a test file, the training rows, which determine its features and label forms.
    """
    label_column = find_label_column(scan, spec)
    type_columns = (
        [spec.types] if spec.types and (spec.types in scan.names or train is None) else []
    )
    time_columns = [spec.time] if spec.time else []
    validate_choice("column", type_columns, scan.names)
    scan.validate_required_columns([label_column])
    scan.validate_required_columns([*type_columns, *time_columns], get_primary_files(scan))
    # source_names maps each feature to its column's name in this table.
    if train is None:
        excluded = exclude_columns_by_name(scan, label_column, spec)
        source_names = {name: name for name in scan.names if name not in {label_column, *excluded}}
        categorical, numeric = spec.categorical, spec.numeric
    else:
        excluded, source_names = {}, scan.resolve_columns(list(train.table.columns))
        numeric = [source_names[name] for name in train.empty_features.select_dtypes("number")]
        categorical = list(set(source_names.values()) - set(numeric))
    flag_columns = [
        name
        for name in scan.names
        if make_column_key(name) == SYNTHETIC_COLUMN and name not in source_names
    ]
    metadata_columns = [label_column, *type_columns, *flag_columns]
    if spec.find_roles:
        metadata_columns += [name for name, role in excluded.items() if role == AUXILIARY_LABEL]
    metadata_columns += find_guess_columns(scan.names)
    columns = list(dict.fromkeys([*source_names.values(), *metadata_columns, *time_columns]))
    reader = TableReader(scan, columns, text=[*categorical, *metadata_columns], numeric=numeric)
    frame = reader.read_lazy_frame()

    notes += scan.get_diagnostics()
    if changed := sum(
        old != new for old, new in zip(scan.metadata.header, scan.names, strict=False)
    ):
        notes.append(f"Column names normalized: {changed}.")
    is_suggested = find_suggested_rows(frame)
    if is_suggested.all():
        raise InputError(
            f"{scan.display_name} has only suggested rows, which are a biased sample. Train on it "
            'together with the original file: "data.path=[ORIGINAL,LABELLED]".'
        )
    labels = read_labels(frame[label_column], is_suggested, scan, spec, train, notes)
    if train is None and spec.find_roles:
        # Suggested rows may repeat the other rows' ids, and their auxiliary labels are blank.
        original = frame.take(~is_suggested) if is_suggested.any() else frame
        original_labels = labels[~is_suggested]
        excluded |= exclude_columns_by_values(original, source_names, original_labels, scan, spec)
        notes += describe_finer_labels(original, original_labels, excluded, spec)
    features = frame.select_columns(
        {new: old for new, old in source_names.items() if new not in excluded}
    )
    if train is None:
        scan.validate_required_columns(features.columns)
        notes += describe_features(features.take(np.arange(0)).to_frame(), excluded)
    is_synthetic = np.zeros(len(frame), dtype=bool)
    if flag_columns:
        is_synthetic = _parse_synthetic_flags(frame[flag_columns[0]], scan)
    types = labels
    if type_columns:
        types = read_attack_types(frame[type_columns[0]], labels, is_suggested)
    times = None
    if spec.time:
        times = to_epoch_seconds(
            frame[spec.time].mask(is_suggested),  # suggested rows are not split
            timezone=spec.timezone,
            time_format=spec.time_format or scan.metadata.sensor.time_format,
            get_location=scan.get_location,
        )
    flows = Flows(
        table=features if reader.spill_store.file else features.to_frame(),
        labels=labels,
        types=types,
        times=times,
        excluded_columns=excluded,
        ports=[
            name
            for name in features.columns
            if matches_any_pattern(name, scan.metadata.sensor.ports)
        ],
        suggested=frame.index[is_suggested],
    )
    return flows, is_synthetic


def _parse_synthetic_flags(flags: pd.Series, scan: TableScanner) -> np.ndarray:
    """Return a mask of the synthetic rows. A blank flag, as in an appended row, means real."""
    codes = encode_categories(flags, [0, 1], has_missing=True)
    if (is_invalid := codes < 0).any():
        raise InputError(
            f"{scan.get_location(int(is_invalid.argmax()))}: column {flags.name!r} must be 1 for a "
            f"synthetic row or 0 for a real one, got {flags[is_invalid].iloc[0]!r}. "
            "If it is a feature, list it in data.keep."
        )
    return codes == 1


def _read_column_names(path: str) -> list[str]:
    """Read column names from the `Name` column of a table, such as UNSW-NB15's feature list."""
    scan = TableScanner([Source(Path(path))])
    column = next((name for name in scan.names if name.casefold() == "name"), None)
    if column is None:
        raise InputError(
            f"data.columns must be a list, or a table with a Name column, got {path} with the "
            f"columns {scan.names}."
        )
    return list(TableReader(scan, [column], text=[column]).read_frame()[column])
