import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.metrics import geometric_mean_score
from scipy import stats
from sklearn import metrics as reference

from nidaug.evaluation.predictions import Predictions
from nidaug.evaluation.statistics import (
    aggregate_over_datasets,
    aggregate_over_seeds,
    compare_macro_recall,
)
from nidaug.models.classifiers.confusion_metrics import ConfusionCounter
from nidaug.reporting.baseline_comparison import compare_with_baseline, format_conclusion


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("abce")), min_size=1))
def test_metrics_match_scikit_learn_and_imbalanced_learn(pairs):
    y_true, y_pred = np.array([("a", "b"), ("b", "b"), *pairs], dtype=object).T
    counter = ConfusionCounter().update(y_true[:2], y_pred[:2]).update(y_true[2:], y_pred[2:])
    metrics = counter.compute_metrics(["a"], rare=["b"])
    expected = {
        "accuracy": reference.accuracy_score(y_true, y_pred),
        "g_mean": geometric_mean_score(y_true, y_pred, average="weighted"),
        "false_alarm_rate": (y_pred[y_true == "a"] != "a").mean(),
        "mcc": reference.matthews_corrcoef(y_true, y_pred),
        "detection_rate": (y_pred[y_true != "a"] != "a").mean(),
        "rare_recall": (y_pred[y_true == "b"] == "b").mean(),
    }
    for average in ("macro", "weighted"):
        scores = reference.precision_recall_fscore_support(
            y_true, y_pred, labels=np.unique(y_true), average=average
        )
        for name, score in zip(("precision", "recall", "f1"), scores, strict=False):
            expected[f"{average}_{name}"] = score
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-6)
    assert metrics["confusion"]["counts"] == reference.confusion_matrix(y_true, y_pred).tolist()


def test_precision_recall_curve_gives_precision_at_each_recall():
    scores = np.array([0.9, 0.8, 0.7, 0.1])
    predictions = Predictions(
        np.array(list("abab")), np.c_[scores, 1 - scores], np.array(["a", "b"]), ["b"], []
    )
    recall, precision = predictions.compute_pr_curves()["a"]
    assert precision[recall <= 0.5] == pytest.approx(1)
    assert precision[recall > 0.5] == pytest.approx(2 / 3)


CLASSES = np.array(["common", "normal", "rare"])


def simulate_predictions(seed, separation):
    rng = np.random.default_rng(seed)
    class_indices = np.repeat([0, 1, 2], [100, 1000, 60])
    odds = np.exp(
        (rng.normal(size=(len(class_indices), 3)) + separation * np.eye(3)[class_indices]).round(1)
    )
    return Predictions(
        CLASSES[class_indices],
        odds / odds.sum(axis=1, keepdims=True),
        CLASSES,
        ["normal"],
        ["rare"],
    )


@given(st.integers(0, 99), st.floats(0, 4))
def test_ranking_metrics_match_scikit_learn(seed, separation):
    predictions = simulate_predictions(seed, separation)
    metrics, labels = predictions.compute_metrics(), predictions.labels
    _, normal, rare = predictions.probabilities.T
    expected = reference.average_precision_score(labels == "rare", rare)
    assert metrics["rare_average_precision"] == pytest.approx(expected)
    assert metrics["per_class"]["rare"]["average_precision"] == pytest.approx(expected)
    assert metrics["roc_auc"] == pytest.approx(
        reference.roc_auc_score(labels != "normal", -normal), abs=1e-3
    )


def test_recall_at_target_fpr_requires_correct_class_and_is_threshold_free():
    # An FPR of 0.5% allows 2 of the 400 normal rows, so the threshold is the third score, 0.3.
    normal = [[0, 0.3, 0.7], [0, 0.5, 0.5], *[[0, 0.7, 0.3]] * 3, *[[0, 1, 0]] * 395]
    rare = [[0, 0.6, 0.4], [0, 0.7, 0.3], [0.6, 0.1, 0.3], [0, 0.1, 0.9]]
    labels = np.repeat(["normal", "rare"], [400, 4])
    for normal_scale, recall in ((1, 0.25), (0.01, 0.75)):
        probabilities = np.array([*normal, *rare]) * [1, normal_scale, 1]
        metrics = Predictions(
            labels, probabilities, CLASSES, ["normal"], ["rare"]
        ).compute_metrics()
        assert (metrics["rare_recall"], metrics["rare_recall_at_budget"]) == (recall, 0.5)


def test_undefined_metrics_are_none():
    predictions = simulate_predictions(0, 1)
    attacks = predictions.take(predictions.labels != "normal").compute_metrics()
    assert attacks["roc_auc"] is attacks["rare_recall_at_budget"] is None
    assert (
        predictions.take(predictions.labels != "rare").compute_metrics()["rare_average_precision"]
        is None
    )


@pytest.mark.parametrize(
    ("separation", "normal_scale", "expected"),
    [
        (5, 1, "is better than .* on this dataset"),
        (2, 1, "no better"),
        (2.2, 1, "ahead of .* but not significantly"),
        (0, 1, "is worse than"),
        (5, 0.001, "some metrics only.*FPR"),
    ],
)
def test_conclusion_states_outcome_of_baseline_comparison(separation, normal_scale, expected):
    predictions = simulate_predictions(0, separation)
    predictions = replace(
        predictions, probabilities=predictions.probabilities * [1, normal_scale, 1]
    )
    baseline = compare_with_baseline(predictions, simulate_predictions(0, 2))
    metrics = predictions.compute_metrics() | {"weighted_lightgbm": baseline}
    assert re.search(expected, format_conclusion(metrics))


def make_predictions(recalled_counts, rare):
    """Return predictions that recall the given counts of 1,000 `large` and 40 `small` attacks."""
    classes, sizes = np.array(["large", "small", "normal"]), [1000, 40, 400]
    predicted = np.concatenate(
        [
            np.where(np.arange(size) < count, index, 2)
            for index, (size, count) in enumerate(zip(sizes, [*recalled_counts, 0], strict=True))
        ]
    )
    return Predictions(np.repeat(classes, sizes), np.eye(3)[predicted], classes, ["normal"], rare)


@pytest.mark.parametrize(("rare", "label"), [(["large", "small"], "Minority"), ([], "Attack")])
def test_comparison_averages_classes_like_the_displayed_metric(rare, label):
    # Pooled over rows, the baseline recalls more attacks: 970 against 938.
    predictions, baseline = make_predictions([900, 38], rare), make_predictions([950, 20], rare)
    record = compare_with_baseline(predictions, baseline)
    metrics, comparison = predictions.compute_metrics(), record["comparison"]
    assert (record["attacks_only_it_finds"], record["attacks_only_it_misses"]) == (50, 18)
    assert (comparison["recall"], comparison["baseline_recall"]) == pytest.approx((0.925, 0.725))
    assert 0 < comparison["low"] < comparison["difference"] == pytest.approx(0.2)
    if rare:
        shown = metrics["rare_recall_at_budget"] - record["rare_recall_at_budget"]
        assert comparison["difference"] == pytest.approx(shown)
    conclusion = format_conclusion(metrics | {"weighted_lightgbm": record})
    assert re.search(rf"is better .* {label}-class recall .* \+20.00 points, .* \[\+1", conclusion)


@pytest.mark.parametrize("class_name", ["normal", "rare"])
def test_comparison_requires_normal_and_attack_rows(class_name):
    predictions = simulate_predictions(0, 1)
    predictions = predictions.take(predictions.labels == class_name)
    record = compare_with_baseline(predictions, predictions)
    assert "requires test rows" in format_conclusion({"weighted_lightgbm": record})


@pytest.mark.parametrize("sizes", [[3], [4, 300], [30, 30, 30]])
def test_recall_interval_covers_true_difference(sizes):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    results = pd.DataFrame(
        compare_macro_recall(labels, *(rng.random((2, len(labels))) < [[0.9], [0.7]]))
        for _ in range(100)
    )
    assert ((results["low"] <= 0.2) & (results["high"] >= 0.2)).mean() >= 0.92


def test_datasets_are_pooled_by_geometric_mean_of_error_ratios():
    scores = {"a, base": 0.9, "a, full": 0.95, "b, base": 0.2, "b, full": 0.9}
    metrics = ["rare_recall_at_budget", "rare_average_precision", "macro_f1", "false_alarm_rate"]
    runs = pd.DataFrame(
        {"variant": name, "baseline": name.replace("full", "base"), "seed": 0}
        | dict.fromkeys(metrics, value)
        for name, value in scores.items()
    )
    pooled = aggregate_over_datasets(
        aggregate_over_seeds(runs, metrics), {name: name[3:] for name in scores}
    )
    assert pooled.index.tolist() == ["full"]
    assert pooled.loc["full"].tolist() == pytest.approx([2, 0.25, 0.25, 0.05, 0.7])


def test_confidence_interval_matches_paired_t_test():
    baseline, variant = [0.5, 0.6, 0.7], [0.52, 0.65, 0.71]
    runs = pd.DataFrame(
        {
            "variant": list("aaabbb"),
            "baseline": "a",
            "seed": [0, 1, 2, 2, 1, 0],
            "f1": baseline + variant[::-1],
        }
    )
    row = aggregate_over_seeds(runs, ["f1"]).iloc[1]
    assert (row["low"], row["high"]) == pytest.approx(
        stats.ttest_rel(variant, baseline).confidence_interval()
    )
    assert row["std"] == pytest.approx(np.std(variant, ddof=1))


def test_roc_curve_gives_recall_at_each_fpr():
    labels = np.array(["normal"] * 4 + ["scan"] * 2)
    scores = np.array([0.1, 0.2, 0.3, 0.8, 0.9, 0.5])
    classes = np.array(["normal", "scan"])
    curves = Predictions(
        labels, np.c_[1 - scores, scores], classes, ["normal"], []
    ).compute_roc_curves()
    assert list(curves) == ["Any attack", "scan"]
    for fpr, recalls in curves.values():
        assert recalls.tolist() == np.where(fpr < 0.25, 0.5, 1).tolist()
