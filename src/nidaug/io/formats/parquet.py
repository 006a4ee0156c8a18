"""Apache Parquet."""

from collections import Counter

import numpy as np
import pyarrow.parquet

from nidaug.io.limits import validate_compression_ratio
from nidaug.io.metadata import BatchIterator, FileMetadata, ReadOptions
from nidaug.io.names import deduplicate_column_names
from nidaug.io.sources import Source

_BATCH_ROWS = 32_768


def recognises(head: bytes) -> bool:
    return head.startswith(b"PAR1")


def layout(source: Source, options: ReadOptions) -> FileMetadata:
    def read_batches(_: Counter[str]) -> BatchIterator:
        row_count = 0
        with source.open() as stream:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS):
                yield batch, row_count + np.arange(1, len(batch) + 1)
                row_count += len(batch)

    with source.open() as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        value_count = file.metadata.num_rows * file.metadata.num_columns
        validate_compression_ratio(source.name, value_count, source.path.stat().st_size)
        names = deduplicate_column_names(file.schema_arrow.names)
    return FileMetadata(source=source, names=names, read_batches=read_batches, location_unit="row")
