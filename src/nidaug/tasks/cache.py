"""Reuse of a fitted generator across jobs."""

import hashlib
import shutil
import sys
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from importlib.util import find_spec
from math import inf
from pathlib import Path

import joblib
from filelock import FileLock

from nidaug.augmenters.base import FallbackWarning
from nidaug.augmenters.generator import Generator
from nidaug.encoding.rows import TrainingRows
from nidaug.files import read_json, write_json, write_text
from nidaug.reporting.run_log import capture_warnings, notes
from nidaug.storage.model_directory import MANIFEST_FILE
from nidaug.tasks.run_context import RunContext
from nidaug.training.threads import get_thread_count
from nidaug.user_code import find_targets, is_installed

_LIBRARIES = ("torch", "numpy", "scikit-learn", "lightning")


def fit_with_cache(
    run: RunContext, generator: Generator, rows: TrainingRows, cache_directory: Path
) -> None:
    """Fit `generator` on `rows`, or load an equal fit. A job waits for another's equal fit."""
    entry, tracker = cache_directory / _compute_key(run, generator, rows), run.tracker
    entry.mkdir(parents=True, exist_ok=True)
    with FileLock(entry / "lock"):
        record = (
            read_json(entry / "fit.json") if (entry / "model" / MANIFEST_FILE).exists() else None
        )
        if record and record["sources"] == _hash_sources(record["sources"]):
            for stage, curves in record["curves"].items():
                write_text(tracker.get_curves_path(stage), curves)
                for logger in tracker.create_loggers(stage, inf):
                    logger.finalize("success")
            fitted = type(generator).load(entry / "model")
            generator.__dict__.update(vars(fitted), sampling_strategy=generator.sampling_strategy)
            notes.info(f"Reused the fitted generator from {cache_directory}.")
        else:
            shutil.rmtree(entry / "model", ignore_errors=True)
            with capture_warnings(FallbackWarning) as fallbacks:
                generator.fit_rows(rows, run.runtime)
            record = {
                "curves": {
                    stage: tracker.read_curves(stage).to_csv(index=False)
                    for stage in tracker.stages
                },
                "fallbacks": fallbacks,
                "sources": _hash_sources(_list_source_packages(run)),
            }
            write_json(entry / "fit.json", record)
            generator.save(entry / "model")
    for message in record["fallbacks"]:
        warnings.warn(message, FallbackWarning, stacklevel=1)


def _compute_key(run: RunContext, generator: Generator, rows: TrainingRows) -> str:
    """Hash the inputs of a fit. They include which classes get rows, but not how many."""
    options = generator.get_params()
    options["sampling_strategy"] = sorted(options["sampling_strategy"])
    config, generator_class = run.job.config, type(generator)
    settings = (
        (generator_class.__module__, generator_class.__qualname__, options),
        (config["trainer"], config["callbacks"], generator.uses_torch and run.hardware),
        (get_thread_count(), [version(library) for library in _LIBRARIES]),
        (rows.classes.tolist(), rows.schema),
    )
    splits = [
        (split.cells, split.labels, split.groups) for split in (rows, rows.validation) if split
    ]
    # As text, since a pickle also encodes which equal values are one object.
    return joblib.hash((repr(settings), splits))


def _list_source_packages(run: RunContext) -> set[str]:
    """Return nidaug, the packages that the config names, and all imported code of the user."""
    modules = {
        name: getattr(module, "__dict__", {}).get("__file__")
        for name, module in list(sys.modules.items())
    }
    names = [name for name, file in modules.items() if file and not is_installed(Path(file))]
    names += [*find_targets(run.job.config["augmenter"]), "nidaug"]
    return {name.partition(".")[0] for name in names} - {"torch", "__main__", "__mp_main__"}


def _hash_sources(packages: Iterable[str]) -> dict[str, str]:
    """Hash the Python files of each top-level package or module, without importing it."""
    hashes = {}
    for name in packages:
        try:
            spec = find_spec(name)
        except ValueError:  # a module that was created at run time
            spec = None
        directories = spec.submodule_search_locations if spec else None
        files = [
            file
            for directory in directories or ()
            for file in sorted(Path(directory).rglob("*.py"))
        ]
        files = files or ([Path(spec.origin)] if spec and spec.has_location and spec.origin else [])
        hashes[name] = hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()
    return hashes
