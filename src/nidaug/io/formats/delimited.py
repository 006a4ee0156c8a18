"""CSV, TSV and other delimited text."""

import csv
import re
from collections import Counter
from contextlib import suppress
from typing import Any
from uuid import uuid4

import duckdb
import fsspec
import numpy as np

from nidaug.errors import InputError
from nidaug.io.formats import text
from nidaug.io.limits import validate_column_count
from nidaug.io.metadata import (
    TITLE_LINES,
    BatchIterator,
    EmptyFileError,
    FileMetadata,
    ReadOptions,
    describe_unterminated_line,
)
from nidaug.io.names import deduplicate_column_names
from nidaug.io.numbers import parse_number
from nidaug.io.sensors import detect_sensor
from nidaug.io.sources import Source

_DELIMITERS = ",;\t|"
_MIN_SPACE_DELIMITERS = 2
_SAMPLE_LINES = 24
_MAX_TRACKED_VALUES = 1000


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    encoding = text.detect_encoding(source, options)
    lines = text.read_first_lines(source, encoding)
    if not "".join(lines).strip():
        raise EmptyFileError(f"{source.name} is empty.")
    validate_column_count(source.name, _estimate_max_fields(lines))
    delimiter, column_count = _sniff_dialect(lines, options.delimiter)
    if column_count == 1 and not options.delimiter:  # last, because values contain spaces too
        space_count = min(line.count(" ") for line in [*filter(str.strip, lines)][-2:])
        if space_count >= _MIN_SPACE_DELIMITERS:
            delimiter, column_count = _sniff_dialect(lines, " ")
    quoting: Any = csv.QUOTE_NONE if options.quote == "none" else csv.QUOTE_MINIMAL
    quote = False if options.quote == "none" else options.quote or '"'
    rows = [next(csv.reader([line], delimiter=delimiter, quoting=quoting), []) for line in lines]
    # A title line has few non-blank fields, even if a spreadsheet padded it to the table's width.
    field_counts = [sum(bool(field.strip()) for field in row) for row in rows]
    min_fields = min(3 if options.columns else column_count // 2 + 1, max(field_counts))
    start = next(index for index, count in enumerate(field_counts) if count >= min_fields)
    is_padded = delimiter == " " and lines[start].rstrip("\n").endswith(" ")
    if is_padded:  # trailing spaces do not delimit further fields
        rows[start] = lines[start].split()
        column_count = len(rows[start])
    has_header = _is_header(rows[start], has_explicit_names=bool(options.columns))
    names = deduplicate_column_names(rows[start] if has_header else options.columns or ())
    if not names:
        raise InputError(f"{source.name} has no header line. Name its columns with data.columns.")
    if not has_header and len(names) != column_count:
        raise InputError(
            f"data.columns must name the {column_count} columns of {source.name}, got {len(names)}."
        )
    sensor = detect_sensor(names)
    names[0] = names[0].removeprefix(sensor.name_prefix).strip()
    notes: list[str] = []

    def read_batches(removed: Counter[str]) -> BatchIterator:
        removed[TITLE_LINES] += sum(count > 0 for count in field_counts[:start])
        blocks = source.iter_line_blocks(encoding)
        if is_padded:
            blocks = (re.sub(rb"(?m)(?<! ) +(?=\r?$)", b"", block) for block in blocks)
        stream = text.BlockStream(source.name, blocks)
        last_column_counts: Counter[str] = Counter()
        for batch, line_numbers in text.read_csv_batches(
            stream, names, removed, delimiter, sensor.filler, quote, start + has_header
        ):
            yield batch, line_numbers
            if len(batch):
                location = f"{source.name}, line {line_numbers[-1]}"
                last_value = batch.columns[-1][-1].as_py()
                if len(last_column_counts) < _MAX_TRACKED_VALUES:
                    pairs = batch.columns[-1].value_counts().to_pylist()
                    last_column_counts.update({pair["values"]: pair["counts"] for pair in pairs})
        last_line = stream.unterminated_line.strip().decode(errors="replace")
        if last_line and last_column_counts and not re.fullmatch(sensor.filler or "", last_line):
            if len(last_column_counts) < _MAX_TRACKED_VALUES:
                _validate_last_value(location, last_value, last_column_counts)
            notes[:] = [describe_unterminated_line(location)]

    return FileMetadata(
        source=source,
        names=names,
        read_batches=read_batches,
        header=rows[start] if has_header else (),
        delimiter=delimiter,
        decimal=options.decimal,
        header_line_count=start + has_header,
        is_delimited=True,
        notes=notes,
    )


def _estimate_max_fields(lines: list[str]) -> int:
    return 1 + max((line.count(char) for line in lines for char in _DELIMITERS), default=0)


def _sniff_dialect(lines: list[str], delimiter: str | None) -> tuple[str, int]:
    """Return the delimiter and column count that DuckDB detects in the non-empty `lines`.

    Its strict mode skips titles and its lenient mode invalid rows. The wider result is used.
    """
    lines = [line for line in lines if any(map(str.isalnum, line))][:_SAMPLE_LINES]
    max_fields = _estimate_max_fields(lines[-1:])
    filesystem, url, dialects = fsspec.filesystem("memory"), f"memory://{uuid4()}", [(",", 1)]
    query = "SELECT Delimiter, len(Columns) FROM sniff_csv(?, all_varchar = true, ignore_errors = ?"
    query += ", delim = ?)" if delimiter else ")"
    with duckdb.connect() as connection:
        connection.register_filesystem(filesystem)
        for sample, is_lenient in ((lines, False), (lines[len(lines) // 2 :], True)):
            filesystem.pipe(url, "".join(sample).encode())
            with suppress(duckdb.InvalidInputException):
                parameters = [url, is_lenient, *filter(None, [delimiter])]
                dialects += connection.execute(query, parameters).fetchall()
            filesystem.rm(url)
            if dialects[-1][1] >= max_fields:
                break
    detected_delimiter, column_count = max(dialects, key=lambda dialect: dialect[1])
    return delimiter or detected_delimiter, column_count


def _is_header(row: list[str], *, has_explicit_names: bool) -> bool:
    """Return whether `row` is a header: mostly non-numeric, or pandas' default names 0, 1, 2."""
    values = [parse_number(field, ".") for field in row]
    numbers = [value for value in values if value is not None and not np.isnan(value)]
    if len(numbers) > 1 and numbers == list(range(len(numbers))):
        return True
    return not numbers if has_explicit_names else 3 * len(numbers) < len(row)


def _validate_last_value(location: str, last_value: str, value_counts: Counter[str]) -> None:
    """Raise if an unterminated last line ends in a unique prefix of a frequent text value."""
    is_number = last_value.strip() and parse_number(last_value, ".") is not None
    completions = [
        (count, value)
        for value, count in value_counts.items()
        if value.startswith(last_value) and count > 2
    ]
    if value_counts[last_value] == 1 and completions and not is_number:
        raise InputError(
            f"{location} appears truncated: it ends in {last_value!r}, and other lines end in "
            f"{max(completions)[1]!r}. Remove it or, if it is complete, add a final line break."
        )
