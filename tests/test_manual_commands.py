"""Every command in the README and the manual, page by page, on short schedules."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import ROOT, build_command
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

from nidaug import read_flows
from nidaug.datasets.simulator import simulate_flows

DATA_DIRECTORY = Path(os.environ.get("NIDAUG_DATA", ".")).resolve()
PAGES = (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
PUBLIC_DATA_PATTERN = re.compile(r"nslkdd|\$UNSW|\$CIC|sweep=(?!.*data=demo)")
COMMAND_PATTERN = re.compile(r"(?:^|\| )(?:nidaug|python run\.py) (.*)")
SLOW_OVERRIDE_PREFIXES = ("hydra.sweeper.n_trials=", "trainer.schedule=", "detector.min_steps=")


def extract_commands(page):
    """Return the indented lines outside fenced code, with continued lines joined."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S).replace("\\\n", "")
    return re.findall(r"^    (\S.*)", text, re.M)


def generate_page_parameters():
    for page in PAGES:
        lines = [line for line in extract_commands(page) if COMMAND_PATTERN.search(line)]
        if page.name == "zeek.md":  # covered by tests/io/test_sensors.py
            continue
        if local_lines := [line for line in lines if not PUBLIC_DATA_PATTERN.search(line)]:
            yield pytest.param(local_lines, id=page.stem, marks=pytest.mark.thorough)
        for index, line in enumerate(line for line in lines if line not in local_lines):
            yield pytest.param([line], id=f"{page.stem}-{index}", marks=pytest.mark.real_data)


def build_fast_arguments(line):
    """Return the CLI arguments of `line`, with a short training schedule."""
    arguments = shlex.split(os.path.expandvars(COMMAND_PATTERN.search(line)[1]), comments=True)
    arguments = [
        argument for argument in arguments if not argument.startswith(SLOW_OVERRIDE_PREFIXES)
    ]
    if "task=predict" in arguments or "task=suggest" in arguments:
        return arguments
    arguments += ["trainer.schedule=0.004", "logger=csv"]
    if PUBLIC_DATA_PATTERN.search(line):
        arguments += ["data.most_per_class=300", "report=false"] * ("report=false" not in arguments)
    if "search=optuna" in arguments:
        arguments += ["hydra.sweeper.n_trials=2"]
    return arguments


@pytest.fixture
def workspace(working_directory, monkeypatch):
    """Create the files that the pages name, and limit each sweep to its first and last job."""
    flows = simulate_flows(1200).replace("browsing", "normal").rename(columns={"label": "Label"})
    flows.to_csv("flows.csv", index=False)
    simulate_flows(300, seed=1).drop(columns="label").to_csv("new.csv", index=False)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, directory in (("NIDAUG_DATA", ""), ("UNSW", "unsw-nb15"), ("CIC", "cic-ids2017")):
        monkeypatch.setenv(name, str(DATA_DIRECTORY / directory))
    (sweeper,) = (cls for cls in Plugins.instance().discover(Sweeper) if "Basic" in cls.__name__)
    split_arguments = sweeper.split_arguments

    def select_first_and_last_job(*arguments):
        (jobs,) = split_arguments(*arguments)
        return [jobs[:: max(len(jobs) - 1, 1)]]

    monkeypatch.setattr(sweeper, "split_arguments", staticmethod(select_first_and_last_job))


@pytest.fixture
def mock_slurm(working_directory, monkeypatch):
    """Mock Slurm with scripts that run an array of two tasks on this machine."""
    programs = {
        "sbatch": "for task in 0 1; do SLURM_JOB_ID=1$task SLURM_ARRAY_JOB_ID=1 "
        'SLURM_ARRAY_TASK_ID=$task bash "$1" &>/dev/null & done; echo Submitted batch job 1',
        "srun": 'exec "${@: -5}"',
        "sacct": "",
    }
    (directory := working_directory / "bin").mkdir()
    for name, script in programs.items():
        (directory / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (directory / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(directory), prepend=os.pathsep)


@pytest.mark.parametrize("lines", list(generate_page_parameters()))
@pytest.mark.usefixtures("workspace", "mock_slurm")
def test_page_commands_succeed(lines, run_cli):
    if not find_spec("ctgan") and "sweep=" in str(lines):
        pytest.skip("needs the ctgan extra")
    log_path = ROOT / "tests/cases/sensors/zeek-conn.log"
    if "conn.log" in str(lines):  # the page assumes a model trained on Zeek logs
        read_flows(log_path).to_csv("new.csv", index=False)
        run_cli(f"data.path={log_path}", "data.label=label", "report=false", "hydra.run.dir=run")
    for line in lines:
        arguments = build_fast_arguments(line)
        if "input=-" in arguments:
            process = subprocess.run(
                build_command(*arguments), input=log_path.read_bytes(), capture_output=True
            )
            assert process.returncode == 0
            assert b"Scan" in process.stdout
            continue
        assert re.search(
            r"Wrote |Macro-F1 \d|macro-F1 is \d|Miss|best trial", run_cli(*arguments)
        ), line


def test_documented_make_targets_exist():
    text = "".join(page.read_text() for page in PAGES)
    targets = set(re.findall(r"(?:`|    |(?:FOLDER|DIRECTORY) )make ([a-z-]+)", text))
    assert {"demo", "test", "bench", "results"} <= targets
    subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)
