"""The backup of a finished run, which a failed rerun in its directory leaves whole."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nidaug.reporting.run_directory import METRICS_FILE, RESULT_FILES, list_owned_files
from nidaug.tasks.job import Job


@contextmanager
def restore_on_failure(job: Job, output_names: Iterable[str]) -> Iterator[None]:
    """Keep a finished run's `output_names` in `.earlier` until the block succeeds.

    A backup that a killed job left is kept, and restored or removed in the same way.
    """
    directory, backup_directory = job.directory, job.directory / ".earlier"
    owned_files = list_owned_files(directory)
    names = {*output_names, *(name for name in RESULT_FILES if name in owned_files)}
    if METRICS_FILE in owned_files and (directory / METRICS_FILE).exists():
        _remove_path(backup_directory)
        shutil.copytree(
            directory,
            backup_directory,
            ignore=lambda path, entries: set(entries) - names if path == str(directory) else (),
            copy_function=_link_or_copy,
        )
    try:
        yield
    except BaseException:
        # With metrics.json, the directory is either untouched or holds the finished new run.
        if (backup_directory / METRICS_FILE).exists() and not (directory / METRICS_FILE).exists():
            if job.checkpoint_directory.exists() and (directory / "logs").exists():
                with suppress(OSError):  # for a later attempt, which resumes their curves
                    (directory / "logs").rename(job.checkpoint_directory / "logs")
            for name in names | {path.name for path in backup_directory.iterdir()}:
                _remove_path(directory / name)
                with suppress(FileNotFoundError):
                    (backup_directory / name).rename(directory / name)
        _remove_path(backup_directory)
        raise
    _remove_path(backup_directory)


def _link_or_copy(source: str, target: str) -> None:
    """A hard link needs no space, and is safe because a run replaces files and never edits one."""
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def restore_interrupted_logs(job: Job) -> None:
    """Bring back the logs of an attempt that `restore_on_failure` undid, to resume their curves."""
    if (interrupted_logs := job.checkpoint_directory / "logs").exists():
        _remove_path(job.directory / "logs")
        interrupted_logs.rename(job.directory / "logs")
