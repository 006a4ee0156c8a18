"""The public datasets, from the directory that NIDAUG_DATA names: `make test-real`."""

import json
import os
from pathlib import Path

import pandas as pd
import pooch
import pytest
from conftest import FAST_OVERRIDES

from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec

pytestmark = pytest.mark.real_data
DATA_DIRECTORY = Path(os.environ.get("NIDAUG_DATA", ".")).resolve()
RAW_UNSW_OVERRIDES = [
    f"data.columns={DATA_DIRECTORY}/as-found/unsw-raw-column-names.csv",
    "data.label=attack_cat",
    "data.blank_label=Normal",
]


def run_experiment(run_cli, experiment, directory):
    run_cli(
        f"experiment={experiment}",
        f"data.path={DATA_DIRECTORY / directory}",
        *FAST_OVERRIDES,
        "hydra.run.dir=run",
    )
    return json.loads(Path("run/metrics.json").read_text())


def test_nsl_kdd_row_counts_match_table_5(run_cli):
    metrics = run_experiment(run_cli, "m2m_nslkdd", "nsl-kdd")
    assert metrics["data"] == "NSL-KDD"
    assert metrics["rows"] == {
        "train": {"Normal": 67343, "DoS": 45927, "Probe": 11656, "R2L": 995, "U2R": 52},
        "test": {"Normal": 9711, "DoS": 7458, "Probe": 2421, "R2L": 2754, "U2R": 200},
        "synthetic": {"U2R": 1000, "R2L": 3000},
    }


@pytest.mark.parametrize(
    ("experiment", "directory", "class_count"),
    [
        ("m2m_cicids2017", "cic-ids2017", 9),
        ("cscvae_cicids2017", "cic-ids2017", 6),
        ("cscvae_unswnb15", "unsw-nb15", 5),
    ],
)
def test_experiment_class_count_matches_paper(run_cli, experiment, directory, class_count):
    metrics = run_experiment(run_cli, experiment, directory)
    assert len(metrics["rows"]["train"]) == len(metrics["rows"]["test"]) == class_count


@pytest.mark.parametrize(
    ("file", "options", "feature_count"),
    [
        ("cic-mangled-labels.csv", ["data.label=Label"], 78),
        ("cic-thursday-head.csv", ["data.label=Label"], 78),
        ("unsw-raw-head.csv", RAW_UNSW_OVERRIDES, 42),
        ("unsw-raw-blank-cells.csv", RAW_UNSW_OVERRIDES, 42),
    ],
)
def test_raw_files_work_with_augment_train_and_predict(run_cli, file, options, feature_count):
    path = DATA_DIRECTORY / "as-found" / file
    run_cli("task=augment", f"data.path={path}", *options, *FAST_OVERRIDES, "output=augmented.csv")
    run_cli(f"data.path={path}", *options, *FAST_OVERRIDES, "hydra.run.dir=run")
    run_cli("task=predict", "model=run", f"input={path}", "output=labelled.csv")
    assert pd.read_parquet("run/synthetic.parquet").shape[1] == feature_count + 1
    assert (
        len(pd.read_csv("labelled.csv")) == (pd.read_csv("augmented.csv")["synthetic"] == 0).sum()
    )


@pytest.mark.parametrize(
    ("name", "directory", "feature_count", "class_count"),
    [("rtiot2022", "rt-iot2022", 82, 12), ("nfbotiot", "nf-bot-iot-v2", 41, 5)],
)
def test_iot_dataset_feature_and_class_counts(run_cli, name, directory, feature_count, class_count):
    run_cli(
        f"data={name}",
        f"data.path={DATA_DIRECTORY / directory}",
        *FAST_OVERRIDES,
        "hydra.run.dir=run",
    )
    assert pd.read_parquet("run/synthetic.parquet").shape[1] == feature_count + 1
    assert len(json.loads(Path("run/metrics.json").read_text())["rows"]["train"]) == class_count


@pytest.mark.parametrize(
    ("name", "class_count", "rare_class_count"),
    [("unsw", 5, 2), ("cic", 9, 5), ("rtiot", 7, 3), ("nfbotiot", 5, 2), ("nslkdd", 5, 2)],
)
def test_suite_dataset_class_counts(monkeypatch, name, class_count, rare_class_count):
    monkeypatch.setattr(pooch, "create", None)  # disables downloads
    dataset = prepare_dataset(DataSpec.from_name(f"suite_{name}", cap=10))
    counts = dataset.train.counts
    assert len(counts) == len(dataset.test.counts) == class_count
    assert [counts[rare] for rare in dataset.rare] == [10] * rare_class_count
    assert max(counts.values()) <= 8000
