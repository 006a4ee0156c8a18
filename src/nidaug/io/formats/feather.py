"""Feather, which is the Arrow IPC file format."""

from collections import Counter

import numpy as np
import pyarrow as pa

from nidaug.io.limits import validate_compression_ratio
from nidaug.io.metadata import BatchIterator, FileMetadata, ReadOptions
from nidaug.io.names import deduplicate_column_names
from nidaug.io.sources import Source

_BATCH_ROWS = 32_768


def recognises(head: bytes) -> bool:
    return head.startswith(b"ARROW1")


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    with source.open() as stream:
        fields = pa.ipc.open_file(stream).schema
    schema = pa.schema(field.with_type(_get_plain_type(field.type)) for field in fields)

    def read_batches(_: Counter[str]) -> BatchIterator:
        row_count, file_bytes = 0, source.path.stat().st_size
        with source.open() as stream:
            file = pa.ipc.open_file(stream)
            for batch in map(file.get_batch, range(file.num_record_batches)):
                value_count = (row_count + len(batch)) * batch.num_columns
                validate_compression_ratio(source.name, value_count, file_bytes)
                for start in range(0, len(batch), _BATCH_ROWS):
                    rows = batch.slice(start, _BATCH_ROWS).cast(schema)
                    yield rows, row_count + np.arange(1, len(rows) + 1)
                    row_count += len(rows)

    names = deduplicate_column_names(schema.names)
    return FileMetadata(source=source, names=names, read_batches=read_batches, location_unit="row")


def _get_plain_type(dtype: pa.DataType) -> pa.DataType:
    """Replace the string views that Polars writes, which most Arrow kernels do not support."""
    if pa.types.is_dictionary(dtype):
        return pa.dictionary(dtype.index_type, _get_plain_type(dtype.value_type))
    return pa.string() if pa.types.is_string_view(dtype) else dtype
