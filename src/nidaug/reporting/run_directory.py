"""The files in which a job's directory records what it ran and how it ended."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from nidaug.files import read_json

FORMAT_VERSION = 1
JOB_FILE = "job.json"
METRICS_FILE = "metrics.json"  # written last: a directory that has it is finished
FAILURE_FILE = "failure.txt"
SEARCH_FILE = "optimization_results.yaml"
RESULT_FILES = (METRICS_FILE, FAILURE_FILE, "predictions.csv", "synthetic.parquet", "report.html")
SUMMARY_FILES = (
    "summary.md",
    "summary.csv",
    "summary.tex",
    "summary.png",
    "report.html",
    SEARCH_FILE,
)
# What a job owns whose record predates the list of files.
_DEFAULT_OWNED_FILES = (
    JOB_FILE,
    "config.yaml",
    "logs",
    "model",
    "augmented.csv",
    "simulated.csv",
    *RESULT_FILES,
)
_HYDRA_ESCAPE = re.compile(r"\\(?=[ ,:=()\[\]{}])")


@dataclass(frozen=True)
class JobDirectory:
    """A job's `record` from job.json, and its `metrics` if it finished."""

    path: Path
    record: dict[str, Any]
    metrics: dict[str, Any] | None

    def read_config(self) -> dict[str, Any]:
        file = self.path / "config.yaml"
        return yaml.safe_load(file.read_bytes()) if file.exists() else {}

    def read_failure(self) -> str:
        file = self.path / FAILURE_FILE
        return file.read_text(encoding="utf-8").strip() if file.exists() else "It did not finish."


def read_job_record(directory: Path) -> dict[str, Any]:
    """Return the content of job.json, or an empty dict if nidaug wrote none in `directory`."""
    with suppress(OSError, ValueError, TypeError):
        if "fingerprint" in (record := dict(read_json(directory / JOB_FILE))):
            return record
    return {}


def list_owned_files(directory: Path) -> list[str]:
    """Return the names that earlier jobs wrote in `directory`."""
    record = read_job_record(directory)
    return list(record.get("files", _DEFAULT_OWNED_FILES)) if record else []


def list_job_directories(sweep_directory: Path) -> list[JobDirectory]:
    """Return the jobs in `sweep_directory`, in the order in which the sweep lists them."""
    jobs = []
    for path in sorted(file.parent for file in sweep_directory.glob(f"*/{JOB_FILE}")):
        if record := read_job_record(path):
            metrics = read_json(path / METRICS_FILE) if (path / METRICS_FILE).exists() else None
            jobs.append(JobDirectory(path, record, metrics))
    return sorted(jobs, key=lambda job: job.record["number"])


def read_search_result(sweep_directory: Path) -> dict[str, Any]:
    """Return the result of a finished search, or an empty dict for any other sweep."""
    file = sweep_directory / SEARCH_FILE
    return yaml.safe_load(file.read_text(encoding="utf-8")) if file.exists() else {}


def format_variant_name(overrides: dict[str, str]) -> str:
    """Return the `overrides` that distinguish a job as its name. `variant=NAME` becomes NAME."""
    items = (value if key == "variant" else f"{key}={value}" for key, value in overrides.items())
    return _HYDRA_ESCAPE.sub("", ", ".join(items)) or "default"
