"""Batches as slices of tensors that stay on the device. A DataLoader would collate row by row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import torch
from torch import Tensor

Batch = tuple[Tensor, Tensor]
IndexSampler = Callable[[int], Tensor]
# On a GPU, one gather per batch would add two kernels to a step of about a hundred.
_BATCHES_PER_GATHER = 32


@dataclass
class Batches:
    """An iterable of `(rows, labels)` batches, for any of Lightning's loops.

    Attributes:
        rows: Encoded rows, shaped [rows, width].
        labels: Class indices, shaped [rows].
        batch_size: The rows in every batch but a short last one.
        epoch_rows: The rows in an epoch.
        sample_indices: Returns an epoch's row indices, given `epoch_rows`.
    """

    rows: Tensor
    labels: Tensor
    batch_size: int
    epoch_rows: int
    sample_indices: IndexSampler

    @property
    def batch_shape(self) -> torch.Size:
        """The shape of the rows of a full batch."""
        return torch.Size((self.batch_size, self.rows.shape[1]))

    def __len__(self) -> int:
        return ceil(self.epoch_rows / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        epoch_indices = self.sample_indices(self.epoch_rows).to(self.rows.device)
        for indices in epoch_indices.split(self.batch_size * _BATCHES_PER_GATHER):
            rows, labels = self.rows.index_select(0, indices), self.labels[indices]
            yield from zip(rows.split(self.batch_size), labels.split(self.batch_size), strict=True)


def create_weighted_sampler(weights: np.ndarray) -> IndexSampler:
    """Return a sampler of indices with replacement, in proportion to `weights`."""
    return partial(_sample_inverse_cdf, torch.from_numpy(np.cumsum(weights) / np.sum(weights))[:-1])


def _sample_inverse_cdf(cdf: Tensor, size: int) -> Tensor:
    return torch.searchsorted(cdf, torch.rand(size, dtype=torch.float64))
