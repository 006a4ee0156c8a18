"""A job's output directory. A job replaces only what an earlier job wrote, and its `output`."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from nidaug.errors import InputError
from nidaug.files import write_json, write_text
from nidaug.io.sources import STDIO_PATH
from nidaug.reporting import run_directory
from nidaug.reporting.run_directory import FAILURE_FILE, JOB_FILE, METRICS_FILE, RESULT_FILES
from nidaug.tasks.backup import restore_interrupted_logs, restore_on_failure
from nidaug.tasks.job import Job

_COMMON_FILES = (JOB_FILE, "config.yaml", METRICS_FILE, FAILURE_FILE)
_TRAINING_FILES = (*_COMMON_FILES, "logs", "synthetic.parquet", "report.html")
_logger = logging.getLogger(__name__)


def uses_training_directory(job: Job) -> bool:
    """Return whether `job` applies a model inside a training run's directory, which it keeps."""
    owned_files = run_directory.list_owned_files(job.directory)
    return job.config["task"] in ("predict", "suggest") and "synthetic.parquet" in owned_files


@contextmanager
def lock_output_directory(job: Job) -> Iterator[None]:
    """Reserve the directory of `job`, and restore an earlier run's results if the block fails.

    Raises before any work if the job would replace an input or a file that no run wrote.
    """
    with ExitStack() as stack:
        if output_names := _list_output_names(job):
            _validate_outputs(job)
            try:
                stack.enter_context(FileLock(job.directory / ".lock", timeout=0))
            except Timeout:
                raise InputError(
                    f"Another run is using {job.directory}. Choose another hydra.run.dir."
                ) from None
            if not (job.sweep_directory or uses_training_directory(job)):
                stack.enter_context(restore_on_failure(job, output_names))
        yield


def initialize_output_directory(job: Job) -> None:
    """Record `job`, and remove an earlier job's results, so that the two are never mixed."""
    directory = job.directory
    owned_files = run_directory.list_owned_files(directory)
    files = sorted({*owned_files, *_list_output_names(job)})
    if uses_training_directory(job):
        write_json(
            directory / JOB_FILE, run_directory.read_job_record(directory) | {"files": files}
        )
        return
    if owned_files:
        inputs = {file.resolve() for file in _list_inputs(job)}
        for name in set(RESULT_FILES) & set(owned_files):
            if (directory / name).resolve() not in inputs:
                (directory / name).unlink(missing_ok=True)
        for temporary_directory in directory.glob(".writing-*"):
            shutil.rmtree(temporary_directory)
    restore_interrupted_logs(job)
    record = {
        "format_version": run_directory.FORMAT_VERSION,
        "sweep": job.choices["sweep"] or "Sweep",
        "number": job.index,
        "seed": job.config["seed"],
        "overrides": job.overrides,
        "baseline": job.config["baseline"],
        "fingerprint": job.fingerprint,
        "files": files,
    }
    write_json(directory / JOB_FILE, record)
    write_text(directory / "config.yaml", OmegaConf.to_yaml(job.config))


def record_failure(job: Job, reason: str) -> None:
    write_text(job.directory / FAILURE_FILE, reason + "\n")
    _logger.error("%s failed: %s", job.name, reason)


def remove_checkpoints(job: Job) -> None:
    for directory in job.checkpoint_directory.parent.glob("job-*"):
        shutil.rmtree(directory)
    with suppress(OSError):  # it is absent, or holds the user's files
        job.checkpoint_directory.parent.rmdir()


def _list_output_names(job: Job) -> tuple[str, ...]:
    """Return the names in the job's directory that it may write or remove."""
    task, has_output = job.config["task"], bool(job.config.get("output"))
    if task == "train":
        return (*_TRAINING_FILES, "predictions.csv", "model")
    if task == "augment":
        simulated = ["simulated.csv"] if job.config["data"].get("simulated_rows") else []
        return (*_TRAINING_FILES, *simulated, *([] if has_output else ["augmented.csv"]))
    if task in ("predict", "suggest"):
        names = () if uses_training_directory(job) else _COMMON_FILES
        if has_output or job.config["input"] == STDIO_PATH:
            return names
        return (*names, "labelled.csv" if task == "predict" else "to-label.csv")
    return ()


def _list_inputs(job: Job) -> list[Path]:
    model = Path(str(job.config.get("model"))).expanduser()
    return [*job.data_files, *model.glob("model.json"), *model.glob("model/model.json")]


def _validate_outputs(job: Job) -> None:
    owned_files = run_directory.list_owned_files(job.directory)
    outputs = [job.directory / name for name in _list_output_names(job)]
    if foreign_names := [
        path.name for path in outputs if path.name not in owned_files and _has_content(path)
    ]:
        raise InputError(
            f"{job.directory} holds {', '.join(foreign_names)}, which no run of nidaug wrote. "
            "Choose another hydra.run.dir, or move them."
        )
    if (output := job.config.get("output")) and output != STDIO_PATH:
        output = Path(str(output)).expanduser()
        if any(_is_within(output, path) for path in outputs):
            raise InputError(f"output={output} is one of the run's own files. Choose another.")
        outputs.append(output)
    for file in _list_inputs(job):
        if any(_is_within(file, path) for path in outputs):
            raise InputError(
                f"{file} is an input, and is never replaced. Choose another output or "
                "hydra.run.dir."
            )


def _has_content(path: Path) -> bool:
    return any(path.glob("[!.]*")) if path.is_dir() else path.exists() or path.is_symlink()


def _is_within(file: Path, target: Path) -> bool:
    """Return whether `file` is `target` or lies under it, through any link."""
    paths = [file.resolve(), *file.resolve().parents]
    if not target.exists():
        return target.resolve() in paths
    return any(path.exists() and path.samefile(target) for path in paths)
