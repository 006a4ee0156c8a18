"""`params` and the recommended detector's options."""

import numpy as np
import pytest
from conftest import FAST_OVERRIDES, ROOT
from hydra.utils import instantiate
from omegaconf import OmegaConf

from nidaug import (
    InputError,
    LightGBMDetector,
    RecommendedDetector,
    load_detector,
)

RUN = (
    *FAST_OVERRIDES,
    "data=demo",
    "data.simulated_rows=1200",
    "augmenter=none",
    "hydra.run.dir=run",
)
TREE_DETECTORS = [LightGBMDetector, RecommendedDetector]
SCARCE = {"min_ample_rows": 1000}
AMPLE = {"min_ample_rows": 0}
PER_MEMBER_SCALARS = {
    "num_leaves": 8,
    "colsample_bytree": 0.5,
    "reg_lambda": 1,
    "learning_rate": 0.2,
    **{f"{regime}_synthetic_fraction": 0.2 for regime in ("scarce", "ample")},
    **{f"{regime}_ensemble_weight": 0.3 for regime in ("scarce", "ample")},
}
# Each option's new value, and the other options under which it takes effect.
RECOMMENDED_CHANGES = {
    "normal_weight": (1, {}),
    "unseen_attacks_budget": (0.3, {"unseen_attacks": True}),
    "n_members": (2, PER_MEMBER_SCALARS),
    "n_trees": ([3, 3, 4], {}),
    "num_leaves": ([8, 16, 2], {}),
    "colsample_bytree": (1, {}),
    "reg_lambda": (50, {}),
    "learning_rate": (0.05, {}),
    "min_gain_to_split": (50, {}),
    "min_features_per_tree": (10, {}),
    "params": ({"max_depth": 1}, {}),
    "min_ample_rows": (1000, AMPLE),
    "scarce_synthetic_fraction": (0.1, SCARCE),
    "scarce_ensemble_weight": ([0.1, 0.1, 0.8], SCARCE),
    "scarce_odds_threshold": (5, SCARCE),
    "ample_synthetic_fraction": (0.1, AMPLE),
    "ample_ensemble_weight": ([0.1, 0.1, 0.8], AMPLE),
    "ample_odds_threshold": (5, AMPLE),
    "synthetic_decay_rows": (100, {}),
}


def load_config(name):
    return OmegaConf.load(ROOT / f"conf/detector/{name}.yaml")


@pytest.fixture(scope="module")
def predict_with_config(training_data):
    """Return a function that trains a detector config with overrides and returns probabilities."""
    X, y = training_data
    is_synthetic = (y == "password guessing") & (X.index % 2 == 0)

    def predict(name, overrides):
        config = OmegaConf.merge(load_config(name), {"n_trees": 3}, overrides)
        detector = instantiate(config, normal="browsing", random_state=0, _convert_="all")
        return detector.fit(X, y, synthetic=is_synthetic).predict_proba(X)

    return predict


def test_every_recommended_option_has_a_test_case():
    tested_elsewhere = {"_target_", "class_weight", "false_alarm_budget", "unseen_attacks"}
    assert set(load_config("recommended")) - tested_elsewhere == set(RECOMMENDED_CHANGES)


@pytest.mark.parametrize("option", RECOMMENDED_CHANGES)
def test_recommended_option_changes_model(predict_with_config, option):
    value, context = RECOMMENDED_CHANGES[option]
    reference = predict_with_config("recommended", context)
    assert not np.allclose(predict_with_config("recommended", context | {option: value}), reference)


@pytest.mark.parametrize("name", ["lightgbm", "recommended"])
def test_config_and_constructor_have_same_defaults(name):
    detector = instantiate(load_config(name), _convert_="all")
    actual, expected = (
        OmegaConf.create(estimator.get_params()) for estimator in (detector, type(detector)())
    )
    assert actual == expected
    assert set(expected) - set(load_config(name)) == {"normal", "random_state"}


@pytest.mark.parametrize("name", ["lightgbm", "recommended"])
def test_params_override_built_in_values_under_any_alias(predict_with_config, name):
    reference, main_name, alias = (
        predict_with_config(name, {"params": params})
        for params in (None, {"learning_rate": 0.5}, {"eta": 0.5})
    )
    np.testing.assert_array_equal(alias, main_name)
    assert not np.allclose(alias, reference)


@pytest.mark.parametrize("name", ["lightgbm", "recommended"])
def test_command_line_params_are_trained_with_and_saved(run_cli, run_cli_expecting_error, name):
    run_cli(*RUN, f"detector={name}", "+detector.params.max_depth=2")
    detector = load_detector("run")
    assert detector.params == {"max_depth": 2}
    assert all("[max_depth: 2]" in member.model for member in detector.members_)
    message = run_cli_expecting_error(*RUN, f"detector={name}", "+detector.params.max_dept=2")
    assert all(text in message for text in ("LightGBM parameter", "'max_dept'", "'max_depth'"))


@pytest.mark.parametrize("detector_class", TREE_DETECTORS)
@pytest.mark.parametrize(
    ("params", "message"),
    [
        (3, "params must map"),
        ({"n_estimators": 5}, "n_estimators=5 is not supported: set n_trees"),
        ({"num_class": 2}, "not supported"),
        ({"eta": 0.1, "learning_rate": 0.2}, "set learning_rate once"),
        ({"num_leaves": 1}, r"LightGBM rejected params=\{'num_leaves': 1\}"),
        ({"max_depth": "deep"}, "LightGBM rejected"),
        ({"max_depth": {"a": 1}}, "LightGBM rejected"),
        ({"objective": "regression"}, "LightGBM rejected"),
    ],
)
def test_invalid_params_raise(training_data, detector_class, params, message):
    with pytest.raises(InputError, match=message):
        detector_class(params=params).fit(*training_data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_members": 4}, r"num_leaves must be one number or a list of n_members=4 numbers"),
        ({"n_members": 1}, "n_members == 1, must be >= 2"),
        ({"n_trees": 2.5}, "n_trees must be an integer, got 2.5"),
        ({"colsample_bytree": [0.3, 0.3, 2]}, "colsample_bytree == 2, must be <= 1"),
        ({"normal_weight": "high"}, "normal_weight must be a number, got 'high'"),
    ],
)
def test_invalid_recommended_options_raise(training_data, options, message):
    with pytest.raises(InputError, match=message):
        RecommendedDetector(**options).fit(*training_data)


def test_linear_trees_give_a_report_but_no_explanations(run_cli, flows):
    run_cli(*RUN, "detector=lightgbm", "+detector.params.linear_tree=true", "report=true")
    with pytest.raises(InputError, match="with trees"):
        load_detector("run").explain(flows)
