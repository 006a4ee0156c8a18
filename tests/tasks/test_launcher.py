"""`launcher=gpu`, whose workers run on the CPU here."""

import json
import os
import signal
from pathlib import Path

import pytest
from conftest import FAST_OVERRIDES

from nidaug.tasks import launcher
from nidaug.tasks.worker import Worker, WorkerDiedError

SWEEP = ("-m", *FAST_OVERRIDES, "data=demo", "data.simulated_rows=600", "hydra.sweep.dir=sweep")
CRASHING_DETECTOR = """
import os, signal
from nidaug import LightGBMDetector

class Crashing(LightGBMDetector):
    def _fit(self, rows, runtime):
        with open("workers.txt", "a") as file:
            print(os.getpid(), file=file)
        if self.random_state == 1 and not os.path.exists("fixed"):
            os.kill(os.getpid(), signal.SIGKILL)
        super()._fit(rows, runtime)
"""


def test_worker_returns_values_and_errors_and_reports_its_death():
    worker = Worker()
    worker.submit(os.getpid)
    assert worker.get_result() == worker.process.pid != os.getpid()
    worker.submit(int, "x")
    with pytest.raises(ValueError, match="'x'"):
        worker.get_result()
    worker.submit(signal.raise_signal, signal.SIGKILL)
    with pytest.raises(WorkerDiedError, match="exit code -9"):
        worker.get_result()


def test_dead_worker_fails_only_its_job(run_cli, run_cli_expecting_error, working_directory):
    (working_directory / "conf").mkdir()
    (working_directory / "crashing.py").write_text(CRASHING_DETECTOR)
    options = ("detector=lightgbm", "detector._target_=crashing.Crashing", "augmenter=none")
    sweep = ("--config-dir=conf", *SWEEP, *options, "launcher=gpu", "hydra.launcher.n_jobs=1")
    assert "1 jobs failed" in run_cli_expecting_error(*sweep, "seed=0,1,2,3")
    seeds = [
        json.loads(path.read_text())["seed"]
        for path in working_directory.glob("sweep/*/metrics.json")
    ]
    assert sorted(seeds) == [0, 2, 3]
    assert "exit code -9" in Path("sweep/summary.md").read_text()
    first, crashed, replacement, last = Path("workers.txt").read_text().split()
    assert first == crashed != replacement == last

    (working_directory / "fixed").touch()
    run_cli(*sweep, "seed=0,1,2,3")
    assert len(Path("workers.txt").read_text().split()) == 5
    assert not list(working_directory.glob("sweep/*/failure.txt"))


@pytest.mark.thorough
def test_parallel_results_equal_serial_results(run_cli, working_directory):
    options = ("augmenter=none", "detector=cnn", "seed=0,1,2", "trainer.threads=1")
    run_cli(*SWEEP, *options, "launcher=gpu")
    run_cli(*SWEEP, *options, "hydra.sweep.dir=serial")
    files = list(working_directory.glob("sweep/*/predictions.csv"))
    assert len(files) == 3
    for file in files:
        assert (
            file.read_text()
            == (working_directory / "serial" / file.parent.name / file.name).read_text()
        )


def test_workers_are_spread_over_visible_gpus(monkeypatch):
    monkeypatch.setattr(launcher, "_list_gpus", lambda: ["4", "7"])
    pool = launcher.WorkerPool(None, None, None, n_jobs=16, jobs_per_gpu=2)
    pool._start_workers(job_count=15)
    for worker in pool.workers:
        worker.submit(os.getenv, "CUDA_VISIBLE_DEVICES")
    assert [worker.get_result() for worker in pool.workers] == ["4", "7", "4", "7"]


def test_invalid_worker_count_is_refused(run_cli_expecting_error):
    message = run_cli_expecting_error(*SWEEP, "launcher=gpu", "hydra.launcher.jobs_per_gpu=0")
    assert "jobs_per_gpu must be a positive integer, got 0" in message
