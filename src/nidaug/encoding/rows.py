"""The validated form of `X, y` on which augmenters and detectors are fitted."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d

from nidaug.datasets.flows import Flows
from nidaug.encoding.frames import convert_to_pandas
from nidaug.encoding.schema import Schema
from nidaug.errors import InputError

_PER_ROW_FIELDS = ("labels", "groups", "is_real", "is_suggested")


@dataclass(frozen=True)
class TrainingRows:
    """A feature matrix with its schema, labels and per-row metadata.

    Attributes:
        schema: The description of the columns.
        cells: The column-major float64 feature matrix, shaped [rows, columns].
        classes: The sorted class names.
        labels: Indices into `classes`. `len(classes)` denotes a class absent from training.
        groups: The index of each row's attack type, unique across classes.
        is_real: False for synthetic rows.
        is_suggested: True for rows selected by active learning, which are a biased sample.
        validation: Real rows that are used for validation only.
    """

    schema: Schema
    cells: np.ndarray
    classes: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    is_real: np.ndarray
    is_suggested: np.ndarray
    validation: TrainingRows | None = None

    @classmethod
    def from_table(
        cls,
        X: Any,
        y: Any,
        groups: Any = None,
        nominal: Collection[Any] = (),
        synthetic: Any = None,
        validation: tuple[Any, Any] | None = None,
        suggested: Any = None,
    ) -> TrainingRows:
        """Infer the schema of `X`, and convert `X, y`. See `from_matrix` and `Schema.fit`."""
        frame = convert_to_frame(X)
        schema = Schema.fit(frame, nominal)
        feature_matrix = schema.to_matrix(frame)
        return cls.from_matrix(schema, feature_matrix, y, groups, synthetic, validation, suggested)

    @classmethod
    def from_matrix(
        cls,
        schema: Schema,
        feature_matrix: np.ndarray,
        y: Any,
        groups: Any = None,
        synthetic: Any = None,
        validation: tuple[Any, Any] | None = None,
        suggested: Any = None,
    ) -> TrainingRows:
        """Validate the labels and metadata of a feature matrix whose schema is known.

        Args:
            schema: The schema of `feature_matrix`.
            feature_matrix: The features, shaped [rows, columns].
            y: Each row's class name.
            groups: Each row's attack type. Defaults to its class.
            synthetic: The mask of the rows that an augmenter generated.
            validation: Real validation rows `(X, y)`, as a table.
            suggested: The mask of the rows that active learning selected.
        """
        row_count = len(feature_matrix)
        labels, classes = _factorize_values(y, "y", row_count)
        if len(classes) < 2:
            raise InputError(f"y must have at least 2 classes, got {len(classes)} class.")
        if classes.dtype.kind == "f" and (is_fractional := classes % 1 != 0).any():
            raise InputError(
                "Unknown label type: y must hold classes, got the continuous value "
                f"{classes[is_fractional][0]}."
            )
        group_keys = labels
        if groups is not None:
            group_keys = _factorize_values(groups, "groups", row_count)[0] * len(classes) + labels
        return cls(
            schema,
            np.asfortranarray(feature_matrix),
            classes,
            labels,
            groups=pd.factorize(group_keys, sort=True)[0],
            is_real=~_parse_boolean_mask(synthetic, "synthetic", row_count),
            is_suggested=_parse_boolean_mask(suggested, "suggested", row_count),
            validation=cls.from_schema(schema, classes, *validation) if validation else None,
        )

    @classmethod
    def from_schema(
        cls, schema: Schema, classes: np.ndarray, X: Any, y: Any = None
    ) -> TrainingRows:
        """Convert the real rows `X, y` with the `schema` and `classes` of a training set."""
        frame = convert_to_frame(X)
        labels = np.full(len(frame), len(classes))
        if y is not None:
            codes, class_names = _factorize_values(y, "y", len(frame))
            labels = pd.Index(classes).get_indexer(class_names)[codes] % (len(classes) + 1)
        is_real = np.full(len(frame), True)
        return cls(schema, schema.to_matrix(frame), classes, labels, labels, is_real, ~is_real)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def counts(self) -> dict[Any, int]:
        """The row count of each class."""
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return dict(zip(self.classes.tolist(), counts.tolist(), strict=False))

    @property
    def is_calibration_eligible(self) -> np.ndarray:
        """The mask of the unbiased sample: rows that are neither synthetic nor suggested."""
        return self.is_real & ~self.is_suggested

    @property
    def type_counts(self) -> np.ndarray:
        """The number of attack types among the real rows of each class."""
        first_indices = np.unique(self.groups[self.is_real], return_index=True)[1]
        return np.bincount(self.labels[self.is_real][first_indices], minlength=len(self.classes))

    def select_classes(self, class_indices: Collection[int]) -> TrainingRows:
        """Return the training and validation rows of the classes in `class_indices`."""
        rows = self.take(np.flatnonzero(np.isin(self.labels, list(class_indices))))
        validation = self.validation and self.validation.select_classes(class_indices)
        return replace(rows, validation=validation)

    def take(self, indices: np.ndarray) -> TrainingRows:
        """Return the rows at `indices`, with all validation rows."""
        if len(indices) == len(self) and np.array_equal(indices, np.arange(len(self))):
            return self
        fields = {name: getattr(self, name)[indices] for name in _PER_ROW_FIELDS}
        return replace(self, cells=self.cells.T.take(indices, axis=1).T, **fields)  # column-major

    def mark_nominal(self, column_names: Collection[Any]) -> TrainingRows:
        """Return the same rows under a schema in which `column_names` are nominal too."""
        validation = self.validation and self.validation.mark_nominal(column_names)
        return replace(self, schema=self.schema.mark_nominal(column_names), validation=validation)

    def to_flows(self) -> Flows:
        """Return the rows as a table in the original dtypes, with the class as the attack type."""
        class_names = self.classes[self.labels]
        return Flows(self.schema.to_frame(self.cells), class_names, class_names)


def convert_to_frame(X: Any) -> pd.DataFrame:
    """Convert a DataFrame, array, sparse matrix or list to a DataFrame with unique column names."""
    if not isinstance(X := convert_to_pandas(X), pd.DataFrame):
        try:
            # Without dtype=object, NumPy would convert the numbers in a mixed list to strings.
            array = np.array(X, dtype=object) if isinstance(X, list) else X
            array = check_array(
                array, accept_sparse=True, dtype=None, ensure_all_finite=False, ensure_min_samples=0
            )
        except ValueError as error:
            raise InputError(str(error)) from error
        X = pd.DataFrame(array.toarray() if issparse(array) else array)
    if X.columns.has_duplicates:
        duplicates = X.columns[X.columns.duplicated()].tolist()
        raise InputError(f"The column names of X must be unique, got duplicates of {duplicates}.")
    # An object column that holds only numbers is numeric.
    return X.infer_objects() if any(dtype == np.object_ for dtype in X.dtypes) else X


def _parse_boolean_mask(values: Any, name: str, row_count: int) -> np.ndarray:
    if values is None:
        return np.zeros(row_count, dtype=bool)
    codes, unique_values = _factorize_values(values, name, row_count)
    return unique_values.astype(bool)[codes]


def _factorize_values(values: Any, name: str, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Validate the per-row argument `name`, and return its codes and sorted unique values."""
    if values is None:  # scikit-learn's estimator checks match this message
        raise InputError(f"fit requires {name} to be passed, but the target {name} is None.")
    if not isinstance(values, pd.Series | list):
        values = np.asarray(values)
    if np.ndim(values) != 1:
        try:
            values = column_or_1d(values, warn=True)
        except ValueError as error:
            raise InputError(str(error)) from error
    codes, unique_values = pd.factorize(pd.Series(values))
    if len(codes) != row_count:
        raise InputError(
            f"{name} must have one value for each of the {row_count:,} rows, got {len(codes):,}."
        )
    if (codes < 0).any():
        raise InputError(f"{name} must have no missing value, got one at index {codes.argmin()}.")
    ranks, sorted_values = pd.factorize(np.asarray(unique_values), sort=True)
    return ranks[codes], sorted_values


def derive_seed(random_state: Any) -> int:
    """Derive an integer seed from `random_state` without using NumPy's global state."""
    if isinstance(random_state, Integral) and not 0 <= int(random_state) < 2**32:
        raise InputError(
            f"The seed (random_state) must be between 0 and 2**32 - 1, got {random_state}."
        )
    return int(np.random.default_rng(random_state).integers(2**31))
