"""Columns that spill to a temporary file, and a frame that loads them one at a time."""

import os
import weakref
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd

MEMORY_BUDGET_BYTES = 64 << 20
# Returns a column's values at the given row indices, or all of them for None.
ColumnGetter = Callable[[np.ndarray | None], Any]


class SpillStore:
    """Keeps arrays in memory up to `memory_budget_bytes`, and the rest in a temporary file.

    The file is not memory-mapped, because every page read would count as resident memory.
    """

    def __init__(self, memory_budget_bytes: float) -> None:
        self.remaining_bytes = memory_budget_bytes
        self.file: IO[bytes] | None = None

    def store_array(self, array: np.ndarray) -> Callable[[], np.ndarray]:
        """Store `array`, and return a function that loads it."""
        self.remaining_bytes -= array.nbytes
        if self.remaining_bytes >= 0:
            return lambda: array
        if self.file is None:
            self.file = TemporaryFile(prefix="nidaug-")  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        offset, byte_count, dtype = self.file.seek(0, os.SEEK_END), array.nbytes, array.dtype
        self.file.write(np.ascontiguousarray(array).data)
        return lambda: np.frombuffer(self._read_bytes(offset, byte_count), dtype)

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        assert self.file
        self.file.seek(offset)
        return self.file.read(byte_count)


class ChunkedColumn:
    """A numeric `ColumnGetter` whose chunks are kept in `store`, each with its own dtype."""

    def __init__(self, store: SpillStore) -> None:
        self.store = store
        self.loaders: list[Callable[[], np.ndarray]] = []
        self.offsets = [0]
        self.dtype: type = np.int64

    def append(self, values: np.ndarray) -> None:
        self.loaders.append(self.store.store_array(values))
        self.offsets.append(self.offsets[-1] + len(values))
        if values.dtype.kind != "i":
            self.dtype = np.float64

    def __iter__(self) -> Iterator[np.ndarray]:
        return (load() for load in self.loaders)

    def __call__(self, rows: np.ndarray | None) -> np.ndarray:
        if rows is None:
            return np.concatenate(list(self), dtype=self.dtype)
        if not len(rows):
            return np.empty(0, self.dtype)
        first, last = np.searchsorted(self.offsets, [rows.min(), rows.max()], side="right") - 1
        values = np.concatenate([load() for load in self.loaders[first : last + 1]])
        return values[rows - self.offsets[first] if first else rows].astype(self.dtype, copy=False)


@dataclass(frozen=True)
class LazyFrame:
    """The subset of the DataFrame API that row selection needs, with columns loaded on access.

    Attributes:
        columns: The getter of each column.
        index: The indices of the selected rows in the underlying columns.
    """

    columns: Mapping[str, ColumnGetter]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: str) -> pd.Series:
        rows = None if isinstance(self.index, pd.RangeIndex) else self.index.to_numpy()
        return pd.Series(self.columns[name](rows), self.index, name=name, copy=False)

    def items(self) -> Iterator[tuple[str, pd.Series]]:
        return ((name, self[name]) for name in self.columns)

    def select_columns(self, names: Mapping[str, str]) -> LazyFrame:
        """Select and rename columns. `names` maps each new name to the current one."""
        return replace(self, columns={new: self.columns[old] for new, old in names.items()})

    def take(self, rows: np.ndarray) -> LazyFrame:
        """Select `rows`, a boolean mask or positional indices."""
        return replace(self, index=pd.Index(self.index.to_numpy()[rows]))

    def to_frame(self) -> pd.DataFrame:
        """Load all columns into a DataFrame."""
        columns = {name: column.array for name, column in self.items()}
        return pd.DataFrame(columns, self.index, copy=False)
