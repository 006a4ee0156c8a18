"""Explanations of alarms, and per-class feature importance."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES, SHORT_RUNTIME

from nidaug import CNNDetector, LightGBMDetector, RecommendedDetector

FEATURE_BY_ATTACK = {"big": "size", "slow": "interval", "odd": "service"}


def make_table(seed):
    """Return `X, y` in which each attack differs from normal traffic in exactly one feature."""
    rng = np.random.default_rng(seed)
    y = np.repeat(["normal", *FEATURE_BY_ATTACK], [900, 100, 100, 30])
    X = pd.DataFrame(rng.integers(100, 200, (len(y), 8)), columns=["size", "interval", *"abcdef"])
    X["service"] = np.where(y == "odd", "irc", rng.choice(["http", "dns"], len(y), p=[0.7, 0.3]))
    X["size"] += 500 * (y == "big")
    X["interval"] -= 300 * (y == "slow")
    return X, y


@pytest.mark.parametrize("detector_class", [RecommendedDetector, LightGBMDetector])
def test_discriminative_feature_ranks_first(detector_class):
    detector, (X, y) = detector_class(random_state=0).fit(*make_table(0)), make_table(1)
    explanations = detector.explain(X.set_axis(X.index + 5))
    assert explanations.index[0] == 5
    assert explanations[detector.predict(X) == "normal"].isna().all(axis=None)
    for name, feature in FEATURE_BY_ATTACK.items():
        class_rows = explanations[y == name]
        assert set(class_rows["reason_1"]) == {feature}
        assert class_rows["reason_1_value"].tolist() == X[feature][y == name].tolist()
        assert class_rows["reason_3"].notna().all()
    assert explanations["reason_1_usual"][y == "big"].str.fullmatch(r"between 10\d and 19\d").all()
    assert (
        explanations["reason_1_usual"][y == "odd"]
        .str.fullmatch(r"often http \(\d+%\), dns \(\d+%\)")
        .all()
    )


def test_novel_row_is_explained_by_its_novel_feature():
    X, y = make_table(0)
    X["flags"] = np.where(X.index == 1000, 1, 0)
    detector = RecommendedDetector(
        unseen_attacks=True, false_alarm_budget=0.05, random_state=0
    ).fit(X, y)
    novel_rows = X[y == "normal"].assign(flags=1)
    explanations = detector.explain(novel_rows[detector.predict(novel_rows) == "unknown"])
    assert len(explanations) > 100
    assert (explanations["reason_1"] == "flags").mean() > 0.95
    assert set(explanations["reason_1_usual"][explanations["reason_1"] == "flags"]) == {"always 0"}


def test_cli_explains_alarms_and_reports_feature_importance(
    run_cli, run_cli_expecting_error, working_directory
):
    X, y = make_table(0)
    X.assign(label=y).to_csv("flows.csv", index=False)
    run_cli(
        *FAST_OVERRIDES,
        "trainer.schedule=0.5",
        "report=true",
        "data.path=flows.csv",
        "data.label=label",
        "hydra.run.dir=run",
    )
    features = json.loads(Path("run/metrics.json").read_text())["telling_features"]
    assert {name: next(iter(features[name])) for name in FEATURE_BY_ATTACK} == FEATURE_BY_ATTACK
    assert "Feature importance" in Path("run/report.html").read_text()

    predict = ("task=predict", "input=flows.csv", "explain=true")
    stdout = run_cli(*predict, "model=run", "alarms_only=true", "output=alarms.csv")
    alarms = pd.read_csv("alarms.csv", dtype=str)
    assert "the 230 alarms among 1,130 rows" in stdout
    assert alarms["reason_1"].equals(alarms["label"].map(FEATURE_BY_ATTACK))
    assert all(row["reason_1_value"] == row[row["reason_1"]] for _, row in alarms.iterrows())
    run_cli(*predict, "model=run", "output=all.parquet")
    assert pd.read_parquet("all.parquet")["reason_2"].notna().sum() == 230

    # Columns that task=predict added are not features in a later run.
    stdout = run_cli(
        *FAST_OVERRIDES, "data.path=all.parquet", "data.label=label", "detector=lightgbm"
    )
    assert "Features: 8 numeric, 1 categorical" in stdout
    CNNDetector().fit(X, y, runtime=SHORT_RUNTIME).save("cnn")
    assert "with trees" in run_cli_expecting_error(*predict, "model=cnn")
