"""The Hydra callback that ends every multirun with a summary."""

import sys
import traceback
from pathlib import Path
from typing import Any, ClassVar

from hydra.experimental.callback import Callback
from omegaconf import DictConfig


class SweepSummary(Callback):
    """Checks the sweep directory before the jobs, and writes the summary after them."""

    pending_configs: ClassVar[list[DictConfig]] = []

    @classmethod
    def summarize_pending(cls) -> None:
        """Summarize a sweep that an error or an interrupt ended. Hydra skips the hook then."""
        for config in cls.pending_configs[:]:
            cls().on_multirun_end(config)

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        from nidaug.reporting.run_directory import SEARCH_FILE, SUMMARY_FILES, list_job_directories

        directory = Path(config.hydra.sweep.dir)
        existing_files = [name for name in SUMMARY_FILES if (directory / name).exists()]
        if existing_files and not list_job_directories(directory):
            sys.exit(
                f"Error: {directory} holds {', '.join(existing_files)}, which no sweep wrote. "
                "Choose another hydra.sweep.dir."
            )
        (directory / SEARCH_FILE).unlink(missing_ok=True)  # of an earlier search
        self.pending_configs.append(config)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from nidaug.reporting.run_directory import list_job_directories
        from nidaug.reporting.terminal import log_to_terminal
        from nidaug.tasks.dataset_cache import clear_dataset_cache
        from nidaug.tasks.summarize import summarize_sweep

        self.pending_configs.clear()
        clear_dataset_cache()
        if not list_job_directories(directory := Path(config.hydra.sweep.dir)):
            return
        # Hydra turns a callback's exception into a warning, so only an exit reports a failure.
        try:
            with log_to_terminal():
                failure_count = summarize_sweep(directory, config)
        except Exception:
            sys.exit(traceback.format_exc())
        if failure_count:
            sys.exit(
                f"Error: {failure_count} jobs failed. Run again with the same hydra.sweep.dir to "
                "retry."
            )
