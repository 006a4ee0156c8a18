"""Loading the files that a `DataSpec` names, before any filtering or splitting."""

import hashlib

import numpy as np

from nidaug.datasets.download import fetch_official_files
from nidaug.datasets.flows import Dataset
from nidaug.datasets.label_join import validate_rule_matches
from nidaug.datasets.spec import DataSpec, OfficialSet
from nidaug.datasets.table_loader import open_table, read_labelled_flows
from nidaug.errors import InputError
from nidaug.io.scanner import TableScanner, validate_renamed_columns
from nidaug.io.sources import Source, find_sources


def load_dataset(spec: DataSpec) -> Dataset:
    """Read the dataset of `spec`. Its `test` is empty unless there are separate test files."""
    train_sources, test_sources = resolve_train_test_sources(spec)
    scans = [open_table(sources, spec) for sources in (train_sources, test_sources) if sources]
    validate_renamed_columns(*scans)
    dataset, is_synthetic = read_dataset(scans[0], spec)
    if test_sources:
        notes: list[str] = []
        test, is_synthetic = read_labelled_flows(scans[1], spec, notes, train=dataset.train)
        validate_rule_matches(*scans)
        if is_synthetic.all():
            raise InputError(
                f"The test set must have real rows, but all rows of {scans[1].display_name} are "
                "synthetic."
            )
        dataset.test = test.take(~is_synthetic)
        dataset.checksums |= _compute_checksums(test_sources)
        dataset.notes += [f"Test file. {note}" for note in notes]
    elif is_synthetic.any():
        # They were generated from rows that a new split would put in the test set.
        dataset.train = dataset.train.take(~is_synthetic)
        dataset.notes.append(
            f"Rows removed as synthetic: {is_synthetic.sum():,}. To train on them, set "
            "data.test_path to real rows that they were not generated from."
        )
    if spec.official:
        _compare_with_official(dataset, spec, spec.official)
    return dataset


def read_dataset(scan: TableScanner, spec: DataSpec) -> tuple[Dataset, np.ndarray]:
    """Read `scan` as a dataset's training set. Also return a mask of its synthetic rows."""
    notes: list[str] = []
    flows, is_synthetic = read_labelled_flows(scan, spec, notes)
    if not spec.test_path:  # otherwise, a class may have flows in the test file only
        validate_rule_matches(scan)
    title = spec.name if spec.official else scan.display_name
    label_sources = find_sources(spec.labels) if spec.labels else []
    checksums = _compute_checksums([*(file.source for file in scan.files), *label_sources])
    return Dataset(title, flows, flows.take(np.arange(0)), notes, checksums), is_synthetic


def resolve_train_test_sources(spec: DataSpec) -> tuple[list[Source], list[Source]]:
    """Return the training files and the test files of `spec`, downloading them if necessary."""
    if spec.path:
        sources = find_sources(spec.path)
    elif spec.official:
        paths = fetch_official_files(spec.official)
        sources = [source for path in paths for source in find_sources(path)]
    else:
        raise InputError(
            "data.path is not set. Set data.path=FILE data.label=COLUMN, or try experiment=demo."
        )
    if spec.test_path:
        test_sources = find_sources(spec.test_path)
        sources = [source for source in sources if source not in test_sources]
        if not sources:
            raise InputError(
                f"data.path and data.test_path must name different files, got {spec.test_path}."
            )
        return sources, test_sources
    if spec.official and len(spec.official.files) == 2:
        by_name = {source.name.removesuffix(".gz"): source for source in sources}
        if all(name in by_name for name in spec.official.files):
            train, test = (by_name[name] for name in spec.official.files)
            return [train], [test]
    return sources, []


def _compare_with_official(dataset: Dataset, spec: DataSpec, official: OfficialSet) -> None:
    """Correct swapped partitions, and set `dataset.is_official`."""
    if not spec.test_path and len(dataset.test) > len(dataset.train):
        dataset.train, dataset.test = dataset.test, dataset.train
        dataset.notes.append("The partitions' names are swapped: training on the larger one.")
    row_count = len(dataset.train) + len(dataset.test)
    has_official_split = bool(len(dataset.test)) == (len(official.files) == 2)
    dataset.is_official = row_count == official.rows and has_official_split
    if not dataset.is_official:
        dataset.title = f"{spec.name} (not the full official set)"
        dataset.notes.append(
            f"This is not the full official set: it has {row_count:,} rows, and {spec.name} has "
            f"{official.rows:,}. Its metrics are not comparable with published ones."
        )


def _compute_checksums(sources: list[Source]) -> dict[str, str]:
    """Return each file's SHA-256 by its name, or by its path if an earlier file has that name."""
    checksums: dict[str, str] = {}
    for path in dict.fromkeys(source.path for source in sources):
        with path.open("rb") as stream:
            key = str(path) if path.name in checksums else path.name
            checksums[key] = hashlib.file_digest(stream, "sha256").hexdigest()
    return checksums
