"""Train, validation and test splits that keep identical rows in the same split."""

import numpy as np
import pandas as pd

from nidaug.datasets.flows import Flows
from nidaug.datasets.sampling import subsample_per_group
from nidaug.errors import InputError

MONITORING_FRACTION = 0.05  # a validation set of this size is only for learning curves
_MIN_MONITORING_ROWS = 5
_TUNING_FRACTION = 0.25
_TYPE_FOLD_COUNT = 3


def split_rows(
    flows: Flows, strata: np.ndarray, fraction: float, rng: np.random.Generator
) -> tuple[Flows, Flows]:
    """Return a stratified random split of `flows` into training and test rows.

    Args:
        flows: The rows to split.
        strata: Each row's stratum. One with several distinct rows has rows in both splits.
        fraction: The fraction of each stratum's distinct rows to test on.
        rng: The source of randomness.
    """
    return flows.partition(_select_holdout_rows(flows.hashes, strata, fraction, rng))


def split_validation(flows: Flows, fraction: float, seed: int) -> tuple[Flows, Flows]:
    """Split `flows` into training rows and the validation rows that monitor a network's training.

    Args:
        flows: The rows to split. Suggested rows and their duplicates are always training rows.
        fraction: The fraction of each attack type to validate on, rounded down. Up to
            `MONITORING_FRACTION`, a small type gives no rows, since training needs its labels.
        seed: Selects the validation rows.
    """
    mask = np.zeros(len(flows), dtype=bool)
    if fraction:
        hashes, rng = flows.hashes, np.random.default_rng([seed, 1])
        min_rows = _MIN_MONITORING_ROWS if fraction <= MONITORING_FRACTION else 1
        mask = _select_holdout_rows(hashes, flows.types, fraction, rng, min_rows)
        mask &= ~np.isin(hashes, hashes[flows.is_suggested])
    return flows.partition(mask)


def split_for_tuning(
    flows: Flows, mode: str, fold_index: int, rng: np.random.Generator
) -> tuple[Flows, Flows]:
    """Split `flows` into training rows and the rows that `data.validation` scores.

    Args:
        flows: The rows to split.
        mode: `"rows"`, or `"types"` to also hold out whole attack types of multi-type classes.
        fold_index: Selects those types, which are assigned to folds round-robin by size.
        rng: Selects the rows.
    """
    mask = _select_holdout_rows(flows.hashes, flows.types, _TUNING_FRACTION, rng)
    if mode == "types":
        if len(pd.unique(flows.types)) <= len(flows.counts):
            raise InputError(
                "data.validation=types requires a class with several attack types, got one type "
                "per class. Set data.types to their column, or use data.validation=rows."
            )
        for label in pd.unique(flows.labels):
            is_in_class = flows.labels == label
            types_by_size = pd.Series(flows.types[is_in_class]).value_counts().index
            if len(types_by_size) > 1:
                fold_types = types_by_size[fold_index % _TYPE_FOLD_COUNT :: _TYPE_FOLD_COUNT]
                mask |= is_in_class & pd.Index(flows.types).isin(fold_types)
    return flows.partition(mask)


def assign_folds(
    hashes: np.ndarray, strata: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return each row's index among `fold_count` stratified folds.

    Args:
        hashes: Each row's hash. Identical rows of a stratum are in the same fold.
        strata: Each row's stratum. One with a single distinct row gets -1: every fold needs it.
        fold_count: The number of folds.
        rng: The source of randomness.
    """
    fold_indices = np.full(len(hashes), -1)
    for stratum in np.unique(strata):
        codes, uniques = pd.factorize(hashes[strata == stratum])
        if len(uniques) > 1:
            fold_indices[strata == stratum] = rng.permutation(len(uniques))[codes] % fold_count
    return fold_indices


def select_latest_rows(seconds: pd.Series, fraction: float) -> np.ndarray:
    """Return a mask of the latest `fraction` of the times `seconds`."""
    if missing_count := seconds.isna().sum():
        raise InputError(
            f"data.time={seconds.name!r} must be set in every row, got {missing_count:,} blank."
        )
    return (seconds > seconds.quantile(1 - fraction, interpolation="lower")).to_numpy()


def _select_holdout_rows(
    hashes: np.ndarray,
    strata: np.ndarray,
    fraction: float,
    rng: np.random.Generator,
    min_rows: int | None = None,
) -> np.ndarray:
    """Return a mask of `fraction` of each stratum's distinct rows, and never of all of them.

    A stratum's quota is at least 1. With `min_rows` it is rounded down, and is 0 if below that.
    """
    strata = pd.factorize(strata, sort=True)[0]
    # A row that occurs in two strata counts towards the smaller one.
    order = np.argsort(np.bincount(strata)[strata], kind="stable")
    unique_indices = order[~pd.Index(hashes[order]).duplicated()]
    strata = strata[unique_indices]
    sizes = np.bincount(strata)
    quotas = np.maximum(np.round(fraction * sizes), 1)
    if min_rows is not None:
        quotas = np.where(fraction * sizes >= min_rows, np.floor(fraction * sizes), 0)
    selected = subsample_per_group(strata, np.minimum(quotas, sizes - 1)[strata], rng)
    return pd.Index(hashes).isin(hashes[unique_indices[selected]])
