"""`task=summarize`, and the end of every multirun: one comparison from the jobs' directories."""

import logging
from pathlib import Path
from typing import Any

from nidaug.errors import InputError
from nidaug.reporting.summary import MAIN_TABLE_CAPTIONS, build_summary
from nidaug.reporting.summary_files import write_summary
from nidaug.reporting.terminal import BOLD, print_table
from nidaug.tasks.instantiate import open_tracker
from nidaug.tasks.job import Job

_logger = logging.getLogger(__name__)


def run(job: Job) -> None:
    if not job.config["input"]:
        raise InputError("task=summarize needs input=SWEEP_DIRECTORY.")
    summarize_sweep(Path(job.config["input"]).expanduser(), job.config)


def summarize_sweep(sweep_directory: Path, config: Any) -> int:
    """Write, print and log the summary of a sweep. Return the number of jobs that failed."""
    summary = build_summary(sweep_directory, config["baseline"])
    plots = write_summary(sweep_directory, summary)
    _logger.info(f"\n{summary.title}", extra=BOLD)
    if plots:
        for title, table in summary.build_tables().items():
            if title in MAIN_TABLE_CAPTIONS:
                print_table(table)
                _logger.info(MAIN_TABLE_CAPTIONS[title])
        run_names = {
            "name": "summary",
            "group": sweep_directory.resolve().name,
            "job_type": "summary",
        }
        with open_tracker(
            config["logger"], sweep_directory, {"sweep": summary.title}, **run_names
        ) as tracker:
            tracker.log_results({}, tables={"summary": summary.metrics}, plots=plots)
    for line in [
        *summary.format_conclusions(),
        *summary.failures,
        *summary.stale_jobs,
        f"Sweep directory: {sweep_directory.resolve()}",
    ]:
        _logger.info(line)
    return len(summary.failures)
