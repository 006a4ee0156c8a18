"""Every category of the schema reaches the trees, however rare it is."""

import numpy as np
import pandas as pd
import pytest

from nidaug import InputError, LightGBMDetector, RecommendedDetector, load_detector
from nidaug.datasets.column_roles import MAX_CATEGORIES
from nidaug.detectors.boosting import build_weighted_lightgbm


def simulate_table(normal_count, attack_count, category_count=20, noise_count=3, seed=0):
    """Return `X, y` in which only the last category of `service` identifies the attack."""
    noise = np.random.default_rng(seed).normal(size=(normal_count + attack_count, noise_count))
    services = [f"s{index % (category_count - 1)}" for index in range(normal_count)]
    X = pd.DataFrame(noise).add_prefix("noise").assign(service=services + ["zz"] * attack_count)
    return X, np.repeat(["Normal", "Rare"], [normal_count, attack_count])


@pytest.mark.parametrize(
    "detector",
    [build_weighted_lightgbm(0), RecommendedDetector(random_state=0)],
    ids=["baseline", "recommended"],
)
@pytest.mark.parametrize(("attack_count", "category_count"), [(10, 21), (10, 300)])
def test_rarest_category_identifies_attack(detector, attack_count, category_count, tmp_path):
    detector.fit(*simulate_table(3600, attack_count, category_count)).save(tmp_path)
    X, y = simulate_table(100, 100, seed=1)
    detector = load_detector(tmp_path)
    assert (detector.predict(X) == y).mean() > 0.95
    assert set(detector.explain(X)["reason_1"].dropna()) == {"service"}


@pytest.mark.parametrize(
    ("normal_count", "category_count", "params"),
    [
        (2000, 21, {}),
        (12_000, MAX_CATEGORIES, {}),
        (2000, 21, {"max_bin": 4, "min_data_in_bin": 50}),
        (2000, 21, {"max_bin_by_feature": [8, 8, 8, 8]}),
    ],
)
def test_category_is_equivalent_to_indicator_feature(normal_count, category_count, params):
    X, y = simulate_table(normal_count, 8, category_count)
    X["noise0"] = X["noise1"] = X["noise2"] = 0.0
    detector = LightGBMDetector(class_weight="balanced", n_trees=5, params=params, random_state=0)
    actual = detector.fit(X, y).predict_proba(X)
    X["service"] = (X["service"] == "zz").astype(float)
    detector.set_params(params={})
    np.testing.assert_allclose(actual, detector.fit(X, y).predict_proba(X), 1e-6)
    assert actual[-1, 1] > 0.6


def test_category_outside_binning_sample_reaches_trees():
    X, y = simulate_table(5000, 2)
    params = {"bin_construct_sample_cnt": 100}
    detector = LightGBMDetector(class_weight="balanced", n_trees=10, params=params, random_state=0)
    assert (detector.fit(X, y).predict(X) == y).all()


def test_categorical_column_does_not_change_numeric_bins():
    X, _ = simulate_table(1000, 0, category_count=2)
    y = np.where(X["noise0"] * X["noise1"] > 0.5, "Rare", "Normal")
    detector = LightGBMDetector(n_trees=5, params={"colsample_bytree": 1}, random_state=0)
    expected = detector.fit(X.drop(columns="service"), y).predict_proba(X)
    np.testing.assert_allclose(detector.fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize("params", [{"max_bin": "many"}, {"max_bin_by_feature": [8]}])
def test_invalid_binning_parameter_raises(params):
    with pytest.raises(InputError, match=r"params=.*max_bin"):
        LightGBMDetector(params=params).fit(*simulate_table(100, 5))
