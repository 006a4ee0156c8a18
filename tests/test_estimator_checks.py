"""scikit-learn's and imbalanced-learn's own checks, on the public estimators."""

from math import ceil

import numpy as np
import pytest
from imblearn.utils import estimator_checks as imblearn_checks
from scipy.sparse import csr_matrix
from sklearn.base import is_classifier
from sklearn.utils import estimator_checks

from nidaug import (
    CSMCCVAE,
    CTABGAN,
    DACVAE,
    M2MVAEGAN,
    CNNDetector,
    CrossClassSampler,
    LightGBMDetector,
    RecommendedDetector,
    Runtime,
)

pytestmark = pytest.mark.filterwarnings("ignore")
IMBLEARN_OPTIONS = {"sampling_strategy": "auto", "random_state": 0}
SAMPLERS = [
    CrossClassSampler(**IMBLEARN_OPTIONS),
    DACVAE(epochs=1, epoch_rows=64, **IMBLEARN_OPTIONS),
    CTABGAN(epochs=1, **IMBLEARN_OPTIONS),
    M2MVAEGAN(backbone="mlp", finetune_epochs=1, finetune_rows=64, **IMBLEARN_OPTIONS),
]
FAST_OPTIONS = {"epochs": 1, "min_steps": 40, "learning_rate": 0.01, "random_state": 0}
DETECTORS = [
    LightGBMDetector(n_trees=10),
    RecommendedDetector(),
    CNNDetector(**FAST_OPTIONS),
    CSMCCVAE(**FAST_OPTIONS),
]
DUPLICATE_ROWS_REASON = (
    "Each class repeats one row, and a generator never returns a copy of a real row."
)
FLOAT32_REASON = "The tolerance is 1e-7, and float32 rounding depends on the batch size."


def get_expected_failures(estimator):
    has_network = not isinstance(estimator, LightGBMDetector) and is_classifier(estimator)
    checks = ("check_methods_subset_invariance", "check_methods_sample_order_invariance")
    return dict.fromkeys(checks if has_network else (), FLOAT32_REASON)


def parametrize_with_imblearn_checks(samplers):
    failures = dict.fromkeys(["check_samplers_string", "check_samplers_nan"], DUPLICATE_ROWS_REASON)
    return imblearn_checks.parametrize_with_checks(
        samplers, expected_failed_checks=lambda _: failures
    )


@estimator_checks.parametrize_with_checks(
    [*SAMPLERS, *DETECTORS], expected_failed_checks=get_expected_failures
)
@pytest.mark.thorough
def test_sklearn_estimator_checks(estimator, check, monkeypatch):
    if isinstance(estimator, RecommendedDetector):  # it has no constructor argument for this
        monkeypatch.setattr(Runtime, "scale_by_schedule", lambda _, length: ceil(length / 50))
    check(estimator)


@parametrize_with_imblearn_checks(SAMPLERS[:1])
def test_imblearn_estimator_checks(estimator, check):
    check(estimator)


@parametrize_with_imblearn_checks(SAMPLERS[1:])
@pytest.mark.thorough
def test_imblearn_estimator_checks_on_neural_samplers(estimator, check):
    check(estimator)


def test_fit_resample_preserves_sparse_and_one_hot_formats(training_data):
    X, y = (
        csr_matrix(training_data[0].select_dtypes("number")),
        np.eye(2, dtype=int)[1 * (training_data[1] == "exfiltration")],
    )
    X_new, y_new = CrossClassSampler(sampling_strategy={1: 50}).fit_resample(X, y)
    assert isinstance(X_new, csr_matrix)
    assert y_new.sum(axis=0).tolist() == [len(y) - 18, 50]
