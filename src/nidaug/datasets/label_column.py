"""Finding and reading the label and attack type columns of a table."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.datasets.flows import Flows
from nidaug.datasets.labels import normalize_labels
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.suggested import get_primary_files
from nidaug.errors import InputError, validate_choice
from nidaug.io.metadata import Chunk
from nidaug.io.names import deduplicate_column_names, match_columns
from nidaug.io.scanner import TableScanner
from nidaug.io.type_inference import to_trimmed_text


def find_label_column(scan: TableScanner, spec: DataSpec) -> str:
    """Return the column of `scan` that `spec.label` names, or that `add_label_column` added."""
    if spec.labels or spec.label_from:
        return next(iter(scan.computed_columns))
    if not spec.label:
        raise InputError(f"data.label is not set. Set it to one of the columns {scan.names}.")
    return resolve_column(spec.label, scan, "data.label")


def resolve_column(name: str, scan: TableScanner, parameter: str) -> str:
    """Return the column of `scan` that matches `name`, which is the value of `parameter`."""
    [name] = deduplicate_column_names([name])
    name = match_columns([name], scan.names).get(name, name)
    try:
        validate_choice("column", [name], scan.names)
    except InputError as error:
        raise InputError(f"{parameter} must be a column of {scan.display_name}. {error}") from error
    return name


def add_label_column(
    scan: TableScanner, name: str, compute_labels: Callable[[Chunk], pa.Array], parameter: str
) -> None:
    """Add the label column `name` to `scan`, or fill it in if it exists and has no labels.

    Args:
        scan: The table. A file of suggested rows keeps its own labels.
        name: The column's name.
        compute_labels: Returns the labels of a chunk.
        parameter: The option that gives the labels, for error messages.
    """
    name = match_columns([name], scan.names).get(name, name)
    primary_sources = {file.source for file in get_primary_files(scan)}

    def label_chunk(chunk: Chunk) -> pa.Array:
        if name in chunk.metadata.names:
            labels = to_trimmed_text(chunk.batch[name], chunk.metadata.sensor.missing)
            if chunk.metadata.source not in primary_sources:
                return labels
            if (index := pc.index(labels.is_valid(), True).as_py()) >= 0:
                raise InputError(
                    f"{chunk.get_location(index)} already has the label {labels[index].as_py()!r} "
                    f"in column {name!r}, which {parameter} would replace. Rename the column with "
                    f'"data.rename={{{name}:old_label}}", or unset {parameter}.'
                )
        return compute_labels(chunk)

    scan.add_column(name, label_chunk, include_in_output=True)


def add_file_name_labels(scan: TableScanner, spec: DataSpec) -> None:
    """Add a label column to `scan` in which each row's class is the name of its file."""

    def label_chunk(chunk: Chunk) -> pa.Array:
        return pa.repeat(chunk.metadata.source.stem, len(chunk))

    add_label_column(scan, spec.label or "label", label_chunk, "data.label_from")


def read_labels(
    raw_labels: pd.Series,
    is_suggested: np.ndarray,
    scan: TableScanner,
    spec: DataSpec,
    train: Flows | None,
    notes: list[str],
) -> np.ndarray:
    """Return the normalized labels of a table, with None for an unlabelled suggested row.

    Args:
        raw_labels: The label column.
        is_suggested: Marks the suggested rows, which do not decide a label's canonical form.
        scan: The table, for locations in error messages.
        spec: Its `blank_label` replaces the other blank labels.
        train: For a test file, the training rows, whose labels are the canonical forms.
        notes: Receives a note for each change.
    """
    is_blank = raw_labels.isna().to_numpy() & ~is_suggested
    if spec.labels:
        row_count = (~is_suggested).sum()
        notes.append(
            f"Rows labelled by data.labels: {row_count - is_blank.sum():,} of {row_count:,}."
        )
    if is_blank.any():
        if spec.blank_label is None:
            raise InputError(
                f"Column {raw_labels.name!r} is blank in {is_blank.sum():,} rows, first at "
                f"{scan.get_location(int(is_blank.argmax()))}. Set data.blank_label to their "
                "class, as in "
                "data.blank_label=Normal."
            )
        raw_labels = raw_labels.astype(object).mask(is_blank, spec.blank_label)
        notes.append(f"Blank labels read as {spec.blank_label!r}: {is_blank.sum():,}.")
    reference_labels = np.empty(0) if train is None else train.labels
    if train is None and is_suggested.any():
        reference_labels = normalize_labels(raw_labels[~is_suggested])[0]
    classes = pd.Series(reference_labels).dropna().unique()
    labels, changes = normalize_labels(raw_labels, classes)
    if new_classes := ", ".join(sorted(set(labels[is_suggested]) - {None, *classes})):
        notes.append(f"Classes only in suggested rows (check for typos): {new_classes}.")
    if not (is_suggested[-1] or spec.labels or spec.label_from):
        _validate_last_label(labels, scan)
    if changes:
        pairs = ", ".join(f"{old!r} to {new!r}" for old, new in changes.items())
        notes.append(f"Labels normalized: {pairs}.")
    return labels


def read_attack_types(
    raw_types: pd.Series, labels: np.ndarray, is_suggested: np.ndarray
) -> np.ndarray:
    """Return the normalized `raw_types`.

    A suggested row without a type gets the most frequent type of its class in `labels`, so that
    such rows do not form a type of their own.
    """
    types = normalize_labels(raw_types.astype(object).fillna(""))[0]
    if not is_suggested.any():
        return types
    is_missing = is_suggested & (types == "")
    types_by_class = pd.Series(types[~is_missing]).groupby(labels[~is_missing])
    modes = types_by_class.agg(lambda group: group.mode()[0])
    return np.where(is_missing, pd.Series(labels).map(modes).fillna("").to_numpy(), types)


def _validate_last_label(labels: np.ndarray, scan: TableScanner) -> None:
    """Reject a last label that is unique and a prefix of a frequent one: the file is truncated."""
    last, counts = labels[-1], pd.Series(labels).value_counts()
    if counts[last] > 1:
        return
    for label, count in counts.items():
        if count > 2 and label.startswith(last) and label[len(last)].isalpha():
            raise InputError(
                f"{scan.get_location(len(labels) - 1)} looks truncated: its label {last!r} is in "
                "no other "
                f"row, and is a prefix of {label!r}. Remove the row or, if it is complete, move it "
                "up."
            )
