"""Weka's ARFF format, parsed by liac-arff."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import arff
import numpy as np
import pyarrow as pa

from nidaug.errors import InputError
from nidaug.io.formats import text
from nidaug.io.metadata import BatchIterator, FileMetadata, ReadOptions
from nidaug.io.names import deduplicate_column_names
from nidaug.io.sources import Source

_BATCH_ROWS = 16_384
_DATE_OR_INTEGER = re.compile(r"(?i)@attribute\s+('.*?'|\".*?\"|\S+)\s+(?:(date\b.*)|integer)")


def recognises(head: bytes) -> bool:
    return re.match(rb"(?i)(\s*%[^\r\n]*[\r\n])*\s*@relation", head) is not None


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    encoding = text.detect_encoding(source, options)
    with _open_arff(source, encoding) as (attributes, _):
        names = deduplicate_column_names(name for name, _ in attributes)
    arff_types = dict(zip(names, (arff_type for _, arff_type in attributes), strict=True))
    schema = pa.schema(
        (name, pa.float64() if arff_type in ("NUMERIC", "REAL") else pa.string())
        for name, arff_type in arff_types.items()
    )

    def read_batches(_: Counter[str]) -> BatchIterator:
        with _open_arff(source, encoding) as (_attributes, rows):
            while batch_rows := list(islice(rows, _BATCH_ROWS)):
                line_numbers, *columns = zip(*batch_rows, strict=True)
                yield pa.record_batch(columns, schema=schema), np.array(line_numbers)

    nominal = [name for name, arff_type in arff_types.items() if not isinstance(arff_type, str)]
    return FileMetadata(source=source, names=names, read_batches=read_batches, text_columns=nominal)


@contextmanager
def _open_arff(source: Source, encoding: str) -> Iterator[tuple[list[Any], Iterator[list[Any]]]]:
    """Yield the attributes and an iterator of rows, each prefixed with its line number."""
    line_number = 0

    def preprocess_lines() -> Iterator[str]:
        nonlocal line_number
        for line in text.iter_lines(source, encoding):
            line_number += 1
            # liac-arff does not support DATE, and truncates fractional values of an INTEGER.
            if match := _DATE_OR_INTEGER.fullmatch(line.strip()):
                line = f"@attribute {match[1]} {'STRING' if match[2] else 'REAL'}"
            yield line.strip().replace("\t", " ") if line.startswith("@") else line.strip()

    try:
        table = arff.load(preprocess_lines(), return_type=arff.DENSE_GEN)
        yield table["attributes"], ([line_number, *row] for row in table["data"])
    except arff.ArffException as error:
        error.line = line_number
        raise InputError(f"{source.name} is not valid ARFF. {error}") from error
