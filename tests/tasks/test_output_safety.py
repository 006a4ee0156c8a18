"""A failed rerun leaves the earlier run whole, and no task overwrites labels."""

import json
import resource
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import FAST_OVERRIDES

from nidaug.reporting.tracking import Tracker
from nidaug.tasks import train

TRAIN = (
    *FAST_OVERRIDES,
    "data.path=flows.csv",
    "data.label=label",
    "data.normal=browsing",
    "augmenter=none",
    "detector=lightgbm",
    "compare=false",
    "hydra.run.dir=run",
)
PREDICT = ("task=predict", "model=run/model", "output=output.csv")


def read_run_directory():
    files = (path for path in Path("run").rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def finished_run(run_cli, flows):
    flows.to_csv("flows.csv", index=False)
    run_cli(*TRAIN)
    return read_run_directory()


def test_full_disk_keeps_earlier_run_and_names_file(finished_run, run_cli_expecting_error):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        message = run_cli_expecting_error(*TRAIN, "seed=1")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"Cannot write {Path.cwd() / 'run'}" in message
    assert read_run_directory() == finished_run


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_late_failure_restores_model_and_results(error, finished_run, run_cli, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(train, "_report_results", fail)
    with pytest.raises((SystemExit, error)):
        run_cli(*TRAIN, "seed=1")
    assert read_run_directory() == finished_run


def test_interrupt_during_upload_keeps_new_results(finished_run, run_cli, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Tracker, "log_results", interrupt)
    with pytest.raises(SystemExit):
        run_cli(*TRAIN, "seed=1")
    assert read_run_directory().keys() == finished_run.keys()
    assert json.loads(Path("run/metrics.json").read_text())["seed"] == 1


def test_backup_of_killed_rerun_survives_another_failure(finished_run, run_cli_expecting_error):
    shutil.copytree("run", "backup")
    Path("backup").rename("run/.earlier")
    Path("run/metrics.json").unlink()
    run_cli_expecting_error(*TRAIN, "detector.n_trees=0")
    assert read_run_directory() == finished_run


@pytest.mark.usefixtures("finished_run")
def test_predict_replaces_its_own_output_but_never_labels(run_cli, run_cli_expecting_error, flows):
    flows.drop(columns="label").to_csv("new.csv", index=False)
    for name in ("new.csv", "new.csv", "flows.csv", "flows.csv"):
        run_cli(*PREDICT, f"input={name}")
    for labelled, name in ((pd.read_csv("output.csv"), "new.csv"), (flows[:9], "flows.csv")):
        labelled.to_csv("output.csv", index=False)
        content = Path("output.csv").read_bytes()
        assert "output=output.csv holds labels" in run_cli_expecting_error(
            *PREDICT, f"input={name}"
        )
        assert Path("output.csv").read_bytes() == content
