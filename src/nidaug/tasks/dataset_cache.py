"""The last prepared dataset, which the next job of a sweep in this process may reuse."""

from dataclasses import replace

from nidaug.datasets.flows import Dataset
from nidaug.datasets.preparation import prepare_dataset
from nidaug.datasets.spec import DataSpec
from nidaug.tasks.job import Job

_datasets: dict[str, Dataset] = {}


def get_dataset(job: Job, spec: DataSpec) -> Dataset:
    """Return the prepared dataset of `spec` for the seed of `job`. Its fields may be reassigned."""
    if not job.sweep_directory:
        return prepare_dataset(spec, job.seed)
    key = repr((spec, job.seed, job.input_stamps))
    if key not in _datasets:
        clear_dataset_cache()  # first, since two may not fit in memory
        _datasets[key] = prepare_dataset(spec, job.seed)
    return replace(_datasets[key])


def clear_dataset_cache() -> None:
    _datasets.clear()
