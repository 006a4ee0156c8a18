"""Streaming of several files as one table of raw values, without their non-data lines."""

import csv
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from lzma import LZMAError
from typing import Protocol
from zipfile import BadZipFile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError, validate_choice
from nidaug.io.formats import read_metadata
from nidaug.io.metadata import (
    EMPTY_ROWS,
    NON_FLOW_RECORDS,
    Chunk,
    EmptyFileError,
    FileMetadata,
    ReadOptions,
)
from nidaug.io.names import match_columns
from nidaug.io.numbers import detect_decimal_separator
from nidaug.io.sensors import matches_any_pattern
from nidaug.io.sources import Source

_PADDING = " \t\ufeff-"  # includes the dash, so that a row of dashes counts as empty
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    LZMAError,
    BadZipFile,
    pa.ArrowException,
    csv.Error,
    duckdb.Error,
)


class LabelSource(Protocol):
    """Computes a table's label column, and keeps statistics over the rows that it has labelled."""

    def describe_matches(self) -> Iterable[str]: ...


class TableScanner:
    """Iterates over files in chunks. Every pass yields the same rows.

    Args:
        sources: The files, in reading order.
        options: Overrides of format detection.

    Attributes:
        names: The union of the files' columns, and the added columns.
        output_columns: `names` without the placeholders for absent JSON keys.
        removed: The number of lines that the last pass removed, by reason.
        notes: Messages for the user about how the files were interpreted.
        label_source: The origin of an added label column, if it has notes of its own.
    """

    is_streaming = False
    label_source: LabelSource | None = None

    def __init__(self, sources: Sequence[Source], options: ReadOptions | None = None) -> None:
        self.options = options = options or ReadOptions()
        validate_choice("decimal separator", [options.decimal], [None, ".", ","])
        validate_choice("quote", [options.quote], [None, '"', "none"])
        if options.delimiter is not None and len(str(options.delimiter)) != 1:
            raise InputError(f"delimiter must be one character, got {options.delimiter!r}.")
        self.files = _read_flow_metadata([file for file in sources if file.is_table], options)
        self.metadata = self.files[0]
        self.names: list[str] = []
        self.renamed_columns: dict[str, str] = {}
        for metadata in self.files:
            self._merge_columns(metadata)
        self.output_columns = list(self.names)
        self.computed_columns: dict[str, Callable[[Chunk], pa.Array]] = {}
        self.removed_counts: Counter[str] = Counter()
        self.notes = [f"Format: {self.metadata.sensor.name}."] if self.metadata.sensor.name else []
        used_sources = {metadata.source for metadata in self.files}
        if skipped := [source.name for source in sources if source not in used_sources]:
            self.notes.append(f"Skipped files that are not flow tables: {', '.join(skipped)}.")

    @property
    def display_name(self) -> str:
        """The first file's name and the number of other files, for messages."""
        other_count = len(self.files) - 1
        return self.metadata.source.name + (f" and {other_count} more" if other_count else "")

    @property
    def source_names(self) -> dict[str, str]:
        """The source name of each renamed column."""
        return {new: old for old, new in self.renamed_columns.items()}

    def get_diagnostics(self) -> list[str]:
        """Return the notes and the removed-row counts of the last pass."""
        counts = (
            f"Rows removed as {reason}: {n:,}." for reason, n in self.removed_counts.items() if n
        )
        file_notes = (note for metadata in self.files for note in metadata.notes)
        label_notes = self.label_source.describe_matches() if self.label_source else ()
        return [*dict.fromkeys([*self.notes, *file_notes]), *label_notes, *counts]

    def add_column(
        self,
        name: str,
        compute_values: Callable[[Chunk], pa.Array],
        *,
        include_in_output: bool = False,
    ) -> None:
        """Add the column `name`, as `compute_values(chunk)`, and optionally to the output."""
        self.computed_columns[name] = compute_values
        if name not in self.names:
            self.names.append(name)
        if include_in_output and name not in self.output_columns:
            self.output_columns.append(name)

    def resolve_columns(self, requested: Sequence[str]) -> dict[str, str]:
        """Map each `requested` name to its column, ignoring case and punctuation, or raise.

        JSON omits unset keys. In a sensor's log or a stream, an absent key is therefore null if
        the sensor lists it as optional, or if such other keys are under half of `requested`.
        """
        matches = match_columns(requested, self.names)
        if self.metadata.is_sparse:
            sensor = self.metadata.sensor
            absent = [name for name in requested if name not in matches]
            unexpected = [name for name in absent if not matches_any_pattern(name, sensor.optional)]
            is_tolerated = (sensor.name or self.is_streaming) and 2 * len(unexpected) < len(
                requested
            )
            for name in absent:
                if is_tolerated or name not in unexpected:
                    # A stream's output header is written before the key can appear.
                    self.add_column(
                        name, Chunk.make_null_column, include_in_output=self.is_streaming
                    )
                    matches[name] = name
                    if name in unexpected:
                        self._report_absent_key(name)
        if missing := [name for name in requested if name not in matches]:
            unmatched = [name for name in self.names if name not in matches.values()]
            suggestions = {
                closest[0]: name
                for name in missing[:20]
                if (closest := get_close_matches(name, unmatched, 1, 0.5))
            }
            pairs = ",".join(f"{old}:{new}" for old, new in suggestions.items()) or "OLD:NEW"
            raise InputError(
                f"{self.display_name} lacks columns that the model requires: {missing[:20]}. If "
                "they are "
                f'named differently, map them: "data.rename={{{pairs}}}".'
            )
        self.validate_required_columns(matches.values())
        return {name: matches[name] for name in requested}

    def validate_required_columns(
        self, names: Iterable[str], files: Sequence[FileMetadata] = ()
    ) -> None:
        """Raise unless each of `files` (by default, all files) has the columns `names`."""
        required = set(names) - set(self.computed_columns)
        for metadata in files or self.files:
            if not metadata.is_sparse and (missing := sorted(required - set(metadata.names))):
                raise InputError(
                    f"{metadata.source.name} lacks columns that other files have: {missing}. Map "
                    "its names with data.rename, or exclude these columns with data.drop."
                )

    def __iter__(self) -> Iterator[Chunk]:
        self.removed_counts = Counter()
        row_count = 0
        for metadata in self.files:
            with _translate_errors(metadata.source):
                for batch, line_numbers in metadata.read_batches(self.removed_counts):
                    chunk = Chunk(batch.rename_columns(metadata.names), metadata, line_numbers)
                    if len(chunk := self._drop_non_data_rows(chunk)):
                        if not metadata.decimal:
                            metadata.decimal = detect_decimal_separator(chunk.batch.columns)
                        row_count += len(chunk)
                        yield self._align_columns(chunk)
        if not row_count:
            raise EmptyFileError(f"{self.display_name} has a header but no rows.")

    def get_location(self, row_index: int) -> str:
        """Return the file name and line number of the row at `row_index`. This takes a pass."""
        for chunk in self:
            if row_index < len(chunk):
                break
            row_index -= len(chunk)
        return chunk.get_location(row_index)

    def _report_absent_key(self, name: str) -> None:
        self.notes.append(
            f"{self.display_name} lacks the feature {name!r}, which is read as missing."
        )

    def _merge_columns(self, metadata: FileMetadata) -> None:
        """Rename a file's columns, match them to earlier files', and add new ones to `names`."""
        matches = match_columns(list(self.options.rename), metadata.names)
        renames = {column: self.options.rename[old] for old, column in matches.items()}
        self.renamed_columns |= renames
        names = [renames.get(name, name) for name in metadata.names]
        if duplicates := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"data.rename creates duplicate columns in {metadata.source.name}: {duplicates}."
            )
        existing = match_columns(names, self.names)
        metadata.names = [existing.get(name, name) for name in names]
        self.names += [name for name in names if name not in existing]

    def _align_columns(self, chunk: Chunk) -> Chunk:
        """Return `chunk` with the columns `names`: absent ones null, and added ones computed."""
        file_columns = dict(zip(chunk.metadata.names, chunk.batch.columns, strict=True))
        null_column = chunk.make_null_column()
        columns = {name: file_columns.get(name, null_column) for name in self.names}
        aligned = replace(chunk, batch=pa.record_batch(columns))
        columns |= {
            name: compute_values(aligned) for name, compute_values in self.computed_columns.items()
        }
        return replace(chunk, batch=pa.record_batch(columns)) if self.computed_columns else aligned

    def _drop_non_data_rows(self, chunk: Chunk) -> Chunk:
        names, markers = chunk.metadata.names, chunk.metadata.sensor.not_flows
        filters = {
            EMPTY_ROWS: dict.fromkeys(names, ""),
            "repeated headers": dict(zip(names, chunk.metadata.header or names, strict=True)),
        }
        if matches := match_columns(list(markers), names):
            filters[NON_FLOW_RECORDS] = {column: markers[name] for name, column in matches.items()}
        for reason, expected in filters.items():
            row_indices = _find_matching_rows(chunk.batch, expected)
            self.removed_counts[reason] += len(row_indices)
            chunk = chunk.drop_rows(row_indices)
        return chunk


def validate_renamed_columns(*scanners: TableScanner) -> None:
    """Raise unless each key of the `rename` option matches a column in one of `scanners`."""
    matched = {
        old
        for scanner in scanners
        for old in match_columns(list(scanner.options.rename), list(scanner.renamed_columns))
    }
    unmatched = [old for old in scanners[0].options.rename if old not in matched]
    valid_names = [name for scanner in scanners for name in scanner.names if name not in unmatched]
    validate_choice("column to rename", unmatched, valid_names)


def _read_flow_metadata(sources: list[Source], options: ReadOptions) -> list[FileMetadata]:
    """Read the metadata of `sources`, skipping empty files and a sensor's non-flow logs."""
    files, errors = [], {}
    for source in sources:
        try:
            with _translate_errors(source):
                files.append(read_metadata(source, options))
        except InputError as read_error:
            errors[source] = read_error
    flow_logs = [file for file in files if file.sensor.flow_log in file.names]
    flow_log_stems = {file.source.name.partition(".")[0] for file in flow_logs}
    for source, error in errors.items():
        stem = source.name.partition(".")[0]
        is_non_flow_log = flow_logs and ".log" in source.name and stem not in flow_log_stems
        if not (is_non_flow_log or (files and isinstance(error, EmptyFileError))):
            raise error
    return [file for file in files if not flow_logs or flow_logs[0].sensor.flow_log in file.names]


def _find_matching_rows(batch: pa.RecordBatch, expected: dict[str, str]) -> np.ndarray:
    """Return the indices of the rows that have the `expected` text in each of its columns.

    The candidates are filtered column by column, so a typical batch needs one comparison.
    """
    row_indices = np.arange(len(batch))
    for name in reversed(expected):
        column = batch[name] if len(row_indices) == len(batch) else batch[name].take(row_indices)
        if pa.types.is_string(column.type):
            mask = pc.equal(pc.utf8_trim(column, _PADDING), expected[name].strip(_PADDING))
        else:
            mask = pc.and_(column.is_null(), not expected[name])
        row_indices = row_indices[mask.fill_null(not expected[name]).to_numpy(zero_copy_only=False)]
        if not len(row_indices):
            break
    return row_indices


@contextmanager
def _translate_errors(source: Source) -> Iterator[None]:
    """Re-raise decoding and I/O errors as an `InputError` that names `source`."""
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{source.name} cannot be decoded ({error}). Set data.encoding."
        ) from error
    except _READ_ERRORS as error:
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(f"{source.name} cannot be read as a table: {reason}") from error
