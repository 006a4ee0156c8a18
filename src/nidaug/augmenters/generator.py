"""The base class of generators, which return exact counts of valid, unique, novel rows."""

from contextlib import suppress
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from nidaug.augmenters.base import Augmenter, InsufficientSamplesError
from nidaug.datasets.hashing import hash_rows
from nidaug.encoding.constraints import Constraints
from nidaug.encoding.encoder import ConstantFeaturesError
from nidaug.encoding.rows import TrainingRows
from nidaug.storage import initialize_missing_fields, stored
from nidaug.training.runtime import Runtime

_MIN_BATCH_SIZE = 256
_MAX_BATCH_SIZE = 50_000
_MIN_ACCEPTANCE_RATE = 0.01


@stored(
    "generator",
    has_model="has_model_",
    real_cells="real_cells_",
    real_hashes="real_hashes_",
    drawn_hashes="generated_hashes_",
    relations="constraints_",
)
@dataclass(kw_only=True, eq=False, repr=False)
class Generator(Augmenter):
    """An augmenter that fits a model, repairs its samples, and rejects duplicate or invalid ones.

    A subclass implements `_learn` and `_draw`. `real_cells_` maps the index of each target class
    to the feature matrix of its real rows.

    Args:
        keep_relations: Enforce the equalities, orderings and category combinations that hold in
            all training rows. Ranges, decimal places and known categories are always enforced.
    """

    keep_relations: bool = True

    def _learn(self, rows: TrainingRows, runtime: Runtime) -> None:
        """Fit the model. `rows` holds all classes."""
        raise NotImplementedError

    def _draw(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample an unprocessed feature matrix of `row_count` rows of one class."""
        raise NotImplementedError

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        self.has_model_ = False
        self.real_hashes_ = self.generated_hashes_ = np.empty(0, dtype=np.uint64)
        self.real_cells_ = {
            index: rows.select_classes([index]).cells for index in self.target_indices_
        }
        self.constraints_: Constraints | None = None
        if self.target_indices_:
            self._fit_model(rows, runtime)
        if not self.has_model_:
            initialize_missing_fields(self)

    def _fit_model(self, rows: TrainingRows, runtime: Runtime) -> None:
        splits = filter(None, [rows, rows.validation])
        self.real_hashes_ = pd.unique(np.concatenate([hash_rows(split.cells) for split in splits]))
        if self.keep_relations:
            self.constraints_ = Constraints.fit(rows.cells, rows.schema)
        with suppress(ConstantFeaturesError):
            self._learn(rows, runtime)
            self.has_model_ = True

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        """Run rejection sampling, sizing each batch by the previous acceptance rate."""
        if not self.has_model_:
            raise InsufficientSamplesError(self._format_shortfall(class_index, row_count, 0))
        seen_hashes = np.append(self.real_hashes_, self.generated_hashes_)
        batches: list[np.ndarray] = []
        remaining, acceptance_rate = row_count, 1.0
        while remaining:
            batch_size = ceil(1.1 * remaining / acceptance_rate)
            batch_size = int(np.clip(batch_size, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
            batch = self._postprocess_rows(self._draw(class_index, batch_size, rng), class_index)
            hashes = pd.Index(hash_rows(batch))
            accepted = np.flatnonzero(~(hashes.duplicated() | hashes.isin(seen_hashes)))
            acceptance_rate = len(accepted) / batch_size
            is_exhausted = acceptance_rate < _MIN_ACCEPTANCE_RATE and batch_size > _MIN_BATCH_SIZE
            if is_exhausted and len(accepted) < remaining:
                generated_count = row_count - remaining + len(accepted)
                message = self._format_shortfall(class_index, row_count, generated_count)
                raise InsufficientSamplesError(message, [*batches, batch[accepted]])
            acceptance_rate = max(acceptance_rate, 1 / _MIN_BATCH_SIZE / 10)
            accepted = accepted[:remaining]
            batches.append(batch[accepted])
            seen_hashes = np.append(seen_hashes, hashes[accepted])
            remaining -= len(accepted)
        self.generated_hashes_ = seen_hashes[len(self.real_hashes_) :]
        return np.concatenate(batches)

    def _postprocess_rows(self, batch: np.ndarray, class_index: int) -> np.ndarray:
        """Clip, round and repair `batch`, and remove the rows that remain invalid."""
        batch = self.schema_.clip_and_round(batch)
        if self.constraints_ is None:
            return batch
        self.constraints_.repair_rows(batch, self.schema_, self.real_cells_[class_index])
        is_valid = self.constraints_.check_rows(batch)
        return batch if is_valid.all() else batch[is_valid]

    def _format_shortfall(self, class_index: int, requested: int, generated: int) -> str:
        name = type(self).__name__
        return (
            f"{name} generated {generated:,} of the {requested:,} rows requested for "
            f"class {self._get_label(class_index)!r}: its other samples from the class's "
            f"{len(self.real_cells_[class_index]):,} real rows are duplicates or invalid."
        )
