"""Any scikit-learn classifier as a detector."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from nidaug.datasets.sampling import compute_class_weights
from nidaug.defaults import get_default
from nidaug.detectors.base import Detector
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.estimator import clone_with_seed
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.scaling import SCALINGS
from nidaug.errors import InputError, validate_choice
from nidaug.storage import stored
from nidaug.training.runtime import Runtime


@stored("classifier", "encoder", "estimator")
@dataclass
class EstimatorMember:
    """An ensemble member: an `estimator` fitted on class indices and the rows of `encoder`."""

    encoder: RowEncoder
    estimator: Any

    def predict_proba(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the class probabilities. Decision scores pass through a softmax."""
        rows, estimator = self.encoder.encode(feature_matrix), self.estimator
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(rows).astype(float)
        if not hasattr(estimator, "decision_function"):
            return np.eye(len(estimator.classes_))[estimator.predict(rows)]
        scores = estimator.decision_function(rows).astype(float)
        return softmax(np.c_[-scores, scores] if scores.ndim == 1 else scores, axis=1)


@stored("sklearn")
@dataclass(kw_only=True, eq=False, repr=False)
class SklearnDetector(Detector):
    """Fits a copy of `estimator` on rows scaled to [0, 1], with one-hot categories.

    Args:
        estimator: Any classifier with scikit-learn's interface.
        scaling: `"minmax"`, `"log"` or `"quantile"`.
    """

    uses_torch = False

    estimator: Any
    scaling: str = get_default("detector/sklearn", "scaling")

    def check_options(self, counts: Mapping[Any, int]) -> None:
        super().check_options(counts)
        validate_choice("scaling", [self.scaling], SCALINGS)
        estimator, name = self.estimator, type(self.estimator).__name__
        has_interface = all(hasattr(estimator, method) for method in ("get_params", "predict"))
        if not has_interface or _get_estimator_type(estimator) not in ("classifier", None):
            raise _make_classifier_error(estimator)
        if self.class_weight and not has_fit_parameter(estimator, "sample_weight"):
            raise InputError(
                f"class_weight={self.class_weight} requires sample_weight, which {name}.fit lacks."
            )

    def _fit(self, rows: TrainingRows, runtime: Runtime) -> None:
        encoder = RowEncoder.fit(rows.cells, rows.schema, self.scaling, generative=False)
        estimator, fit_params = clone_with_seed(self.estimator, self.seed_), {}
        if self.class_weight:
            fit_params["sample_weight"] = compute_class_weights(self.class_weight, rows.counts)[
                rows.labels
            ]
        try:
            estimator.fit(encoder.encode(rows.cells), rows.labels, **fit_params)
        except ValueError as error:
            raise InputError(f"{type(estimator).__name__}: {error}") from error
        # Only fitting shows whether an estimator that declares no type is a classifier.
        if not (hasattr(estimator, "classes_") or hasattr(estimator, "predict_proba")):
            raise _make_classifier_error(estimator)
        self.members_ = [EstimatorMember(encoder, estimator)]


def _get_estimator_type(estimator: Any) -> str | None:
    """Return the type that `estimator` declares, such as `"classifier"` or `"clusterer"`."""
    has_tags = hasattr(estimator, "__sklearn_tags__")
    estimator_type = get_tags(estimator).estimator_type if has_tags else None
    return estimator_type or getattr(estimator, "_estimator_type", None)


def _make_classifier_error(estimator: Any) -> InputError:
    return InputError(
        f"estimator must be a scikit-learn classifier, got {type(estimator).__name__}, "
        "which is not a classifier."
    )
