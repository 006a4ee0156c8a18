"""Conversion of a scanner's raw chunks to typed DataFrames."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from math import inf

import pandas as pd

from nidaug.io import spill
from nidaug.io.aggregate_rows import AggregateRowValidator
from nidaug.io.metadata import Chunk
from nidaug.io.scanner import TableScanner
from nidaug.io.sensors import matches_any_pattern
from nidaug.io.spill import LazyFrame, SpillStore
from nidaug.io.type_inference import ColumnBuilder


class TableReader:
    """Reads typed columns. A type that no argument, sensor or format declares is inferred.

    Args:
        scanner: The input table.
        names: The columns to read.
        text: The columns to read as text.
        numeric: The columns to read as numbers.
    """

    def __init__(
        self,
        scanner: TableScanner,
        names: Sequence[str],
        *,
        text: Collection[str] = (),
        numeric: Collection[str] = (),
    ) -> None:
        patterns = [*scanner.metadata.sensor.flags, *scanner.metadata.sensor.text]
        sensor_text_columns = [name for name in names if matches_any_pattern(name, patterns)]
        is_text = dict.fromkeys([*sensor_text_columns, *scanner.metadata.text_columns], True)
        is_text |= dict.fromkeys(numeric, False) | dict.fromkeys(text, True)
        self.scanner = scanner
        self.spill_store = SpillStore(inf)
        self.builders = [
            ColumnBuilder(name, is_text.get(name), scanner.notes, self.spill_store)
            for name in names
        ]

    def read_frame(self) -> pd.DataFrame:
        """Read the entire table into memory."""
        for _ in self._ingest_chunks():
            pass
        return self._flush_frame()

    def read_lazy_frame(self) -> LazyFrame:
        """Read the entire table, spilling numeric values beyond the memory budget to disk."""
        self.spill_store.remaining_bytes = spill.MEMORY_BUDGET_BYTES
        row_count = sum(map(len, self._ingest_chunks()))
        columns = {builder.name: builder.flush_column() for builder in self.builders}
        return LazyFrame(columns, pd.RangeIndex(row_count))

    def __iter__(self) -> Iterator[tuple[Chunk, pd.DataFrame]]:
        """Yield each chunk and its DataFrame in constant memory. All types should be declared."""
        pairs = ((chunk, self._flush_frame()) for chunk in self._ingest_chunks())
        return pairs if self.scanner.is_streaming else _prefetch_items(pairs)

    def _ingest_chunks(self) -> Iterator[Chunk]:
        all_chunks = _prefetch_items(iter(self.scanner))
        for _, file_chunks in groupby(all_chunks, lambda chunk: chunk.metadata.source):
            validator = AggregateRowValidator(len(self.builders))
            for chunk in file_chunks:
                validator.add_chunk(chunk, [builder.add_chunk(chunk) for builder in self.builders])
                yield chunk
            validator.validate_file()

    def _flush_frame(self) -> pd.DataFrame:
        columns = {builder.name: builder.flush_column()(None) for builder in self.builders}
        return pd.DataFrame(columns, copy=False)


def _prefetch_items[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, computing the next one in a background thread."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item
