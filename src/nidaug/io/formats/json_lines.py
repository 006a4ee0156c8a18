"""JSON Lines, parsed by DuckDB. Nested keys are flattened to columns such as `flow.age`."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError
from nidaug.io.formats import text
from nidaug.io.limits import validate_column_count
from nidaug.io.metadata import (
    COMMENT_LINES,
    EMPTY_ROWS,
    NON_FLOW_RECORDS,
    TRUNCATED_LINES,
    BatchIterator,
    EmptyFileError,
    FileMetadata,
    ReadOptions,
)
from nidaug.io.names import deduplicate_column_names
from nidaug.io.sensors import detect_sensor
from nidaug.io.sources import Source

_BLOCK_BYTES = 4 << 20
_BLOCKS_PER_QUERY = 4
_MAX_PREAMBLE_LINES = 20
_COMMENT_PREFIXES = ("#", "//")


def recognises(head: bytes) -> bool:
    """Return whether `head` starts with an object, or has one as a line after a short preamble."""
    return re.match(rb'\[?\s*\{\s*"', head) is not None or any(
        re.fullmatch(rb'\s*\{\s*"[^"]+"\s*:.*\}\s*', line)
        for line in head.splitlines()[:_MAX_PREAMBLE_LINES]
    )


def is_truncated(last_line: bytes) -> bool:
    """Return whether the unterminated `last_line` is incomplete, as in a log still open."""
    try:
        json.loads(last_line)
    except ValueError:
        return True
    return False


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    """Read the metadata in a full pass, since a key may first appear on the last line."""
    encoding = text.detect_encoding(source, options)
    lines = enumerate(map(str.strip, text.iter_lines(source, encoding)), 1)
    records = (pair for pair in lines if pair[1] and not pair[1].startswith(_COMMENT_PREFIXES))
    line_number, first_line = next(records, (1, ""))
    try:
        sensor = detect_sensor(dict(json.loads(first_line)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{source.name} is JSON, but line {line_number} is not a complete object: "
            f"{first_line[:60]!r}. Write one object per line, as `jq -c` does."
        ) from error
    terms = [f"(line ->> '{key}') = '{value}'" for key, value in sensor.flows.items()]
    condition = " AND ".join(["true", *terms])
    structure: dict[str, Any] = {}
    query = f"""
        SELECT json_structure(line) AS keys, min(line_number) AS first
        FROM lines WHERE {condition} GROUP BY keys ORDER BY first
    """
    for result, _ in _query_lines(source, encoding, query, Counter()):
        for keys, line_number in zip(*result.to_pydict().values(), strict=True):
            if not isinstance(record := json.loads(keys), dict):
                raise InputError(f"{source.name}, line {line_number} is not a JSON object.")
            _merge_structure(structure, record)
        validate_column_count(source.name, len(list(_iter_leaf_paths(structure))))
    if not (paths := list(_iter_leaf_paths(structure))):
        raise EmptyFileError(f"{source.name} has no flow records.")
    names = deduplicate_column_names(".".join(path) for path in paths)

    def read_batches(removed: Counter[str]) -> BatchIterator:
        schema = json.dumps(structure).replace(': "NULL"', ': "VARCHAR"').replace("'", "''")
        query = f"""
            SELECT line_number, json_transform(line, '{schema}') AS record
            FROM lines WHERE {condition}
        """
        for result, line_count in _query_lines(source, encoding, query, removed):
            removed[NON_FLOW_RECORDS] += line_count - len(result)
            while any(map(pa.types.is_struct, result.schema.types)):
                result = result.flatten()
            for batch in result.combine_chunks().to_batches():
                yield batch.drop_columns("line_number"), batch["line_number"].to_numpy()

    return FileMetadata(source=source, names=names, read_batches=read_batches, is_sparse=True)


def _query_lines(
    source: Source, encoding: str, query: str, removed: Counter[str]
) -> Iterator[tuple[pa.Table, int]]:
    """Run `query` on each group of blocks as the table `lines`. Yield its result and line count."""
    batches = _iter_line_batches(source, encoding, removed)
    with duckdb.connect(config={"temp_directory": ""}) as connection:
        while group := list(islice(batches, _BLOCKS_PER_QUERY)):
            connection.register("lines", lines := pa.Table.from_batches(group))
            try:
                yield connection.sql(query).to_arrow_table(), len(lines)
            except duckdb.InvalidInputException as error:
                (line_number,) = connection.execute(
                    "SELECT min(line_number) FROM lines WHERE NOT json_valid(line)"
                ).fetchall()[0]
                raise InputError(
                    f"{source.name}, line {line_number} is not valid JSON. Fix or remove it."
                ) from error


def _iter_line_batches(
    source: Source, encoding: str, removed: Counter[str]
) -> Iterator[pa.RecordBatch]:
    line_count = 0
    for block in source.iter_line_blocks(encoding, _BLOCK_BYTES):
        block = block if b"\n" in block else block.replace(b"\r", b"\n")
        line_ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
        if unterminated_line := block[line_ends[-1] if len(line_ends) else 0 :].strip():
            if is_truncated(unterminated_line):
                removed[TRUNCATED_LINES] += 1
            else:
                line_ends = np.append(line_ends, len(block))
        offsets = pa.py_buffer(np.append(0, line_ends).astype(np.int32))
        lines = pa.StringArray.from_buffers(len(line_ends), offsets, pa.py_buffer(block))
        line_numbers = line_count + np.arange(1, len(lines) + 1)
        line_count += len(lines)
        batch = pa.record_batch({"line_number": line_numbers, "line": lines})
        is_blank = pc.ascii_is_space(lines)
        removed[EMPTY_ROWS] += is_blank.true_count
        is_comment = pc.or_(*(pc.starts_with(lines, prefix) for prefix in _COMMENT_PREFIXES))
        removed[COMMENT_LINES] += is_comment.true_count
        is_skipped = pc.or_(is_blank, is_comment)
        yield batch.filter(pc.invert(is_skipped)) if is_skipped.true_count else batch


def _merge_structure(structure: dict[str, Any], record: Mapping[str, Any]) -> None:
    """Merge `record` into `structure`. A key that ever has a scalar or list value is VARCHAR."""
    for key, value in record.items():
        current = structure.get(key, "NULL")
        if value and isinstance(value, dict) and current != "VARCHAR":
            structure[key] = {} if current == "NULL" else current
            _merge_structure(structure[key], value)
        else:
            structure[key] = current if value in ("NULL", {}) else "VARCHAR"


def _iter_leaf_paths(structure: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for key, value in structure.items():
        subpaths = _iter_leaf_paths(value) if isinstance(value, dict) else [()]
        yield from ((key, *subpath) for subpath in subpaths)
