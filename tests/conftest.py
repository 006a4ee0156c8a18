import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import Phase, settings

from nidaug import Runtime, TrainingRows, cli
from nidaug.datamodules import FlowDataModule
from nidaug.datasets.simulator import simulate_flows

ROOT = Path(__file__).parents[1]
SHORT_RUNTIME = Runtime(accelerator="cpu", precision="32-true", schedule=0.02)
# The fastest run that still executes every stage.
FAST_OVERRIDES = ("logger=csv", "report=false", "trainer.schedule=0.02", "trainer.accelerator=cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

os.environ |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "OMP_NUM_THREADS": "1"}
torch.set_num_threads(1)  # the tests run in parallel
settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    phases=[Phase.generate],
    derandomize=True,
    database=None,
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def flows():
    return simulate_flows(1200)


@pytest.fixture(scope="session")
def training_data(flows):
    return flows.drop(columns="label"), flows["label"]


@pytest.fixture(scope="session")
def vgm(training_data):
    """Return a VGM-encoded data module, and its first 32 rows and labels."""
    data = FlowDataModule.from_rows(TrainingRows.from_table(*training_data), encoding="vgm")
    batches = data.train_dataloader()
    return data, batches.rows[:32], batches.labels[:32]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """Change to an empty working directory, with empty data and W&B directories."""
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "NIDAUG_DATA"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    return tmp_path


@pytest.fixture
def run_cli(working_directory, monkeypatch, capsys):
    """Return a function that runs the CLI in this process and returns its standard output."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["nidaug", *map(str, arguments)])
        capsys.readouterr()
        cli.main()
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def run_cli_expecting_error(run_cli):
    """Return a function that runs the CLI and returns the error message that it exits with."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            run_cli(*arguments)
        assert isinstance(exit_info.value.code, str)
        return exit_info.value.code

    return run_command


@pytest.fixture
def cases(working_directory):
    """Return a working directory that contains the synthetic files of tests/cases."""
    for case_directory in (ROOT / "tests/cases").iterdir():
        shutil.copytree(case_directory, working_directory, dirs_exist_ok=True)
    return working_directory


def build_command(*arguments):
    """Return the command line that runs the CLI with `arguments`."""
    return [sys.executable, str(ROOT / "run.py"), *map(str, arguments)]


def run_process(*arguments):
    """Run the CLI in a subprocess, which must succeed, and return the completed process."""
    process = subprocess.run(build_command(*arguments), capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout + process.stderr
    return process
