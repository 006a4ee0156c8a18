"""`data=table` with each task."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import FAST_OVERRIDES
from sklearn.metrics import average_precision_score

from nidaug import LightGBMDetector, load_detector, read_flows
from nidaug.io.formats import text
from nidaug.reporting.metric_tables import METRIC_LABELS

TABLE_ARGS = (
    "data=table",
    "data.path=flows.csv",
    "data.label=label",
    "data.normal=browsing",
    *FAST_OVERRIDES,
)


def read_raw_csv(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@pytest.fixture
def raw_flows(flows, working_directory):
    frame = flows.astype(str)
    frame.insert(0, "id", [f"{index:05}" for index in range(len(frame))])
    frame.insert(1, "src_ip", "10.0.0.1")
    frame["is_attack"] = np.where(frame["label"] == "browsing", "no", "yes")
    frame.loc[:2, "duration"] = ["Infinity", "", "1.50"]
    frame.loc[3, ["dst_port", "service"]] = ["0xc0a8", 'say "hi", twice']
    frame.to_csv("flows.csv", index=False)
    return frame


def test_augment_preserves_raw_values_and_flags_synthetic_rows(run_cli, raw_flows, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 20_000)
    run_cli(*TABLE_ARGS, "task=augment", "output=out.csv", "report=true", "hydra.run.dir=run")
    output = read_raw_csv("out.csv")
    real, synthetic = output[: len(raw_flows)], output[len(raw_flows) :]
    pd.testing.assert_frame_equal(real, raw_flows.assign(synthetic="0"))
    assert synthetic["label"].value_counts().to_dict() == {
        "exfiltration": 36,
        "password guessing": 18,
    }
    non_features = synthetic[["id", "src_ip", "is_attack", "synthetic"]]
    assert non_features.drop_duplicates().values.tolist() == [["", "", "yes", "1"]]
    assert synthetic["packets"].str.isdigit().all()
    assert "C2ST AUC" in Path("run/report.html").read_text()

    # Rows generated from the whole table must not leak into a new test split.
    assert "removed as synthetic: 54" in run_cli(
        *TABLE_ARGS, "data.path=out.csv", "detector=lightgbm"
    )


def test_augment_writes_input_dialect_or_requested_format(run_cli, flows, working_directory):
    flows.assign(id="007").to_csv("flows.csv", sep=";", decimal=",", index=False)
    for name in ("out.csv", "out.parquet", "out.tsv.gz", "out.zip"):
        run_cli(*TABLE_ARGS, "task=augment", f"output={name}")
    assert "." not in Path("out.csv").read_text()
    expected = pd.read_csv("out.csv", sep=";", decimal=",", dtype={"id": str})
    pd.testing.assert_frame_equal(expected[: len(flows)][flows.columns], flows)
    for table in (pd.read_parquet("out.parquet"), read_flows("out.tsv.gz"), read_flows("out.zip")):
        pd.testing.assert_frame_equal(table.drop(columns="id"), expected.drop(columns="id"))
    assert pd.read_parquet("out.parquet")["id"][0] == "007"


def test_parquet_output_preserves_dtypes_and_integer_labels(run_cli, flows, working_directory):
    typed = flows.astype({"packets": "int32", "duration": "float32"}).assign(
        label=pd.factorize(flows["label"])[0],
        flag=flows["packets"] > 3,
        created=pd.Timestamp("2020-01-01"),
    )
    typed.to_parquet("flows.parquet")
    typed = pd.read_parquet("flows.parquet")
    run_cli(
        *TABLE_ARGS,
        "task=augment",
        "data.path=flows.parquet",
        "data.normal=1",
        "output=out.parquet",
    )
    output = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(output[: len(typed)].drop(columns="synthetic"), typed)
    assert output["created"][len(typed) :].isna().sum() == output["synthetic"].sum() > 0


def test_predict_matches_saved_model_with_reordered_and_extra_columns(
    run_cli, raw_flows, monkeypatch
):
    run_cli(*TABLE_ARGS, "hydra.run.dir=run")
    new_flows = raw_flows.iloc[:, ::-1].assign(extra="x", label=raw_flows["label"].str.upper())
    new_flows.loc[5, ["service", "label"]] = ["gopher", ""]
    new_flows.to_csv("new.csv", index=False)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 20_000)
    run_cli(
        "task=predict",
        "model=run/model",
        "input=new.csv",
        "output=out.csv",
        "hydra.run.dir=scored",
    )

    output, detector = read_raw_csv("out.csv"), load_detector("run/model")
    pd.testing.assert_frame_equal(output[new_flows.columns], new_flows)
    expected = detector.predict_proba(read_flows("new.csv"))
    np.testing.assert_allclose(
        output.filter(like="probability_").astype(float), expected, atol=1e-4
    )
    accuracy = (output["predicted"] == raw_flows["label"]).drop(5).mean()
    assert json.loads(Path("scored/metrics.json").read_text())["accuracy"] == pytest.approx(
        accuracy
    )

    new_flows.drop(columns="label").to_csv("unlabelled.csv", index=False)
    run_cli("task=predict", "model=run", "input=unlabelled.csv", "output=out.parquet")
    assert pd.read_parquet("out.parquet")["predicted"].tolist() == output["predicted"].tolist()


def test_failed_prediction_preserves_existing_output(
    run_cli_expecting_error, flows, training_data, working_directory
):
    LightGBMDetector(n_trees=2).fit(*training_data).save("model")
    Path("out.csv").write_text("existing content")
    predict_args = ("task=predict", "model=model", "input=new.csv", "output=out.csv")
    flows.drop(columns="packets").to_csv("new.csv", index=False)
    assert "'packets'" in run_cli_expecting_error(*predict_args)
    flows.astype(str).assign(packets=["1"] * 1199 + ["lots"]).to_csv("new.csv", index=False)
    assert "line 1201" in run_cli_expecting_error(*predict_args)
    assert "never replaced" in run_cli_expecting_error(*predict_args, "output=./new.csv")
    assert Path("out.csv").read_text() == "existing content"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data.path=nothing.csv"], "no file at nothing.csv"),
        (["data.path=flows (1).csv"], "\"data.path='flows (1).csv'\""),
        (["data.label=lable"], "Did you mean 'label'"),
        (["data.label=null"], "data.label"),
        (["data.label=src_ip", "data.normal=null"], "at least two classes"),
        (["data.label=duration"], "data.blank_label"),
        (["data.rare=[exfiltraton]"], "Did you mean 'exfiltration'"),
        (["data.drop=[packet]"], "Did you mean 'packets'"),
        (["data.numeric=[service]"], "line 2"),
        (["data.keep=[id]", "data.categorical=[id]", "data.test_size=0.1"], "limit is 1,000"),
        (["data.add=-1"], "0 or more"),
        (["detector.class_weight={flod:2}"], "Did you mean 'flood'"),
        (["task=augment", "output=flows.csv"], "never replaced"),
        (["task=augment", "output=out.xlsx"], ".parquet"),
    ],
)
def test_invalid_input_is_rejected_before_training(
    run_cli_expecting_error, raw_flows, working_directory, arguments, message
):
    original_content = Path("flows.csv").read_bytes()
    assert message in run_cli_expecting_error(*TABLE_ARGS, *arguments)
    assert not list(working_directory.glob("outputs/*/model"))
    assert Path("flows.csv").read_bytes() == original_content


@pytest.mark.thorough
def test_training_accepts_blank_labels_and_tiny_classes(run_cli, flows, working_directory):
    labels = flows["label"].replace("browsing", "").to_numpy()
    labels[:8] = ["one", "two", "two", *["five"] * 5]
    flows.assign(label=labels).to_csv("flows.csv", index=False, header=False)
    columns_arg = f"data.columns=[{','.join(flows)}]"
    stdout = run_cli(
        *TABLE_ARGS,
        columns_arg,
        "data.blank_label=Normal",
        "data.normal=null",
        "report=true",
        "hydra.run.dir=run",
    )
    assert "Normal class: Normal" in stdout
    assert {"one", "two", "five"} <= set(pd.read_parquet("run/synthetic.parquet")["label"])
    assert "1,200 rows with a label" in run_cli("task=predict", "model=run", "input=flows.csv")


def test_run_is_compared_with_weighted_lightgbm_on_same_rows(run_cli, flows, working_directory):
    def run_training(*options):
        stdout = run_cli(*TABLE_ARGS, "trainer.schedule=0.2", "hydra.run.dir=run", *options)
        return stdout, json.loads(Path("run/metrics.json").read_text())

    flows.to_csv("flows.csv", index=False)
    stdout, metrics = run_training("report=true")
    assert "Weighted LightGBM" in stdout
    assert "than class-weighted LightGBM" in Path("run/report.html").read_text()
    predictions = pd.read_csv("run/predictions.csv", float_precision="round_trip")
    average_precision = average_precision_score(
        predictions["label"] == "scan", predictions["probability_scan"]
    )
    assert metrics["per_class"]["scan"]["average_precision"] == pytest.approx(average_precision)

    _, baseline_metrics = run_training("variant=weighted_lightgbm")
    assert "weighted_lightgbm" not in baseline_metrics
    assert all(baseline_metrics[key] == metrics["weighted_lightgbm"][key] for key in METRIC_LABELS)
    assert "is no better than" in run_training("variant=weighted_lightgbm", "compare=true")[0]
    assert "weighted_lightgbm" not in run_training("compare=false")[1]
