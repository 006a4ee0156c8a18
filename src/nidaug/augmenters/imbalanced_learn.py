"""The adapter for imbalanced-learn's samplers, and the baselines that are built on it."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from imblearn import combine, over_sampling
from imblearn.over_sampling import SMOTEN, SMOTENC
from imblearn.over_sampling.base import BaseOverSampler
from imblearn.under_sampling import EditedNearestNeighbours

from nidaug.augmenters.base import Augmenter, FallbackWarning, InsufficientSamplesError, Resampled
from nidaug.datasets.hashing import hash_rows
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.estimator import clone_with_seed
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError
from nidaug.storage import stored
from nidaug.training.runtime import Runtime


class _OrdinalEncoder:
    """Encodes rows for SMOTE-NC: min-max scaled numbers, and ordinal codes for `categories`.

    Nominal columns and those with non-finite values are coded, as they cannot be interpolated.
    """

    def __init__(self, feature_matrix: np.ndarray, schema: Schema) -> None:
        self.low, high = np.array([(column.low, column.high) for column in schema.columns]).T
        self.scale = np.where(high > self.low, high - self.low, 1)
        indices = np.flatnonzero(schema.nominal | ~np.isfinite(feature_matrix).all(axis=0))
        self.categories = {index: np.unique(feature_matrix[:, index]) for index in indices.tolist()}

    def encode(self, feature_matrix: np.ndarray) -> np.ndarray:
        encoded = (feature_matrix - self.low) / self.scale
        for index, values in self.categories.items():
            encoded[:, index] = values.searchsorted(feature_matrix[:, index])
        return encoded

    def decode(self, encoded: np.ndarray, _: np.random.Generator) -> np.ndarray:
        feature_matrix = encoded.astype(float) * self.scale + self.low
        for index, values in self.categories.items():
            feature_matrix[:, index] = values[encoded[:, index].astype(int)]
        return feature_matrix


@stored("imblearn_adapter", cells="feature_matrix_", labels="labels_")
@dataclass(kw_only=True, eq=False, repr=False)
class ImblearnAdapter(Augmenter):
    """Stores the training rows, on which a subclass runs an imbalanced-learn sampler."""

    uses_torch = False

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        self.feature_matrix_ = rows.cells
        self.labels_ = rows.labels


@stored("imblearn")
@dataclass(kw_only=True, eq=False, repr=False)
class ImblearnSampler(ImblearnAdapter):
    """Runs any imbalanced-learn sampler on min-max scaled rows, and inverts the scaling.

    Nominal columns are one-hot encoded, or ordinal encoded for SMOTE-NC and SMOTE-N.

    Args:
        sampler: The sampler. An oversampler whose own `sampling_strategy` is `"auto"` uses this
            augmenter's `sampling_strategy`.
    """

    sampler: Any

    @property
    def drops_rows(self) -> bool:
        return not isinstance(self.sampler, BaseOverSampler)

    @property
    def sampling_strategy_(self) -> dict[Any, int]:
        return super().sampling_strategy_ if self._inherits_strategy else {}

    @property
    def _inherits_strategy(self) -> bool:
        oversamplers = BaseOverSampler, combine.SMOTEENN, combine.SMOTETomek
        return isinstance(self.sampler, oversamplers) and self.sampler.sampling_strategy == "auto"

    @property
    def _sampler_name(self) -> str:
        return type(self.sampler).__name__

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        if not hasattr(self.sampler, "fit_resample"):
            raise InputError(f"sampler must have a fit_resample method, got {self._sampler_name}.")
        if isinstance(self.sampler, SMOTENC) and self.sampler.categorical_features != "auto":
            raise InputError(
                "SMOTENC's categorical_features must be 'auto', got "
                f"{self.sampler.categorical_features!r}. List nominal columns in the augmenter's "
                "categorical_features instead."
            )
        super()._fit(rows, runtime)

    def _resample_matrix(self, strict_classes: Collection[Any]) -> Resampled:
        row_counts = self.sampling_strategy_
        kept_indices, feature_matrix, labels = self._resample_classes(row_counts, self._spawn_rng())
        for label, requested in row_counts.items():
            if (
                generated := np.count_nonzero(labels == self._get_class_index(label))
            ) < requested / 2:
                message = (
                    f"{self._sampler_name} generated {generated:,} of the {requested:,} rows "
                    f"requested for class {label!r}."
                )
                warnings.warn(message, FallbackWarning, stacklevel=2)
        return kept_indices, feature_matrix, labels

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        return self._resample_classes({self._get_label(class_index): row_count}, rng)[1]

    def _resample_classes(self, row_counts: dict[Any, int], rng: np.random.Generator) -> Resampled:
        real = self.feature_matrix_
        strategy = {label: self.counts_[label] + count for label, count in row_counts.items()}
        params: dict[str, Any] = {"sampling_strategy": strategy} if self._inherits_strategy else {}
        encoder: _OrdinalEncoder | RowEncoder
        if isinstance(self.sampler, SMOTENC | SMOTEN):
            encoder = _OrdinalEncoder(real, self.schema_)
            if isinstance(self.sampler, SMOTENC):
                params["categorical_features"] = list(encoder.categories)
        else:
            encoder = RowEncoder.fit(real, self.schema_, "minmax")
        inputs, y = encoder.encode(real), self.classes_[self.labels_]
        try:
            outputs, y = _run_sampler(self.sampler, inputs, y, rng, **params)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{self._sampler_name}: {error}") from error
        outputs, labels = np.asarray(outputs, inputs.dtype), pd.Index(self.classes_).get_indexer(y)
        sources, is_real = _match_rows(np.c_[inputs, self.labels_], np.c_[outputs, labels])
        synthetic = self.schema_.clip_and_round(encoder.decode(outputs[~is_real], rng))
        copy_sources = sources[~is_real]
        synthetic[copy_sources >= 0] = real[copy_sources[copy_sources >= 0]]  # no rounding error
        return np.sort(sources[is_real]), synthetic, labels[~is_real]


@stored("random_oversampling")
@dataclass(kw_only=True, eq=False, repr=False)
class RandomOversampling(ImblearnAdapter):
    """Samples real rows with replacement."""

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        indices = np.flatnonzero(self.labels_ == class_index)[:, None]
        sampled = _oversample_class(over_sampling.RandomOverSampler(), indices, row_count, rng)
        return self.feature_matrix_[sampled[:, 0]]


@stored("smote", encoder="encoder_")
@dataclass(kw_only=True, eq=False, repr=False)
class SMOTE(ImblearnAdapter):
    """Runs SMOTE on each class, or SMOTE-NC or SMOTE-N if some or all columns are nominal.

    Args:
        k_neighbors: The number of nearest neighbors, reduced for a class with too few rows.
    """

    k_neighbors: int = 5

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        super()._fit(rows, runtime)
        self.encoder_ = RowEncoder.fit(rows.cells, rows.schema, "minmax")

    def _get_neighbor_count(self, class_index: int) -> int:
        if (class_size := self.counts_[label := self._get_label(class_index)]) < 2:
            raise InsufficientSamplesError(
                f"{type(self).__name__} requires at least 2 rows of class {label!r}, "
                f"got {class_size}."
            )
        return min(self.k_neighbors, class_size - 1)

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        k_neighbors = self._get_neighbor_count(class_index)
        real = self.feature_matrix_[self.labels_ == class_index]
        encoder = _OrdinalEncoder(real, self.schema_)
        if len(encoder.categories) == len(self.schema_.columns):
            sampler = SMOTEN(k_neighbors=k_neighbors)
        elif encoder.categories:
            sampler = SMOTENC(list(encoder.categories), k_neighbors=k_neighbors)
        else:
            sampler = over_sampling.SMOTE(k_neighbors=k_neighbors)
        outputs = _oversample_class(sampler, encoder.encode(real), row_count, rng)
        return self.schema_.clip_and_round(encoder.decode(outputs, rng))


@stored("adasyn")
@dataclass(kw_only=True, eq=False, repr=False)
class ADASYN(SMOTE):
    """Interpolates mostly near other classes. The number of generated rows is approximate."""

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        sampler = over_sampling.ADASYN(n_neighbors=self._get_neighbor_count(class_index))
        inputs, is_target = self.encoder_.encode(self.feature_matrix_), self.labels_ == class_index
        try:
            outputs = _oversample_class(sampler, inputs, row_count, rng, is_target)
        except RuntimeError, ValueError:
            label = self._get_label(class_index)
            message = f"ADASYN fell back to SMOTE: {label!r} has no neighbors in other classes."
            warnings.warn(message, FallbackWarning, stacklevel=2)
            return super()._sample(class_index, row_count, rng)
        return self.schema_.clip_and_round(self.encoder_.decode(outputs, rng))


@stored("smote_enn")
@dataclass(kw_only=True, eq=False, repr=False)
class SMOTEENN(SMOTE):
    """Runs SMOTE, then removes each real or synthetic row with a neighbor of another class."""

    @property
    def drops_rows(self) -> bool:
        return True

    def _resample_matrix(self, strict_classes: Collection[Any]) -> Resampled:
        _, synthetic, labels = super()._resample_matrix(strict_classes)
        inputs = self.encoder_.encode(np.concatenate([self.feature_matrix_, synthetic]))
        undersampler = EditedNearestNeighbours(sampling_strategy="all")
        undersampler.fit_resample(inputs, np.append(self.labels_, labels))
        indices, real_count = np.sort(undersampler.sample_indices_), len(self.labels_)
        kept_synthetic = indices[indices >= real_count] - real_count
        return indices[indices < real_count], synthetic[kept_synthetic], labels[kept_synthetic]


def _run_sampler(
    sampler: Any, X: np.ndarray, y: np.ndarray, rng: np.random.Generator, **params: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Resample `X, y` with a clone of `sampler` that has `params` and a seed from `rng`."""
    return (
        clone_with_seed(sampler, int(rng.integers(2**31))).set_params(**params).fit_resample(X, y)
    )


def _oversample_class(
    sampler: Any,
    X: np.ndarray,
    row_count: int,
    rng: np.random.Generator,
    is_target: np.ndarray | None = None,
) -> np.ndarray:
    """Generate `row_count` rows of the class that `is_target` masks, by default all of `X`."""
    if is_target is None:  # imbalanced-learn requires two classes, so add a dummy row
        X, is_target = np.concatenate([X, X[:1]]), np.arange(len(X) + 1) < len(X)
    strategy = {1: int(is_target.sum()) + row_count}
    outputs, _ = _run_sampler(sampler, X, is_target.astype(int), rng, sampling_strategy=strategy)
    return outputs[len(X) :]


def _match_rows(inputs: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each output row's index in `inputs` or -1, and the mask of the real output rows.

    Samplers do not report this. If `inputs` has n equal rows, the first n such outputs are real,
    and the rest are copies.
    """
    input_hashes, output_hashes = (pd.Series(hash_rows(rows)) for rows in (inputs, outputs))
    keys = pd.MultiIndex.from_arrays([input_hashes, input_hashes.groupby(input_hashes).cumcount()])
    occurrences = output_hashes.groupby(output_hashes).cumcount()
    real_indices, first_indices = (
        keys.get_indexer(pd.MultiIndex.from_arrays([output_hashes, occurrence]))
        for occurrence in (occurrences, np.zeros(len(outputs), int))
    )
    return np.where(real_indices >= 0, real_indices, first_indices), real_indices >= 0
