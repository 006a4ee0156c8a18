"""Preparing a loaded dataset for a run: row filtering, the test split and class roles."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from nidaug.datasets.class_roles import assign_class_roles, find_normal_classes, is_normal_name
from nidaug.datasets.flows import Dataset, Flows
from nidaug.datasets.labels import map_labels_to_classes, match_labels, resolve_label
from nidaug.datasets.loading import load_dataset
from nidaug.datasets.sampling import subsample_per_group
from nidaug.datasets.simulator import simulate_flows
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.splits import select_latest_rows, split_for_tuning, split_rows
from nidaug.errors import InputError, validate_choice
from nidaug.io.writer import write_csv

_MIN_ROWS_FOR_SKEW_NOTE = 20
# A class is split by row if it has at most this many distinct rows, repeated this often on average.
_MAX_DISTINCT_ROWS, _MIN_REPEATS = 9, 5
_PREFIX_ROWS = 1000
_FILE_KEYS = ("path", "columns", "encoding", "delimiter", "decimal", "quote")


def prepare_dataset(spec: DataSpec, seed: int = 0) -> Dataset:
    """Load, filter and split a dataset, and assign its class roles.

    Args:
        spec: The dataset's config. Its `split_seed` alone selects the test rows.
        seed: Selects the rows of `data.validation` and `data.cap`.
    """
    dataset, rng = _load_files_or_simulation(spec), np.random.default_rng(seed)
    suggested = _extract_suggested_rows(dataset, spec)
    _split_train_test(dataset, spec)
    if spec.validation:  # validation rows replace the test rows, which the run then never reads
        flows = dataset.train
        dataset.train, dataset.test = split_for_tuning(flows, spec.validation, seed, rng)
        if spec.validation == "rows":
            _split_repetitive_classes(dataset, flows, len(dataset.test) / len(flows), rng)
        dataset.train_overlap_mask = None
        dataset.title += ", scored on validation rows"
    if len(suggested):
        _append_suggested_rows(dataset, suggested)
    if spec.hold_out:
        _hold_out_attacks(dataset, spec.hold_out, spec.normal)
    assign_class_roles(dataset, spec)
    _align_test_classes(dataset, spec)
    if not len(dataset.test):
        raise InputError("The test set is empty. A split needs a class with two distinct rows.")
    cap = spec.cap
    if cap is None and spec.official and not dataset.is_official:
        cap = spec.official.cap_if_partial
    if cap is not None:
        _cap_rare_classes(dataset, cap, rng)
    return dataset


def write_simulated_table(spec: DataSpec, directory: Path) -> DataSpec:
    """Write the simulated rows of `spec` to `directory`, and return a spec that reads that file.

    Every column option then applies to them as it does to a user's table.
    """
    assert spec.simulated_rows
    for key in _FILE_KEYS:
        if value := getattr(spec, key):
            raise InputError(
                f"data.{key}={value!r} describes a file, but the rows are simulated. To read a "
                "file, set data=table."
            )
    path = directory / "simulated.csv"
    write_csv(path, dict(simulate_flows(spec.simulated_rows).items()))
    return replace(spec, simulated_rows=None, path=[str(path)], label=spec.label or "label")


def filter_rows(flows: Flows, spec: DataSpec, notes: list[str], subject: str = "Rows") -> Flows:
    """Return the usable rows of `flows`, with their labels mapped to `spec.classes`.

    Args:
        flows: The rows to filter.
        spec: Selects the filters.
        notes: Receives a note with the row count that each filter removed.
        subject: What the notes call the rows.
    """
    if not len(flows):
        return flows
    is_kept = np.ones(len(flows), dtype=bool)

    def remove_rows(mask: np.ndarray, reason: str) -> None:
        if row_count := (mask & is_kept).sum():
            notes.append(f"{subject} removed {reason}: {row_count:,}.")
        is_kept[mask] = False

    remove_rows(pd.isna(flows.labels), "as unlabelled")
    if spec.drop_non_finite:
        is_finite = is_kept.copy()
        for name in flows.empty_features.select_dtypes("floating"):
            is_finite &= np.isfinite(flows.table[name].to_numpy())
        remove_rows(~is_finite, "for NaN or Infinity")
    if spec.classes and not spec.all_classes:
        classes = map_labels_to_classes(flows.labels, spec.classes)
        is_unmapped = pd.isna(classes) & pd.notna(flows.labels)
        unmapped_labels = ", ".join(sorted(set(flows.labels[is_unmapped])))
        remove_rows(is_unmapped, f"as other classes ({unmapped_labels})")
        flows = replace(flows, labels=classes)
    if spec.drop_duplicates:
        keys = pd.DataFrame({"row": flows.hashes, "class": flows.labels})
        remove_rows(keys.duplicated().to_numpy(), "as duplicates")
    return flows.take(is_kept)


def find_unseen_rows(dataset: Dataset) -> np.ndarray:
    """Return a mask of the test rows in `data.hold_out`, or else of attack types not trained on."""
    test = dataset.test
    if dataset.held_out:
        return _match_class_or_type(test, dataset.held_out)
    # If a test file has no type column, its types are blank or equal to its classes.
    classes = list(dataset.train.counts)
    has_seen_type = match_labels(test.types, ["", *classes, *pd.unique(dataset.train.types)])
    is_seen = has_seen_type & match_labels(test.labels, classes)
    return ~is_seen & ~pd.Index(test.labels).isin(dataset.normal)


def _load_files_or_simulation(spec: DataSpec) -> Dataset:
    if not spec.simulated_rows:
        return load_dataset(spec)
    with TemporaryDirectory(prefix="nidaug-") as directory:
        return replace(load_dataset(write_simulated_table(spec, Path(directory))), title=spec.name)


def _extract_suggested_rows(dataset: Dataset, spec: DataSpec) -> Flows:
    """Remove the suggested rows from `dataset`, and return those of its training set.

    Removing them before the split keeps the split identical between labelling rounds.
    """
    if (is_suggested := dataset.test.is_suggested).any():
        dataset.test = dataset.test.take(~is_suggested)
        dataset.notes.append(f"Suggested rows removed from the test set: {is_suggested.sum():,}.")
    dataset.train, suggested = dataset.train.partition(dataset.train.is_suggested)
    return filter_rows(suggested, spec, dataset.notes, "Suggested rows")


def _append_suggested_rows(dataset: Dataset, suggested: Flows) -> None:
    """Add `suggested` to the training set, and remove its duplicates from the test set."""
    dataset.train = dataset.train.concat(suggested)
    dataset.notes.append(f"Suggested rows, used for training only: {len(suggested):,}.")
    is_copy = np.isin(dataset.test.hashes, suggested.hashes)
    if is_copy.any():
        dataset.test = dataset.test.take(~is_copy)
        dataset.notes.append(f"Test rows removed as copies of suggested rows: {is_copy.sum():,}.")
        if dataset.train_overlap_mask is not None:
            dataset.train_overlap_mask = dataset.train_overlap_mask[~is_copy]


def _split_train_test(dataset: Dataset, spec: DataSpec) -> None:
    """Filter the rows and, unless there is a test file, split them by time or at random."""
    rng = np.random.default_rng(spec.split_seed)
    # Rebinding dataset.train frees the unfiltered copy, which may take gigabytes.
    flows = dataset.train = filter_rows(dataset.train, spec, dataset.notes)
    if max_rows := spec.most_per_class:
        flows = dataset.train = flows.take(subsample_per_group(flows.labels, max_rows, rng))
        dataset.notes.append(f"At most {max_rows:,} random rows of each class are used.")
    if len(dataset.test):
        dataset.test = filter_rows(dataset.test, spec, dataset.notes, "Test rows")
        dataset.train_overlap_mask = pd.Index(dataset.test.hashes).isin(flows.hashes)
        if overlap := dataset.train_overlap_mask.sum():
            dataset.notes.append(
                f"Test rows that are also training rows: {overlap:,} of {len(dataset.test):,}."
            )
    elif flows.times is not None:
        is_late = select_latest_rows(flows.times[flows.table.index], spec.test_size)
        hashes = pd.Index(flows.hashes)
        test_mask = ~hashes.isin(hashes[~is_late])
        for indices in _find_repetitive_classes(flows, dataset.notes):
            test_mask[indices] = is_late[indices]
        copy_count = (is_late & ~test_mask).sum()
        dataset.notes.append(f"Test rows removed as copies of earlier rows: {copy_count:,}.")
        dataset.train, dataset.test = flows.take(~is_late), flows.take(test_mask)
    else:
        if spec.official and dataset.is_official and spec.official.sample < 1:
            flows = flows.take(rng.random(len(flows)) < spec.official.sample)
            dataset.notes.append(f"Sampled {spec.official.sample:.0%} of the rows.")
        dataset.train, dataset.test = split_rows(flows, flows.types, spec.test_size, rng)
        _split_repetitive_classes(dataset, flows, spec.test_size, rng)
        dataset.notes += _describe_skewed_classes(flows.counts, dataset.test.counts, spec.test_size)


def _split_repetitive_classes(
    dataset: Dataset, flows: Flows, fraction: float, rng: np.random.Generator
) -> None:
    """Redo the split of `flows` in `dataset` by row, for the classes with too few distinct rows.

    Each distinct row of such a class gives `fraction` of its copies to the test set.
    """
    if not (repetitive_classes := _find_repetitive_classes(flows, dataset.notes)):
        return
    test_mask = flows.table.index.isin(dataset.test.table.index)
    for indices in repetitive_classes:
        groups = pd.factorize(flows.hashes[indices])[0]
        sizes = np.bincount(groups)
        quotas = np.minimum(np.round(fraction * sizes), sizes - 1)
        test_mask[indices] = False
        test_mask[indices[subsample_per_group(groups, quotas[groups], rng)]] = True
    dataset.train, dataset.test = flows.partition(test_mask)


def _find_repetitive_classes(flows: Flows, notes: list[str]) -> list[np.ndarray]:
    """Return the row indices of each class with too few distinct rows, and add it to `notes`."""
    class_indices, classes = pd.factorize(flows.labels, sort=True)
    result = []
    for class_index, name in enumerate(classes):
        indices = np.flatnonzero(class_indices == class_index)
        if len(pd.unique(flows.hashes[indices[:_PREFIX_ROWS]])) > _MAX_DISTINCT_ROWS:
            continue  # skips a pass over a large class
        distinct_count = len(pd.unique(flows.hashes[indices]))
        if distinct_count <= min(_MAX_DISTINCT_ROWS, len(indices) / _MIN_REPEATS):
            result.append(indices)
            notes.append(
                f"{name} is split by row, because its {len(indices):,} rows have too few distinct "
                f"ones ({distinct_count}). Its metrics measure recall of copies of training rows."
            )
    return result


def _describe_skewed_classes(
    counts: dict[str, int], test_counts: dict[str, int], test_size: float
) -> Iterator[str]:
    for name, count in counts.items():
        fraction = test_counts.get(name, 0) / count
        is_skewed = not test_size / 2 <= fraction <= (1 + test_size) / 2
        if is_skewed and count >= _MIN_ROWS_FOR_SKEW_NOTE:
            yield (
                f"{fraction:.0%} of the {count:,} rows of {name} are test rows, not "
                f"{test_size:.0%}, because duplicate rows are assigned to the same split. "
                "Set data.drop_duplicates=true to avoid this."
            )


def _hold_out_attacks(dataset: Dataset, attacks: list[str], normal: list[str] | None) -> None:
    """Remove the classes or types `attacks` from the training set. The test set is unchanged."""
    train, test = dataset.train, dataset.test
    labels = pd.unique(np.concatenate([train.labels, test.labels, train.types, test.types]))
    attacks = [resolve_label(name, labels) for name in attacks]
    validate_choice("attack class or type", attacks, labels)
    normal = [resolve_label(name, labels) for name in normal or find_normal_classes(train.counts)]
    mask = _match_class_or_type(train, attacks)
    if overlap := set(train.labels[mask]).intersection(normal):
        raise InputError(
            f"data.hold_out must name only attacks, got {attacks}: "
            f"{overlap.pop()!r} is normal traffic."
        )
    dataset.train = train.take(~mask)
    if dataset.train_overlap_mask is not None:
        dataset.train_overlap_mask = pd.Index(test.hashes).isin(dataset.train.hashes)
    # A class is held out too if all of its types are.
    dataset.held_out = [*attacks, *set(train.counts).difference(dataset.train.counts, attacks)]
    dataset.notes.append(f"Training rows held out ({', '.join(attacks)}): {mask.sum():,}.")
    if untested := [name for name in attacks if not _match_class_or_type(test, [name]).any()]:
        dataset.notes.append(f"Held out, but absent from the test set: {', '.join(untested)}.")


def _match_class_or_type(flows: Flows, names: list[str]) -> np.ndarray:
    return match_labels(flows.labels, names) | match_labels(flows.types, names)


def _align_test_classes(dataset: Dataset, spec: DataSpec) -> None:
    """Relabel test-only normal classes as the training set's, and report test-only attacks."""
    training_classes = dataset.train.counts
    test_only = [name for name in dataset.test.counts if name not in training_classes]
    if not spec.normal:
        find_normal_classes(test_only)  # raises on an ambiguous name
    declared = [resolve_label(name, test_only) for name in spec.normal or ()]
    if normal := [name for name in test_only if name in declared or is_normal_name(name)]:
        is_normal = pd.Index(dataset.test.labels).isin(normal)
        labels = np.where(is_normal, dataset.normal[0], dataset.test.labels)
        dataset.test = replace(dataset.test, labels=labels)
        dataset.notes.append(f"Test rows of {', '.join(normal)} are read as {dataset.normal[0]}.")
    if attacks := [name for name in test_only if name not in normal]:
        dataset.notes.append(f"Classes only in the test set, with recall 0: {', '.join(attacks)}.")


def _cap_rare_classes(dataset: Dataset, cap: int, rng: np.random.Generator) -> None:
    """Keep `cap` training rows per rare class, and all suggested rows."""
    train = dataset.train
    is_capped = pd.Index(train.labels).isin(dataset.rare) & ~train.is_suggested
    groups = np.where(train.is_suggested, -1, pd.factorize(train.labels)[0])
    is_surplus = np.ones(len(train), dtype=bool)
    is_surplus[subsample_per_group(groups, np.where(is_capped, cap, len(train)), rng)] = False
    dataset.train, dataset.surplus = train.partition(is_surplus)
    dataset.notes.append(f"Rare classes capped at {cap:,} training rows.")
