"""The prefilter lets confidently normal rows skip the members, and changes no prediction."""

from copy import copy

import numpy as np
import pytest

from nidaug import RecommendedDetector, load_detector
from nidaug.datasets.simulator import simulate_flows


@pytest.fixture(scope="module")
def splits():
    flows = simulate_flows(12_000).replace("browsing", "normal").sample(frac=1, random_state=0)
    return [(split.drop(columns="label"), split["label"]) for split in (flows[::2], flows[1::2])]


@pytest.fixture(scope="module")
def detector(splits):
    return RecommendedDetector(random_state=0).fit(*splits[0])


def get_filtered_mask(detector, X):
    return detector.prefilter_.is_confidently_normal(detector.schema_.to_matrix(X))


def test_most_new_normal_rows_are_filtered_without_changing_predictions(detector, splits):
    X, y = splits[1]
    unfiltered = copy(detector)
    unfiltered.prefilter_ = None
    is_filtered = get_filtered_mask(detector, X)
    assert is_filtered[y.isin(detector.normal_classes_)].mean() > 0.5
    assert (detector.predict(X) == unfiltered.predict(X)).all()
    np.testing.assert_array_equal(
        *(model.predict_proba(X)[~is_filtered] for model in (detector, unfiltered))
    )


def test_fully_filtered_batch_matches_mixed_batch(detector, splits):
    X, _ = splits[1]
    is_filtered = get_filtered_mask(detector, X)
    probabilities = detector.predict_proba(X[is_filtered])
    np.testing.assert_array_equal(probabilities, detector.predict_proba(X)[is_filtered])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_saved_detector_keeps_prefilter(detector, splits, tmp_path):
    detector.save(tmp_path / "model")
    X, _ = splits[1]
    loaded = load_detector(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(X), detector.predict_proba(X))


def test_training_attack_that_resembles_normal_traffic_is_not_filtered(detector, splits):
    X, y = splits[0]
    attack_indices = X.index[get_filtered_mask(detector, X)][:20]
    labels = y.astype(str).mask(y.index.isin(attack_indices), "hidden")
    retrained = RecommendedDetector(random_state=0).fit(X, labels)
    assert not get_filtered_mask(retrained, X.loc[attack_indices]).any()


@pytest.mark.parametrize("case", ["unseen attacks", "two normal classes", "few rows"])
def test_prefilter_is_omitted_where_unsafe(detector, splits, case):
    X, y = (data[:1000] if case == "few rows" else data for data in splits[0])
    if case == "two normal classes":
        y = y.astype(str).mask(y.isin(detector.normal_classes_) & (y.index % 4 == 0), "background")
    options = {"unseen_attacks": case == "unseen attacks", "random_state": 0}
    assert RecommendedDetector(**options).fit(X, y).prefilter_ is None
