"""The containers of raw labelled rows, from the files up to the data module."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from nidaug.datasets.hashing import hash_features
from nidaug.datasets.labels import binarize_labels, get_binary_normal_label
from nidaug.io.spill import LazyFrame

_ROWS_PER_CHUNK = 131_072


@dataclass(frozen=True)
class Flows:
    """Labelled rows of a table.

    Attributes:
        table: The features, indexed by row position in the source table. Those of a large file
            stay on disk until `features` is read.
        labels: Each row's class.
        types: Each row's attack type: its label before mapping to classes.
        times: The timestamps of all rows of the source table, for a time-ordered split.
        excluded_columns: The reason why each remaining source column is not a feature.
        ports: The numeric features that the file format declares to be nominal.
        suggested: The source table positions of the rows that were suggested for labelling.
    """

    table: pd.DataFrame | LazyFrame
    labels: np.ndarray
    types: np.ndarray
    times: pd.Series | None = None
    excluded_columns: dict[str, str] = field(default_factory=dict)
    ports: list[str] = field(default_factory=list)
    suggested: pd.Index = field(default_factory=lambda: pd.Index([], dtype=int))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def features(self) -> pd.DataFrame:
        return self.table.to_frame() if isinstance(self.table, LazyFrame) else self.table

    @property
    def empty_features(self) -> pd.DataFrame:
        """A DataFrame with the features' names and dtypes, and no rows."""
        return self.take(np.arange(0)).features

    @cached_property
    def hashes(self) -> np.ndarray:
        """Each row's hash, which is equal for equivalent rows of any table with these columns."""
        return hash_features(column for _, column in self.table.items())

    @property
    def counts(self) -> dict[Any, int]:
        """The row count of each class, sorted by class."""
        return dict(sorted(pd.Series(self.labels).value_counts().items()))

    @property
    def is_suggested(self) -> np.ndarray:
        return self.table.index.isin(self.suggested)

    def concat(self, other: Flows) -> Flows:
        """Return these rows followed by those of `other`, which has the same columns."""
        if not len(other):
            return self
        if isinstance(self.table, LazyFrame) and self.table.columns is other.table.columns:
            table = replace(self.table, index=self.table.index.append(other.table.index))
        else:
            table = pd.concat([self.features, other.features])
        return replace(
            self,
            table=table,
            labels=np.append(self.labels, other.labels),
            types=np.append(self.types, other.types),
            suggested=self.suggested.union(other.suggested),
        )

    def to_binary(self, normal: list[str]) -> Flows:
        """Return these rows with two classes: those in `normal` as one, and `Attack`."""
        return replace(self, labels=binarize_labels(self.labels, normal))

    def take(self, selector: np.ndarray) -> Flows:
        """Return the rows of `selector`, which is a boolean mask or an array of indices."""
        indices = np.flatnonzero(selector) if selector.dtype == bool else selector
        if len(indices) == len(self) and np.array_equal(indices, np.arange(len(self))):
            return self
        if isinstance(self.table, LazyFrame):
            table = self.table.take(indices)
        else:  # column by column, because pandas would first consolidate them into one block
            columns = {name: column.array[indices] for name, column in self.table.items()}
            table = pd.DataFrame(columns, self.table.index[indices], copy=False)
        labels = self.labels[indices]
        types = labels if self.types is self.labels else self.types[indices]
        return replace(self, table=table, labels=labels, types=types)

    def partition(self, mask: np.ndarray) -> tuple[Flows, Flows]:
        """Return the rows where `mask` is false, and those where it is true."""
        return self.take(~mask), self.take(mask)

    def iter_chunks(self) -> Iterator[Flows]:
        """Yield the rows in consecutive chunks of bounded size."""
        for start in range(0, len(self), _ROWS_PER_CHUNK):
            yield self.take(np.arange(start, min(start + _ROWS_PER_CHUNK, len(self))))


@dataclass
class Dataset:
    """Training and test rows. `load_dataset` reads them, and `prepare_dataset` sets the rest.

    Attributes:
        title: The name in reports, which says if the data is not the full official set.
        notes: What was inferred or removed, for the run's log.
        checksums: The SHA-256 of each source file.
        is_official: The row count and the split match the published dataset's.
        is_binary: The detector learns two classes, normal and attack.
        normal: The classes of normal traffic.
        rare: The classes that get synthetic rows.
        majority: The attack classes that M2M-VAEGAN pre-trains on.
        held_out: The classes and types that `data.hold_out` removed from `train`.
        train_overlap_mask: Marks the rows of a test file that also occur in `train`.
        spare: The rows that `data.cap` removed from `train`.
    """

    title: str
    train: Flows
    test: Flows
    notes: list[str] = field(default_factory=list)
    checksums: dict[str, str] = field(default_factory=dict)
    is_official: bool = False
    is_binary: bool = False
    normal: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)
    majority: list[str] | None = None
    held_out: list[str] = field(default_factory=list)
    train_overlap_mask: np.ndarray | None = None
    surplus: Flows | None = None

    @property
    def detector_normal(self) -> list[str]:
        """The normal classes among the labels of `to_detector_classes`."""
        return [get_binary_normal_label(self.normal)] if self.is_binary else self.normal

    def to_detector_classes(self, flows: Flows) -> Flows:
        """Return `flows` with the labels that the detector learns: binary ones if `is_binary`."""
        return flows.to_binary(self.normal) if self.is_binary else flows
