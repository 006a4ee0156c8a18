"""Zeek's native log format: `#` header lines, then tab-separated fields without quoting."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError
from nidaug.io.formats import text
from nidaug.io.metadata import TRUNCATED_LINES, BatchIterator, FileMetadata, ReadOptions
from nidaug.io.names import deduplicate_column_names
from nidaug.io.sources import Source

_TEXT_TYPES = ("string", "enum", "bool", "addr", "subnet", "set", "vector", "table")
_DEFAULT_MARKERS = {"unset_field": "-", "empty_field": "(empty)"}
_IOT_23_DELIMITER = b"   "  # precedes the label columns that IoT-23 appends


def recognises(head: bytes) -> bool:
    return head.startswith((b"#separator", b"#fields"))


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    encoding = text.detect_encoding(source, options)
    lines = [line.rstrip("\n") for line in text.read_first_lines(source, encoding)]
    match = re.match(r"#separator (\S+)", lines[0])
    delimiter = match[1].encode().decode("unicode_escape") if match else "\t"
    header_lines = [line for line in lines if line.startswith("#")]
    entries = (re.split(f"{re.escape(delimiter)}|   ", line[1:]) for line in reversed(header_lines))
    header = {key: values for key, *values in entries}
    if "fields" not in header:
        raise InputError(f"{source.name} is a Zeek log with no #fields line.")
    fields_line = next(line for line in header_lines if line.startswith("#fields")).encode()
    names, zeek_types = deduplicate_column_names(header["fields"]), header.get("types", ())
    # Custom markers are replaced by the defaults, so that all files and outputs have the same ones.
    custom_markers = {
        marker: default
        for key, default in _DEFAULT_MARKERS.items()
        for marker in header.get(key, ())
        if marker != default
    }

    def preprocess_blocks(removed: Counter[str]) -> Iterator[bytes]:
        for block in source.iter_line_blocks(encoding):
            repeats = re.findall(rb"(?m)^#fields[^\r\n]*", block) if b"#fields" in block else []
            if set(repeats) - {fields_line}:
                raise InputError(
                    f"{source.name} concatenates logs with different #fields. Split the file."
                )
            end = block.rfind(b"\n") + 1
            if block[end:].strip() and is_truncated(
                block[end:], block[:end].splitlines(), delimiter.encode()
            ):
                removed[TRUNCATED_LINES] += 1
                block = block[:end]
            if _IOT_23_DELIMITER in fields_line:
                block = block.replace(_IOT_23_DELIMITER, delimiter.encode())
            yield block

    def read_batches(removed: Counter[str]) -> BatchIterator:
        stream = text.BlockStream(source.name, preprocess_blocks(removed))
        for batch, line_numbers in text.read_csv_batches(stream, names, removed, delimiter, "#.*"):
            for marker, default in custom_markers.items():
                values = [pc.if_else(pc.equal(raw, marker), default, raw) for raw in batch.columns]
                batch = pa.record_batch(values, names)
            yield batch, line_numbers

    columns = zip(names, zeek_types, strict=False)
    metadata = FileMetadata(
        source=source,
        names=names,
        read_batches=read_batches,
        delimiter=delimiter,
        zeek_types=zeek_types,
        text_columns=[name for name, zeek_type in columns if zeek_type.startswith(_TEXT_TYPES)],
    )
    metadata.sensor = replace(metadata.sensor, missing=list(_DEFAULT_MARKERS.values()))
    return metadata


def is_truncated(last_line: bytes, previous_lines: list[bytes], delimiter: bytes) -> bool:
    """Return whether the unterminated `last_line` may be incomplete.

    It is complete if a previous line has its field count and last field, unless that field is a
    number, of which any prefix is a number too.
    """
    delimiter_count, suffix = last_line.count(delimiter), last_line[last_line.rfind(delimiter) :]
    is_complete = not suffix.removeprefix(delimiter).replace(b".", b"").isdigit() and any(
        line.count(delimiter) == delimiter_count and line.rstrip(b"\r").endswith(suffix)
        for line in previous_lines
    )
    return not (is_complete or last_line.startswith(b"#"))
