"""`task=suggest`, and training on the labelled suggestions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import FAST_OVERRIDES
from hypothesis import given
from hypothesis import strategies as st

from nidaug import InputError, LightGBMDetector, RecommendedDetector, load_detector, read_flows
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.simulator import simulate_flows
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import split_validation
from nidaug.io.escaping import escape_formula, escape_formula_column, unescape_formula
from nidaug.io.formats import text

NORMAL = dict.fromkeys(["browsing", "lookup", "remote shell"], "normal")
TRAIN = (*FAST_OVERRIDES, "trainer.schedule=0.3", "data.label=label", "hydra.run.dir=run")
SUGGEST = ("task=suggest", "model=run", "input=pool.csv", "output=to-label.csv")


def make_flows(row_count, seed):
    flows = simulate_flows(row_count, seed).replace(NORMAL)
    return flows.assign(number=np.arange(len(flows)))


def read_raw_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def read_metrics():
    return json.loads(Path("run/metrics.json").read_text())


@pytest.fixture
def true_labels(run_cli):
    """Train a model, write an unlabelled pool, and return the pool's labels."""
    make_flows(1500, 0).to_csv("flows.csv", index=False)
    run_cli(*TRAIN, "data.path=flows.csv")
    pool = make_flows(3000, 1).assign(sensor="007")
    pool.drop(columns="label").to_csv("pool.csv", index=False)
    return pool["label"]


def test_output_has_pool_rows_top_two_classes_and_empty_label(run_cli, true_labels, monkeypatch):
    run_cli(*SUGGEST, "n=20")
    suggestions, pool, detector = (
        read_raw_text("to-label.csv"),
        read_raw_text("pool.csv"),
        load_detector("run"),
    )
    assert list(suggestions) == [*pool, "best_guess", "second_guess", "label"]
    selected = detector.suggest(flows := read_flows("pool.csv"), 20)
    pd.testing.assert_frame_equal(
        suggestions[pool.columns], pool.iloc[selected].reset_index(drop=True)
    )
    ranked = detector.classes_[np.argsort(-detector.predict_proba(flows.iloc[selected]))]
    assert suggestions[["best_guess", "second_guess"]].values.tolist() == ranked[:, :2].tolist()
    assert set(suggestions["label"]) == {""}
    # With other chunk boundaries, the selection is similar and still often misclassified.
    monkeypatch.setattr(text, "_BLOCK_BYTES", 10_000)
    run_cli(*SUGGEST, "n=20")
    reselected, is_misclassified = (
        read_raw_text("to-label.csv")["number"].astype(int),
        detector.predict(flows) != true_labels,
    )
    assert len(set(reselected) & set(selected)) >= 15
    assert is_misclassified[reselected].mean() > 3 * is_misclassified.mean()


def test_near_duplicates_get_one_suggestion(training_data):
    detector = RecommendedDetector(normal="browsing", random_state=0).fit(*training_data)
    pool, rng = simulate_flows(1000, 1), np.random.default_rng(0)
    flood = pool.iloc[np.repeat(detector.suggest(pool, 1), 5000)].copy()
    flood[["duration", "size_mean"]] *= rng.uniform(0.99, 1.01, (5000, 2))
    selected = detector.suggest(pd.concat([flood, pool]), 30)
    assert (len(set(selected)), (selected < 5000).sum()) == (30, 1)
    assert len(detector.suggest(flood, 30)) == 1
    assert len(detector.suggest(pool[:0], 30)) == 0
    for n in (0, 2.5, True, 10**6):
        with pytest.raises(InputError, match="n must be an integer"):
            detector.suggest(pool, n)


def test_suggestions_round_trip_through_spreadsheet(run_cli, run_cli_expecting_error, true_labels):
    before, test_labels = read_metrics(), read_raw_text("run/predictions.csv")["label"]
    run_cli(*SUGGEST, "n=30")
    spreadsheet = pd.read_csv("to-label.csv")
    spreadsheet["label"] = true_labels[spreadsheet["number"]].str.upper().to_numpy()
    spreadsheet.loc[25:, "label"] = None
    spreadsheet.insert(0, "my notes", "seen")
    spreadsheet.to_csv(
        "to-label.csv",
        sep=";",
        decimal=",",
        index=False,
        encoding="utf-8-sig",
        lineterminator="\r\n",
    )
    assert "holds labels" in run_cli_expecting_error(*SUGGEST)
    assert "only suggested rows" in run_cli_expecting_error(*TRAIN, "data.path=to-label.csv")

    stdout = run_cli(*TRAIN, "data.path=[to-label.csv,flows.csv]", "data.blank_label=normal")
    assert "removed as unlabelled: 5" in stdout
    added = pd.Series(read_metrics()["rows"]["train"]) - pd.Series(before["rows"]["train"])
    assert added[added > 0].to_dict() == spreadsheet["label"].str.lower().value_counts().to_dict()
    assert read_raw_text("run/predictions.csv")["label"].equals(test_labels)
    detector = load_detector("run")
    assert detector.schema_.names == list(simulate_flows(1).columns.drop("label"))
    assert len(detector.rule_.normal_odds) == before["rows"]["train"]["normal"]

    run_cli(*SUGGEST, "n=300", "output=second.csv")
    assert not set(pd.read_csv("second.csv")["number"]) & set(spreadsheet["number"][:25])
    run_cli("task=augment", *TRAIN[:-1], "data.path=[flows.csv,second.csv]", "output=more.csv")
    assert (pd.read_csv("more.csv")["synthetic"] == 0).sum() == len(make_flows(1500, 0)) + 300


@pytest.mark.parametrize(
    "options",
    [{}, {"time": "number"}, {"validation": "rows"}, {"cap": 5}, {"test_path": "second*.csv"}],
)
def test_suggested_rows_are_used_for_training_only(working_directory, options):
    first = make_flows(1000, 0).assign(attack_type=lambda frame: frame["label"] + frame["protocol"])
    first.to_csv("flows.csv", index=False)
    make_flows(200, 2).to_csv("second.csv", index=False)
    guess_columns = {"best_guess": "normal", "second_guess": "scan"}
    make_flows(50, 3).assign(**guess_columns).to_csv("second-filled.csv", index=False)
    # Half of the suggested rows duplicate rows of flows.csv.
    labelled = pd.concat([make_flows(100, 1), first[-100:].drop(columns="attack_type")]).assign(
        **guess_columns
    )
    labelled.to_csv("filled.csv", index=False)
    spec = DataSpec.from_name(
        "table", path=["flows.csv", "filled.csv"], label="label", types="attack_type", **options
    )
    dataset = prepare_dataset(spec)
    train, val = split_validation(dataset.train, 0.3, 0)
    assert train.is_suggested.sum() == len(labelled)
    assert set(train.types) <= set(first["attack_type"])
    for split in (dataset.test, val):
        assert len(split) > 50
        assert split.features.merge(labelled).empty
    assert dataset.test.features.merge(make_flows(50, 3)).empty


def test_labelled_rows_are_not_suggested(run_cli, run_cli_expecting_error, true_labels):
    pool = read_raw_text("pool.csv")
    pool.assign(Label=true_labels).to_csv("pool.csv", index=False)
    assert "has a label already" in run_cli_expecting_error(*SUGGEST)
    pool.assign(Label=true_labels.mask(true_labels.index < 10)).to_csv("pool.csv", index=False)
    assert "of the 10 flows" in run_cli(*SUGGEST)
    suggestions = read_raw_text("to-label.csv")
    assert suggestions["number"].astype(int).max() < 10
    assert "label" not in suggestions


def test_formulas_are_escaped_on_write_and_unescaped_on_read(run_cli, working_directory):
    replacements = {"tcp": "->", "udp": "=1+1", "scan": "@scan"}
    make_flows(1500, 0).replace(replacements).to_csv("flows.csv", index=False)
    run_cli(*TRAIN, "data.path=flows.csv")
    pool = make_flows(1500, 1).replace(replacements).assign(number=-1)
    pool.drop(columns="label").to_csv("pool.csv", index=False)
    run_cli(*SUGGEST, "n=400")
    spreadsheet = read_raw_text("to-label.csv")
    assert (set(spreadsheet["protocol"]), set(spreadsheet["number"])) == ({"'->", "'=1+1"}, {"-1"})
    assert "'@scan" in set(spreadsheet["second_guess"])
    spreadsheet.assign(label=spreadsheet["second_guess"]).to_csv("to-label.csv", index=False)
    run_cli(*TRAIN, "data.path=[flows.csv,to-label.csv]")
    detector = load_detector("run")
    assert len(detector.schema_.columns[0].categories) == 2
    assert set(detector.classes_) == set(pool["label"])


@pytest.mark.parametrize(
    ("source", "output", "protocol"),
    [
        ("pool.jsonl", "out.csv", "'=1+1"),
        ("pool.parquet", "out.csv.gz", "'=1+1"),
        ("pool.jsonl", "out.jsonl", "=1+1"),
        ("flows.csv", "out.csv", "=1+1"),
    ],
)
def test_predict_escapes_formulas_when_converting_to_csv(run_cli, source, output, protocol):
    flows = make_flows(300, 0).replace({"udp": "=1+1", "scan": "@scan"})
    flows.to_csv("flows.csv", index=False)
    flows.to_json("pool.jsonl", orient="records", lines=True)
    flows.astype({"protocol": "category"}).to_parquet("pool.parquet")
    run_cli(*TRAIN, "data.path=flows.csv", "augmenter=none", "detector=lightgbm")
    assert "'@scan" in set(read_raw_text("run/predictions.csv")["label"])
    run_cli("task=predict", "model=run/model", f"input={source}", f"output={output}")
    result = pd.read_json(output, lines=True) if "json" in output else read_raw_text(output)
    assert set(result["protocol"]) == {"tcp", protocol}


@given(st.lists(st.none() | st.text(" \t-+=@1.e,a'", max_size=4)))
def test_column_escaping_matches_scalar_escaping(values):
    expected = [value and escape_formula(value) for value in values]
    assert escape_formula_column(pa.array(values, pa.string())).to_pylist() == expected


@given(st.text(" -+=@1.e,a'", max_size=5).filter(lambda value: not value.startswith("'")))
def test_unescaping_inverts_escaping(value):
    assert unescape_formula(escape_formula(value)) == value
    assert not escape_formula(value).startswith(("=", "@", "-a", "+a"))


def test_zeek_log_with_joined_labels_accepts_suggestions(run_cli, cases):
    log = read_flows("zeek-conn.log").drop(columns="label")
    log.to_json("conn.log", orient="records", lines=True)
    pool = log.assign(duration=log["duration"] * 1.5).drop(
        columns="service"
    )  # missing in every row
    pool.to_json("pool.log", orient="records", lines=True)
    log[log["id.resp_p"] == log["id.resp_p"].mode()[0]][["uid"]].assign(label="Scan").to_csv(
        "attacks.csv", index=False
    )
    train = (*TRAIN, "data.labels=attacks.csv", "data.blank_label=Benign")
    run_cli(*train, "data.path=conn.log")
    before = sum(read_metrics()["rows"]["train"].values())
    run_cli(*SUGGEST, "input=pool.log", "n=6")
    read_raw_text("to-label.csv").assign(label=["Scan", "Benign", ""] * 2).to_csv(
        "to-label.csv", index=False
    )
    run_cli(*train, "data.path=[conn.log,to-label.csv]")
    assert sum(read_metrics()["rows"]["train"].values()) == before + 4


def test_lightgbm_detector_suggests_from_array(training_data):
    assert (
        len(LightGBMDetector(n_trees=5).fit(*training_data).suggest(training_data[0].to_numpy(), 7))
        == 7
    )


@pytest.mark.thorough
def test_simulation_spends_label_budget_and_suggestions_find_more_rare_attacks(
    run_cli, working_directory
):
    demo = (
        "data=demo",
        "data.simulated_rows=8000",
        "seed=0",
        "trainer.schedule=0.3",
        "hydra.sweep.dir=sweep",
    )
    run_cli("-m", "sweep=labelling", *FAST_OVERRIDES, *demo, "variant=full,suggested_labels")
    rare_counts = {}
    for file in working_directory.glob("sweep/*/metrics.json"):
        metrics, overrides = (
            json.loads(file.read_text()),
            json.loads(file.with_name("job.json").read_text())["overrides"],
        )
        assert metrics["labelling"]["labels"] == [0, 20, 40]
        assert metrics["labelling"]["rare_recall_at_budget"][-1] == metrics["rare_recall_at_budget"]
        acquired_count = (
            metrics["rows"]["train"]["BruteForce"] + metrics["rows"]["train"]["Exfiltration"] - 20
        )
        rare_counts[overrides["variant"], overrides["replay.rare_share"]] = acquired_count
    assert rare_counts["suggested_labels", "null"] > 2 * rare_counts["full", "null"]
    assert rare_counts["suggested_labels", "0.001"] <= 3
    assert "Miss rate against label count" in Path("sweep/report.html").read_text()
