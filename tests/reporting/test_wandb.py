"""The real W&B client against a mock server on loopback."""

import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wandb
from conftest import FAST_OVERRIDES, ROOT
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from wandb_server import WandbServer

from nidaug.errors import InputError
from nidaug.files import CONFIG_DIRECTORY
from nidaug.reporting import wandb_run
from nidaug.reporting.tracking import flatten_mapping
from nidaug.tasks.instantiate import open_tracker

API_KEY = "k" * 40
TREE_OVERRIDES = (
    *FAST_OVERRIDES,
    *("logger=wandb", "data.path=flows.csv", "data.label=label", "data.normal=browsing"),
    *("augmenter=none", "detector=lightgbm", "hydra.run.dir=run"),
)
NETWORK_OVERRIDES = (
    *TREE_OVERRIDES,
    *("augmenter=m2m_vaegan", "augmenter.backbone=mlp", "detector=cnn", "report=true"),
)
LOGGER_CONFIG = OmegaConf.to_container(OmegaConf.load(CONFIG_DIRECTORY / "logger/wandb.yaml"))


@pytest.fixture
def server(working_directory, flows, monkeypatch):
    """Yield a server that W&B's settings file names, for a user who is logged out."""
    flows.assign(
        service="secret-" + flows["service"], packets=flows["packets"] + 765432100000
    ).to_csv("flows.csv", index=False)
    for name in set(os.environ) - {"WANDB_ERROR_REPORTING"}:
        if name.startswith("WANDB_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(working_directory / "home"))
    monkeypatch.setenv("NETRC", str(working_directory / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(working_directory))
    with WandbServer() as server:
        Path("settings").write_text(f"[default]\nbase_url = {server.url}\n")
        assert wandb.setup().settings.base_url == server.url
        wandb.teardown()
        yield server
        server.end_outage()
        wandb.teardown()
        server.shutdown()


@pytest.fixture
def credentials(server, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", API_KEY)


@pytest.fixture
def short_timeouts(monkeypatch):
    for name in ("WANDB_HTTP_TIMEOUT", "WANDB_INIT_TIMEOUT", "WANDB_FINISH_TIMEOUT"):
        monkeypatch.setenv(name, "2")


def run_wandb_command(*arguments):
    command = [sys.executable, "-m", "wandb", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
    assert process.returncode == 0, process.stderr


def log_in(server):
    run_wandb_command("login", "--host", server.url, API_KEY)
    server.requests.clear()


def run_printed_sync_command(output):
    run_wandb_command(*shlex.split(output.partition("To upload: wandb ")[2].splitlines()[0]))


def open_wandb_tracker(group=None, directory="run", **options):
    """Open a tracker as a job does, with `options` as the `logger.*` overrides."""
    logger_config = LOGGER_CONFIG | {"mode": "auto"} | options
    Path(directory).mkdir(exist_ok=True)
    return open_tracker(
        logger_config, Path(directory), {"seed": 0}, name="job", group=group, job_type="train"
    )


def get_config(server):
    configs = [upsert.get("config") for upsert in server.get_variables("UpsertBucket")]
    config = json.loads([*filter(None, configs)][-1])
    return {key: entry["value"] for key, entry in config.items()}


def get_summary(server):
    return server.get_streamed_records("wandb-summary.json")[-1]


def get_table(server, key):
    table = json.loads(server.get_uploads()[get_summary(server)[key]["path"]])
    return pd.DataFrame(table["data"], columns=table["columns"])


def assert_run_is_complete(server):
    history = {key for row in server.get_streamed_records("wandb-history.jsonl") for key in row}
    for stage in ("pretrain", "finetune", "detector"):
        assert {f"{stage}/train/loss", f"{stage}/val/loss"} <= history
    assert "detector/val/macro_f1" in history
    config = get_config(server)
    assert config["augmenter_backbone"] == "mlp"
    assert type(config["augmenter_module_kl_weight"]) in (int, float)
    charts = config["_wandb"]["visualize"]
    assert {name: chart["panel_config"]["panelDefId"] for name, chart in charts.items()} == {
        "confusion_matrix": "wandb/confusion_matrix/v1",
        "precision_recall": "wandb/area-under-curve/v0",
        "roc": "wandb/area-under-curve/v0",
    }
    for key in ("confusion_matrix_table", "precision_recall_table", "per_class"):
        assert len(get_table(server, key))


@pytest.mark.usefixtures("credentials")
def test_online_run_uploads_documented_files_and_no_feature_values(server, run_cli):
    assert f"W&B: {server.url}" in run_cli(*NETWORK_OVERRIDES, "report=false")
    assert_run_is_complete(server)
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert get_summary(server)["test/macro_f1"] == metrics["macro_f1"]
    payload = b"".join(body for _, body in server.requests)
    markers = b"secret-", b"7654321000", b"7.654321", b"\x89PNG", b"model.json"
    assert not [marker for marker in markers if marker in payload]
    manual = (ROOT / "docs/wandb.md").read_text()
    for name in server.get_uploads():
        assert name.startswith("media/table/") or f"`{name}`" in manual


@pytest.mark.thorough
@pytest.mark.usefixtures("credentials")
def test_documented_settings_omit_machine_metadata(server, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NAME", "private-job")
    for command in ("init", "remote add origin private-remote"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    options = re.findall(r"`\+logger\.settings\.(\w+=\w+)`", (ROOT / "docs/wandb.md").read_text())
    with open_wandb_tracker(settings=OmegaConf.to_container(OmegaConf.from_dotlist(options))):
        pass
    assert set(server.get_uploads()) == {"config.yaml", "wandb-summary.json"}
    upsert = server.get_variables("UpsertBucket")[0]
    assert (upsert["host"], upsert["program"]) == ("NAME", "NAME")
    assert not any(b"private-" in body for _, body in server.requests)


@pytest.mark.thorough
def test_log_model_uploads_model_after_wandb_login(server, run_cli):
    log_in(server)
    run_cli(*TREE_OVERRIDES, "logger.log_model=true", "report=true")
    first_record = server.get_streamed_records("wandb-history.jsonl")[0]
    assert {"trees/train/loss", "trainer/global_step"} <= set(first_record)
    assert server.get_uploads()["model.json"] == Path("run/model/model.json").read_bytes()
    assert not any(b"\x89PNG" in body for _, body in server.requests)


@pytest.mark.thorough
def test_logged_out_run_is_offline_and_syncs_from_its_directory(server, run_cli, working_directory):
    assert "wandb sync" in run_cli(*NETWORK_OVERRIDES)
    assert not server.requests
    (sync_directory,) = working_directory.glob("run/wandb/offline-*")
    moved_directory = sync_directory.rename(working_directory / sync_directory.name)
    for directory in ("run", "home"):
        shutil.rmtree(directory, ignore_errors=True)
    log_in(server)
    run_wandb_command("sync", moved_directory)
    assert_run_is_complete(server)
    assert not server.get_variables("CreateArtifact")


@pytest.mark.thorough
@pytest.mark.usefixtures("credentials")
@pytest.mark.parametrize("mode", ["offline", "disabled"])
def test_mode_in_wandb_settings_overrides_credentials(server, run_cli, working_directory, mode):
    run_wandb_command(mode)
    assert ("wandb sync" in run_cli(*TREE_OVERRIDES)) == (mode == "offline")
    assert any(working_directory.glob("run/wandb/offline-*")) == (mode == "offline")
    assert not server.requests


@pytest.mark.thorough
@pytest.mark.usefixtures("credentials")
def test_sweep_is_one_group_with_one_run_per_job(server, run_cli, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "shared")
    run_cli("-m", *TREE_OVERRIDES, "seed=0,1", "hydra.sweep.dir=trial")
    runs = {run["name"]: run for run in server.get_variables("UpsertBucket") if run["groupName"]}
    assert all(run_id.startswith("shared-") for run_id in runs)
    assert [(run["groupName"], run["displayName"]) for run in runs.values()] == [
        ("trial", name) for name in ("train, seed 0", "train, seed 1", "summary")
    ]


# The triggers are the login, the creation of the run, its first metric, and its exit code.
OUTAGES = [
    pytest.param(
        failure, trigger, marks=[pytest.mark.thorough] * ((failure, trigger) != (503, "train/loss"))
    )
    for failure in (503, "hang", "disconnect")
    for trigger in ("", "UpsertBucket", "train/loss", "exitcode")
]


@pytest.mark.usefixtures("credentials", "short_timeouts")
@pytest.mark.parametrize(("failure", "trigger"), OUTAGES)
def test_outage_prints_sync_command_that_completes_run(
    server, caplog, monkeypatch, failure, trigger
):
    caplog.set_level(logging.INFO, "nidaug")
    monkeypatch.setenv("WANDB_RUN_ID", "fixed")
    server.start_outage(failure, trigger)
    start_time = time.monotonic()
    with open_wandb_tracker() as tracker:
        with tracker.open_log("trees") as log_metrics:
            log_metrics({"train/loss": 0.5}, 0)
        tracker.log_results({"macro_f1": 0.75}, tables={"scores": pd.DataFrame({"f1": [0.75]})})
    assert time.monotonic() - start_time < 25
    server.end_outage()
    server.requests.clear()
    run_printed_sync_command(caplog.text)
    assert get_summary(server)["macro_f1"] == 0.75
    assert get_table(server, "scores")["f1"].tolist() == [0.75]
    assert server.get_streamed_records("wandb-history.jsonl")[0]["trees/train/loss"] == 0.5


@pytest.mark.thorough
@pytest.mark.usefixtures("credentials", "short_timeouts")
@pytest.mark.parametrize("failure", [503, "hang"])
def test_outage_fails_no_sweep_job_or_summary(server, run_cli, failure):
    server.start_outage(failure, trigger="CreateRunFiles")
    overrides = "seed=0,1", "hydra.sweep.dir=sweep", "logger.log_model=true"
    assert run_cli("-m", *TREE_OVERRIDES, *overrides).count("To upload: wandb sync") == 3
    assert pd.read_csv("sweep/summary.csv")["seeds"].max() == 2


@pytest.mark.usefixtures("credentials")
def test_non_retryable_status_prints_warning(server, capsys):
    server.start_outage(404, trigger="file_stream")
    with open_wandb_tracker() as tracker:
        tracker.log_results({"macro_f1": 0.75}, tables={})
    assert "wandb sync" in capsys.readouterr().err


@pytest.mark.usefixtures("working_directory")
def test_settings_and_config_options_are_merged_with_defaults():
    with open_wandb_tracker(settings={"finish_timeout": 60}, config={"site": "lab"}) as tracker:
        settings = tracker.run.settings
        assert (settings.finish_timeout, settings.init_timeout) == (60, 30)
        assert (settings.console, settings.save_code) == ("off", False)
        assert (settings.project, settings.run_name) == ("nidaug", "job")
        assert Path(settings.sync_dir).parent == Path("run/wandb").resolve()
        assert dict(tracker.run.config) == {"seed": 0, "site": "lab"}


def test_environment_overrides_defaults_and_options_override_both(working_directory, monkeypatch):
    for name in ("PROJECT", "NAME", "RUN_GROUP", "JOB_TYPE", "RUN_ID", "DIR"):
        monkeypatch.setenv(f"WANDB_{name}", name.lower())
    with open_wandb_tracker() as tracker:
        run = tracker.run
        assert (run.project, run.name, run.id) == ("project", "name", "run_id")
        assert (run.group, run.job_type) == ("run_group", "job_type")
        assert Path(run.dir).resolve().is_relative_to(working_directory / "dir/wandb")
        assert run.settings.finish_timeout == 30
    with open_wandb_tracker(
        group="sweep", project="option", name="option", dir="option"
    ) as tracker:
        assert (tracker.run.project, tracker.run.name) == ("option", "option")
        assert tracker.run.id.startswith("run_id-")
        assert Path(tracker.run.dir).resolve().is_relative_to(working_directory / "option/wandb")


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    ("options", "message"),
    [({"projet": "x"}, "projet"), ({"settings": {"finish_timeout": "long"}}, "finish_timeout")],
)
def test_invalid_logger_option_raises_input_error(options, message):
    with pytest.raises(InputError, match=message), open_wandb_tracker(**options):
        pass


def test_downsampled_curves_keep_every_class_and_both_endpoints():
    x = np.linspace(0, 1, 400)
    points = wandb_run._tabulate_curves({f"class {i}": (x, x**2) for i in range(60)}, "x", "y")
    assert 0.9 * wandb.Table.MAX_ROWS < len(points) <= wandb.Table.MAX_ROWS
    assert points.groupby("class")["x"].agg(["min", "max"]).to_numpy().tolist() == [[0, 1]] * 60
    np.testing.assert_allclose(points["y"], points["x"] ** 2)


def test_large_confusion_matrix_keeps_nonzero_counts():
    counts = 5 * np.eye(120, dtype=int)
    counts[119, 0] = 1
    table = wandb_run._tabulate_confusion({"classes": range(120), "counts": counts.tolist()})
    assert len(table) == wandb.Table.MAX_ROWS
    assert table["nPredictions"].sum() == counts.sum()
    assert table.query("nPredictions == 1").to_numpy().tolist() == [["119", "0", 1]]


def test_flattened_config_keeps_values_and_types():
    with initialize_config_dir(str(CONFIG_DIRECTORY), version_base="1.3"):
        config = OmegaConf.to_container(compose("config", ["experiment=m2m_nslkdd"]))
    config["extra"] = {"null": None, "flag": True, "large": 2**70, "text": "007", 1: [{"a": 1.0}]}

    def iterate_leaves(node, prefix=""):
        for key, value in node.items():
            if isinstance(value, dict):
                yield from iterate_leaves(value, f"{prefix}{key}_")
            else:
                yield f"{prefix}{key}", repr(value)

    leaves = flatten_mapping(config, "_")
    assert "augmenter_module_critic__target_" in leaves
    assert sorted((key, repr(value)) for key, value in leaves.items()) == sorted(
        iterate_leaves(config)
    )
