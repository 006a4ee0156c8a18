"""The base class of all detectors."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nidaug.datasets.class_roles import find_normal_classes
from nidaug.datasets.labels import Labelling
from nidaug.datasets.sampling import ClassWeight, compute_class_weights
from nidaug.detectors import drift, explanations
from nidaug.detectors.active_learning import CandidatePool
from nidaug.detectors.calibration import AlarmRule
from nidaug.detectors.ensemble import Ensemble
from nidaug.detectors.prefilter import Prefilter
from nidaug.encoding.estimator import TableEstimator
from nidaug.encoding.rows import TrainingRows, derive_seed
from nidaug.errors import InputError
from nidaug.storage import stored
from nidaug.training.runtime import Runtime

_BATCH_SIZE = 65_536


@stored(
    "detector",
    schema="schema_",
    classes="classes_",
    normal_classes="normal_classes_",
    seed="seed_",
    complexity="complexity_",
    labelling="labelling_",
    members="members_",
    shares="ensemble_weights_",
    rule="rule_",
    screen="prefilter_",
    usual="reference_quantiles_",
    n_labels="label_counts_",
    normal_values="normal_value_summaries_",
)
@dataclass(kw_only=True, eq=False, repr=False)
class Detector(ClassifierMixin, TableEstimator):
    """Classifies flows. The predicted class is always the most probable one.

    Args:
        class_weight: `"balanced"`, or a weight per class. Omitted classes have weight 1.
        normal: The class of normal traffic, or a list of them. By default they are found by name.
        random_state: The seed. Equal seeds give equal results.
    """

    class_weight: ClassWeight = None
    normal: Any = None
    random_state: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        synthetic: Any = None,
        suggested: Any = None,
        validation: tuple[Any, Any] | None = None,
        runtime: Runtime | None = None,
    ) -> Self:
        """Infer the schema of `X`, and train on it.

        Args:
            X: The features, as a DataFrame or an array.
            y: Each row's class.
            groups: Each row's attack type.
            synthetic: A mask of the rows that an augmenter generated.
            suggested: A mask of the rows that `suggest` selected, which calibration excludes.
            validation: Real rows `(X, y)` to validate on during training.
            runtime: The device, schedule and loggers.
        """
        rows = TrainingRows.from_table(X, y, groups, (), synthetic, validation, suggested)
        del X  # frees a large table during training, if the caller has no reference to it
        return self.fit_rows(rows, runtime)

    def fit_rows(self, rows: TrainingRows, runtime: Runtime | None = None) -> Self:
        """Train on `rows` with their existing schema, under `runtime`."""
        self.check_options(rows.counts)
        self.schema_ = rows.schema
        self.classes_ = rows.classes
        self.normal_classes_ = find_normal_classes(rows.counts, self.normal)
        self.reference_quantiles_: np.ndarray | None = drift.compute_reference_quantiles(rows)
        self.label_counts_ = np.bincount(rows.labels[rows.is_real], minlength=len(rows.classes))
        self.normal_value_summaries_ = explanations.summarize_columns(rows, self.normal_indices_)
        self.seed_ = derive_seed(self.random_state)
        self.complexity_: dict[str, int] = {}
        self.labelling_ = Labelling()
        self.members_: list[Any] = []
        self.ensemble_weights_ = [1.0]
        self.rule_: AlarmRule | None = None
        self.prefilter_: Prefilter | None = None
        self._fit(rows, runtime or Runtime())
        return self

    def get_ensemble(self) -> Ensemble:
        """Return the fitted state that predicts. It is independent of the training options."""
        return Ensemble(
            self.members_, self.ensemble_weights_, len(self.classes_), self.rule_, self.prefilter_
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities of `classes_` for the rows of `X`, and warn of data drift."""
        check_is_fitted(self)
        frame = self._convert_input(X)
        probabilities = np.empty((len(frame), len(self.classes_)))
        for start, batch in self._iter_batches(frame):
            probabilities[start : start + len(batch)] = self._probabilities(batch)
        sample = slice(None, None, len(frame) // drift.MAX_DRIFT_ROWS + 1)
        feature_matrix = self.schema_.to_matrix(frame.iloc[sample])
        predicted = probabilities[sample].argmax(axis=1)
        if columns := drift.detect_drift(
            feature_matrix, predicted, self.schema_, self.reference_quantiles_
        ):
            warnings.warn(drift.DataDriftWarning(columns), stacklevel=2)
        return probabilities

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row of `X`."""
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def predict_proba_matrix(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the class probabilities for a feature matrix of `schema_`. Checks no drift."""
        return self._probabilities(feature_matrix)

    def suggest(self, X: Any, n: int) -> np.ndarray:
        """Return the indices of the `n` rows of `X` to label next, the most uncertain first.

        Near-duplicates count as one row, so a table of few distinct rows gives fewer than `n`.
        """
        pool = self.create_candidate_pool(n)
        for start, batch in self._iter_batches(self._convert_input(X)):
            pool.add_candidates(batch, self._probabilities(batch), start + np.arange(len(batch)))
        return pool.select_ids()

    def create_candidate_pool(self, n: int) -> CandidatePool:
        """Return an empty candidate pool, for suggesting `n` rows of a table read in chunks."""
        check_is_fitted(self)
        return CandidatePool(n, self.schema_, self.reference_quantiles_, self.label_counts_)

    def explain(self, X: Any, predicted: Any = None) -> pd.DataFrame:
        """Return each alarm's top features, their values, and their values in normal traffic.

        Args:
            X: The rows. Those predicted normal get missing values.
            predicted: The rows' predicted classes, if known, which saves predicting them again.
        """
        check_is_fitted(self)
        self.validate_explainable()
        frame = self._convert_input(X)
        predicted = self.predict(frame) if predicted is None else predicted
        return explanations.explain_alarms(self, frame, predicted)

    def validate_explainable(self) -> None:
        """Raise unless some member has SHAP values."""
        if not self.get_ensemble().explainable_members:
            raise InputError(
                "Explanations require a detector with trees (recommended or lightgbm, without "
                f"linear_tree), got {type(self).__name__}."
            )

    def check_options(self, counts: Mapping[Any, int]) -> None:
        """Validate the options against the row `counts` by class, before any training."""
        compute_class_weights(self.class_weight, counts)

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        """Set `members_`, or the attributes that an overridden `_probabilities` reads."""
        raise NotImplementedError

    def _probabilities(self, feature_matrix: np.ndarray) -> np.ndarray:
        return self.get_ensemble().predict_proba(feature_matrix)

    def _iter_batches(self, frame: pd.DataFrame) -> Iterator[tuple[int, np.ndarray]]:
        for start in range(0, len(frame), _BATCH_SIZE):
            yield start, self.schema_.to_matrix(frame.iloc[start : start + _BATCH_SIZE])
