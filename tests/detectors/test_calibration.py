"""The false-alarm budget and novelty detection."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES
from hypothesis import given
from hypothesis import strategies as st

from nidaug import InputError, RecommendedDetector, load_detector
from nidaug.datasets import sampling
from nidaug.datasets.simulator import simulate_flows
from nidaug.datasets.splits import assign_folds
from nidaug.detectors.calibration import validate_calibration_size


def fit_on_overlapping_classes(normal_count, seed, **options):
    """Return a detector whose false positive rate is high without a budget."""
    rng = np.random.default_rng(seed)
    X = rng.normal(
        np.repeat([[0.0], [0.8]], [normal_count, normal_count // 2], axis=0),
        1,
        (normal_count * 3 // 2, 4),
    )
    y = np.repeat(["normal", "attack"], [normal_count, normal_count // 2])
    return RecommendedDetector(random_state=seed, **options).fit(X, y)


def measure_alarm_rate(detector, mean=0.0, row_count=10_000):
    X = np.random.default_rng(99).normal(mean, 1, (row_count, 4))
    return (detector.predict(X) != "normal").mean()


@pytest.mark.parametrize("unseen_attacks", [False, True])
@pytest.mark.parametrize(
    ("normal_count", "budget", "fit_count"),
    [(100, 0.01, 10), (100, 0.03, 10), (1000, 0.01, 4), (10_000, 0.002, 2)],
)
def test_budget_holds_on_new_normal_rows(normal_count, budget, fit_count, unseen_attacks):
    options = {"false_alarm_budget": budget, "unseen_attacks": unseen_attacks}
    detectors = [
        fit_on_overlapping_classes(normal_count, seed, **options) for seed in range(fit_count)
    ]
    rates = np.array([measure_alarm_rate(detector) for detector in detectors])
    assert rates.mean() <= budget
    assert (rates <= budget).mean() >= 0.8
    # Recall stays above chance, and the budget is the binding constraint.
    assert (
        np.mean([measure_alarm_rate(detector, 0.8, 2000) for detector in detectors])
        > 5 * budget / 2
    )
    relaxed = [detector.set_budget(0.5) for detector in detectors]
    assert np.mean([measure_alarm_rate(detector, 0, 2000) for detector in relaxed]) > 2 * budget


def test_budget_is_upper_bound_and_can_change_after_loading(tmp_path):
    fit_on_overlapping_classes(1000, 0).save(tmp_path)
    detector = load_detector(tmp_path)
    unconstrained_rate = measure_alarm_rate(detector)
    assert measure_alarm_rate(detector.set_budget(0.5)) == unconstrained_rate < 0.2
    assert measure_alarm_rate(detector.set_budget(0.01)) == measure_alarm_rate(
        fit_on_overlapping_classes(1000, 0, false_alarm_budget=0.01)
    )
    assert measure_alarm_rate(detector.set_budget("auto")) == unconstrained_rate
    with pytest.raises(InputError, match=r"at least 0\.0010 with 1,000 normal"):
        detector.set_budget(0.0005)
    assert detector.false_alarm_budget == "auto"


@given(st.integers(1, 10**7))
def test_minimum_budget_in_error_message_is_accepted(normal_count):
    with pytest.raises(InputError) as error_info:
        validate_calibration_size(0, normal_count)
    min_budget = float(re.search(r"at least ([\d.]+\d)", str(error_info.value))[1])
    validate_calibration_size(min_budget, normal_count)
    assert min_budget < 1.1 / (normal_count + 1)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1)), min_size=1), st.integers(0, 9))
def test_identical_rows_share_fold_and_folds_are_balanced(rows, seed):
    hashes, strata = np.array(rows).T
    folds = assign_folds(hashes, strata, 3, np.random.default_rng(seed))
    assignments = pd.DataFrame({"hash": hashes, "stratum": strata, "fold": folds}).drop_duplicates()
    assert not assignments.duplicated(["hash", "stratum"]).any()
    for _, stratum_folds in assignments.groupby("stratum")["fold"]:
        if len(stratum_folds) == 1:
            assert stratum_folds.tolist() == [-1]
        else:
            assert np.ptp(np.bincount(stratum_folds, minlength=3)) <= 1


@pytest.mark.thorough
def test_cli_validates_budget_and_predict_overrides_it(run_cli, run_cli_expecting_error, cases):
    def measure_fpr(*options):
        run_cli("task=predict", "model=b", "input=budget-normal.csv", "output=o.csv", *options)
        return (pd.read_csv("o.csv")["predicted"] != "Normal").mean()

    train = (*FAST_OVERRIDES, "trainer.schedule=1", "data.label=Label", "hydra.run.dir=b")
    budget = "detector.false_alarm_budget="
    assert "at least 0.015 " in run_cli_expecting_error(
        *train, "data.path=budget-100.csv", f"{budget}0.01"
    )
    assert "must be at least" in run_cli_expecting_error(
        *train, "data.path=flows.csv", f"{budget}0.0001"
    )
    assert not (cases / "b/model").exists()
    run_cli(*train, "data.path=budget-300.csv", f"{budget}0.01")
    assert measure_fpr() <= 0.01 < measure_fpr(f"{budget}auto")

    predict = ("task=predict", "model=b", "input=budget-normal.csv", f"{budget}0.001")
    assert "must be at least" in run_cli_expecting_error(*predict)
    run_cli(*train, "data.path=budget-300.csv", "detector=lightgbm")
    assert "Only a model of detector=recommended" in run_cli_expecting_error(*predict)
    undersampling = (*train, "data.path=budget-300.csv", "augmenter=smote_enn")
    run_cli(*undersampling)
    assert "unbiased sample" in run_cli_expecting_error(*predict, f"{budget}0.1")
    assert "drops normal rows" in run_cli_expecting_error(*undersampling, f"{budget}0.1")


@pytest.fixture(scope="module")
def held_out_attack_data():
    train = simulate_flows(4000).query("label in ['browsing', 'lookup', 'flood', 'scan']")
    types = train.pop("label")
    return train, types.replace(["browsing", "lookup"], "normal"), simulate_flows(4000, seed=1)


def test_unseen_attack_is_unknown_only_with_novelty_detection(held_out_attack_data, tmp_path):
    X, y, test_flows = held_out_attack_data
    unseen_attack, normal = (
        test_flows.query(f"label == '{name}'") for name in ("password guessing", "browsing")
    )
    baseline = RecommendedDetector(random_state=0).fit(X, y)
    assert list(baseline.classes_) == ["flood", "normal", "scan"]
    RecommendedDetector(unseen_attacks=True, random_state=0).fit(X, y).save(tmp_path)
    detector = load_detector(tmp_path)
    before, after = baseline.predict(unseen_attack), detector.predict(unseen_attack)
    assert (after != "normal").mean() > 0.9
    assert set(after[before != after]) == {"unknown"}
    assert (detector.predict(normal) != "normal").mean() < 0.03
    assert (detector.predict(test_flows.query("label == 'scan'")) == "scan").mean() > 0.95

    numeric = RecommendedDetector(unseen_attacks=True, random_state=0).fit(X, (y != "normal") * 1)
    assert numeric.classes_.tolist() == [0, 1, -1]


def test_unseen_attack_gets_class_with_several_types(held_out_attack_data):
    X, types, test_flows = held_out_attack_data

    def predict_unseen_attack(**options):
        detector = RecommendedDetector(random_state=0, **options)
        detector.fit(X, np.where(types == "normal", "normal", "attack"), groups=types)
        assert list(detector.classes_) == ["attack", "normal"]
        return detector.predict(test_flows.query("label == 'password guessing'"))

    assert (predict_unseen_attack(unseen_attacks=True) == "attack").mean() > max(
        0.9, (predict_unseen_attack() == "attack").mean()
    )


def test_budget_holds_when_largest_normal_type_is_downsampled(monkeypatch):
    """Only the large type overlaps the attacks, so equal samples would underestimate the FPR."""
    monkeypatch.setattr(sampling, "MAX_ROWS_PER_TYPE", 1000)
    rng, sizes = np.random.default_rng(0), [30_000, *[1000] * 6]
    X = rng.normal(np.repeat([0, 0.8, *[-9] * 5], sizes)[:, None], 1, (sum(sizes), 4))
    types = np.repeat(range(7), sizes)
    detector = RecommendedDetector(false_alarm_budget=0.02, random_state=0)
    detector.fit(X, np.where(types == 1, "attack", "normal"), groups=types)
    assert 0 < measure_alarm_rate(detector) * 30 / 35 <= 0.02
