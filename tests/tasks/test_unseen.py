"""`data.hold_out`, and the metrics of attacks that are absent from the training set."""

import json
from pathlib import Path

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES

TRAIN_ARGS = (
    "data.path=flows.csv",
    "data.label=family",
    "data.types=label",
    "hydra.run.dir=run",
    *FAST_OVERRIDES,
)
FAMILIES = {
    "flood": "Volumetric",
    "scan": "Volumetric",
    "exfiltration": "Theft",
    "password guessing": "Login",
}


@pytest.fixture
def run_training(run_cli, flows):
    flows.assign(family=flows["label"].map(FAMILIES).fillna("Normal")).to_csv(
        "flows.csv", index=False
    )

    def run_training(*options):
        run_cli(*TRAIN_ARGS, "detector=lightgbm", "trainer.schedule=0.2", "compare=false", *options)
        return json.loads(Path("run/metrics.json").read_text()), pd.read_csv("run/predictions.csv")

    return run_training


def test_held_out_class_is_test_only_and_detected_by_any_attack_prediction(run_training):
    full_metrics, _ = run_training()
    assert full_metrics["unseen_detection_rate"] is None
    metrics, predictions = run_training(
        "data.hold_out=[volumetric]", "data.rare=[Volumetric,Theft]"
    )
    assert "Volumetric" not in metrics["rows"]["train"] | metrics["rows"]["synthetic"]
    assert metrics["rows"]["test"] == full_metrics["rows"]["test"]
    is_detected = predictions.query("label == 'Volumetric'")["predicted"] != "Normal"
    assert 0 < is_detected.mean() == pytest.approx(metrics["unseen_detection_rate"])
    assert set(metrics["unseen"]) == {"flood", "scan"}


def test_held_out_type_keeps_other_types_of_its_class(run_training, flows):
    metrics, _ = run_training("data.hold_out=scan", "data.binary=true")
    scan_metrics = metrics["unseen"].pop("scan")
    assert not metrics["unseen"]
    assert scan_metrics["detected"] == pytest.approx(metrics["unseen_detection_rate"])
    row_count = (
        metrics["rows"]["train"]["Attack"]
        + metrics["rows"]["test"]["Attack"]
        - scan_metrics["rows"]
    )
    assert row_count == flows["label"].isin(set(FAMILIES) - {"scan"}).sum()


@pytest.mark.parametrize(
    ("name", "message"), [("Thef", "Did you mean 'Theft'"), ("lookup", "is normal traffic")]
)
def test_hold_out_rejects_unknown_and_normal_classes(
    run_training, run_cli_expecting_error, name, message
):
    assert message in run_cli_expecting_error(*TRAIN_ARGS, f"data.hold_out=[{name}]")


@pytest.mark.parametrize(
    "transform",
    [
        lambda frame: frame.drop(columns="label"),
        lambda frame: frame.assign(label=frame["label"].str.upper()),
    ],
)
def test_trained_attacks_are_not_unseen_with_missing_or_reformatted_test_types(
    run_training, transform
):
    transform(pd.read_csv("flows.csv")).to_csv("test.csv", index=False)
    assert run_training("data.test_path=test.csv")[0]["unseen_detection_rate"] is None
