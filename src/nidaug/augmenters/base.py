"""The base class of all augmenters, which implements imbalanced-learn's sampler interface."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn.utils import check_sampling_strategy, check_target_type
from imblearn.utils._tags import InputTags, SamplerTags, Tags
from scipy.sparse import issparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted

from nidaug.datasets.class_roles import (
    compute_default_new_rows,
    find_normal_classes,
    find_rare_classes,
)
from nidaug.datasets.flows import Flows
from nidaug.encoding.estimator import TableEstimator
from nidaug.encoding.frames import append_pandas_rows, convert_from_pandas, get_frame_backend
from nidaug.encoding.rows import TrainingRows, derive_seed
from nidaug.errors import InputError, validate_choice
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

# The indices of the real rows to keep, the synthetic feature matrix, and its class indices.
Resampled = tuple[np.ndarray, np.ndarray, np.ndarray]


class InsufficientSamplesError(InputError):
    """An augmenter generated too few rows of a class. `batches` holds those that it did."""

    def __init__(self, message: str, batches: Sequence[np.ndarray] = ()) -> None:
        super().__init__(message)
        self.batches = batches


class FallbackWarning(UserWarning):
    """A class got fewer rows than requested, or got them from a fallback method."""


@stored(
    "augmenter",
    schema="schema_",
    classes="classes_",
    counts="counts_",
    normal_classes="normal_classes_",
    targets="target_indices_",
    takes_arrays="returns_arrays_",
    frame_backend="frame_backend_",
    seed="seed_",
    n_draws="rng_counter_",
    complexity="complexity_",
)
@dataclass(kw_only=True, eq=False, repr=False)
class Augmenter(OneToOneFeatureMixin, TableEstimator):
    """Oversamples minority classes, returning rows in the columns and units of the input.

    Args:
        sampling_strategy: `"rare"` oversamples each attack class with under a tenth of the largest
            class's rows to that tenth. Any other value has its imbalanced-learn meaning: a dict
            gives each class's final row count.
        normal: The normal class, or a list of them. By default they are detected by name.
        categorical_features: The nominal numeric columns, other than ports and protocols.
        random_state: The seed. Equal seeds give equal results.
    """

    sampling_strategy: Any = "rare"
    normal: Any = None
    categorical_features: Sequence[Any] = ()
    random_state: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        validation: tuple[Any, Any] | None = None,
        runtime: Runtime | None = None,
    ) -> Self:
        """Fit the augmenter on a table.

        Args:
            X: The features, as a pandas or Polars DataFrame, an array or a sparse matrix.
            y: The class labels, or their one-hot encoding.
            groups: Each row's attack type.
            validation: Real rows `(X, y)` on which a network's validation losses are computed.
            runtime: The device, schedule and loggers for training.
        """
        rows = TrainingRows.from_table(X, _decode_one_hot(y), groups, validation=validation)
        self.fit_rows(rows, runtime)
        self.frame_backend_ = get_frame_backend(X)
        self.returns_arrays_ = not (isinstance(X, pd.DataFrame) or self.frame_backend_)
        return self

    def fit_rows(self, rows: TrainingRows, runtime: Runtime | None = None) -> Self:
        """Fit on validated `rows`, applying `categorical_features` to a copy of their schema."""
        rows = rows.mark_nominal(self.categorical_features)
        self.schema_ = rows.schema
        self.classes_ = rows.classes
        self.counts_ = rows.counts
        self.returns_arrays_ = False
        self.frame_backend_ = None
        self.seed_ = derive_seed(self.random_state)
        self.rng_counter_ = 0
        self.complexity_: dict[str, int] = {}
        self.normal_classes_ = find_normal_classes(self.counts_, self.normal)
        self.target_indices_ = [self._get_class_index(label) for label in self.sampling_strategy_]
        self._fit(rows, runtime or Runtime())
        return self

    @property
    def sampling_strategy_(self) -> dict[Any, int]:
        """The number of rows to generate for each class, as in imbalanced-learn."""
        counts = self.counts_
        if self.sampling_strategy == "rare":
            labels = find_rare_classes(counts, self.normal_classes_)
            return {label: compute_default_new_rows(counts, label) for label in labels}
        if isinstance(self.sampling_strategy, dict):
            validate_choice("class", self.sampling_strategy, counts)
        y = np.repeat(self.classes_, list(counts.values()))
        try:
            return dict(check_sampling_strategy(self.sampling_strategy, y, "over-sampling"))
        except ValueError as error:
            raise InputError(f"sampling_strategy: {error}") from error

    @property
    def drops_rows(self) -> bool:
        """Whether resampling can remove real rows."""
        return False

    def sample(self, label: Any, n_rows: int) -> Any:
        """Generate `n_rows` rows of the class `label`. Each call uses a new random stream."""
        check_is_fitted(self)
        if not isinstance(n_rows, Integral) or n_rows < 0:
            raise InputError(f"n_rows must be a non-negative integer, got {n_rows!r}.")
        frame = self.schema_.to_frame(self._sample_label(label, int(n_rows)))
        if self.frame_backend_:
            return convert_from_pandas(frame, self.frame_backend_)
        return frame.to_numpy() if self.returns_arrays_ else frame

    def resample_rows(
        self, strict_classes: Collection[Any] | None = None
    ) -> tuple[np.ndarray, TrainingRows]:
        """Apply `sampling_strategy` to the training rows.

        Args:
            strict_classes: The classes for which too few rows are an error, not a warning.
                Defaults to all classes, or to none under the default strategy `"rare"`.

        Returns:
            The indices of the real rows to keep, and the synthetic rows with one group per class.
        """
        check_is_fitted(self)
        if strict_classes is None:
            strict_classes = () if self.sampling_strategy == "rare" else self.counts_
        kept_indices, feature_matrix, labels = self._resample_matrix(strict_classes)
        all_false = np.zeros(len(labels), dtype=bool)
        return kept_indices, TrainingRows(
            self.schema_,
            np.asfortranarray(feature_matrix),
            self.classes_,
            labels,
            groups=labels,
            is_real=all_false,
            is_suggested=all_false,
        )

    def resample(self, strict_classes: Collection[Any] | None = None) -> tuple[np.ndarray, Flows]:
        """Call `resample_rows`, and convert the synthetic rows to a table."""
        kept_indices, synthetic = self.resample_rows(strict_classes)
        return kept_indices, synthetic.to_flows()

    def fit_resample(self, X: Any, y: Any, **fit_params: Any) -> tuple[Any, Any]:
        """Call `fit`, and return the real rows followed by the synthetic ones, typed as `X, y`."""
        kept_indices, synthetic = self.fit(X, y, **fit_params).resample()
        labels = synthetic.labels
        labels = np.eye(np.shape(y)[1], dtype=int)[labels] if _is_one_hot(y) else labels
        return (
            _append_rows(X, kept_indices, synthetic.features),
            _append_rows(y, kept_indices, pd.DataFrame(labels)),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        input_tags = InputTags(**asdict(tags.input_tags), dataframe=True)
        return Tags(None, tags.target_tags, input_tags=input_tags, sampler_tags=SamplerTags())

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        """Prepare to generate rows of the classes whose indices are in `target_indices_`."""
        raise NotImplementedError

    def _sample(self, class_index: int, row_count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a synthetic feature matrix of `row_count` rows of one class."""
        raise NotImplementedError

    def _resample_matrix(self, strict_classes: Collection[Any]) -> Resampled:
        matrices = {
            self._get_class_index(label): self._sample_with_fallback(
                label, count, label in strict_classes
            )
            for label, count in self.sampling_strategy_.items()
        }
        labels = np.repeat(np.array(list(matrices), dtype=int), list(map(len, matrices.values())))
        return np.arange(sum(self.counts_.values())), self._stack_rows(*matrices.values()), labels

    def _sample_with_fallback(self, label: Any, row_count: int, is_strict: bool) -> np.ndarray:
        try:
            return self._sample_label(label, row_count)
        except InsufficientSamplesError as error:
            if is_strict and self.counts_[label] > 1:
                raise
            feature_matrix = self._stack_rows(*error.batches)
            outcome = "Only those rows are added." if len(feature_matrix) else "No rows are added."
            warnings.warn(f"{error} {outcome}", FallbackWarning, stacklevel=2)
            return feature_matrix

    def _sample_label(self, label: Any, row_count: int) -> np.ndarray:
        class_index = self._get_class_index(label)
        if class_index not in self.target_indices_:
            raise InputError(
                "label must be one of the fitted classes "
                f"{self.classes_[self.target_indices_].tolist()}, "
                f"got {label!r}. Add it to sampling_strategy and fit again."
            )
        if not row_count:
            return self._stack_rows()
        return self._sample(class_index, row_count, self._spawn_rng())

    def _spawn_rng(self) -> np.random.Generator:
        self.rng_counter_ += 1
        return np.random.default_rng([self.seed_, self.rng_counter_])

    def _stack_rows(self, *matrices: np.ndarray) -> np.ndarray:
        return np.concatenate([np.empty((0, len(self.schema_.columns))), *matrices])

    def _get_class_index(self, label: Any) -> int:
        """Return the index of `label` in `classes_`."""
        validate_choice("class", [label], self.counts_)
        return list(self.counts_).index(label)

    def _get_label(self, class_index: int) -> Any:
        return list(self.counts_)[class_index]


@stored("no_augmentation")
@dataclass(kw_only=True, eq=False, repr=False)
class NoAugmentation(Augmenter):
    """Keeps all real rows and generates none."""

    uses_torch = False

    @property
    def sampling_strategy_(self) -> dict[Any, int]:
        return {}

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        """Do nothing."""


def _is_one_hot(y: Any) -> bool:
    return y is not None and np.asarray(y).ndim == 2 and np.asarray(y).shape[1] > 1


def _decode_one_hot(y: Any) -> Any:
    """Convert a one-hot `y`, which imbalanced-learn accepts, to class indices."""
    try:
        return check_target_type(y) if _is_one_hot(y) else y
    except ValueError as error:
        raise InputError(str(error)) from error


def _append_rows(real: Any, kept_indices: np.ndarray, synthetic: pd.DataFrame) -> Any:
    """Return `real[kept_indices]` followed by `synthetic`, in the container type of `real`."""
    if get_frame_backend(real):
        return append_pandas_rows(real, kept_indices, synthetic)
    if issparse(real):
        return type(real)(_append_rows(real.toarray(), kept_indices, synthetic))
    if isinstance(real, pd.Series):
        return _append_rows(real.to_frame(), kept_indices, synthetic).iloc[:, 0].rename(real.name)
    if isinstance(real, pd.DataFrame):
        synthetic = synthetic.set_axis(real.columns, axis=1).astype(real.dtypes)
        return pd.concat([real.iloc[kept_indices], synthetic], ignore_index=True)
    array = np.asarray(real, dtype=object if isinstance(real, list) else None)
    synthetic_array = synthetic.to_numpy(array.dtype).reshape(-1, *array.shape[1:])
    result = np.concatenate([array[kept_indices], synthetic_array])
    return result.tolist() if isinstance(real, list) else result
