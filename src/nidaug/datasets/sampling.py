"""Class balancing, by sample weights or by subsampling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nidaug.errors import validate_choice, validate_positive

ClassWeight = str | Mapping[Any, float] | None
MAX_ROWS_PER_TYPE = 100_000


def compute_balanced_weights(group_indices: np.ndarray) -> np.ndarray:
    """Return sample weights with a mean of 1 and the same sum for each value of `group_indices`."""
    weights = 1 / np.bincount(group_indices)[group_indices]
    return weights / weights.mean()


def compute_type_weights(class_indices: np.ndarray, type_indices: np.ndarray) -> np.ndarray:
    """Return sample weights that sum to 1 per class, divided equally among its attack types."""
    weights = compute_balanced_weights(type_indices)
    return weights / np.bincount(class_indices, weights)[class_indices]


def compute_class_weights(class_weight: ClassWeight, counts: Mapping[Any, int]) -> np.ndarray:
    """Return one weight per class.

    Args:
        class_weight: `"balanced"`, or weights by class. An omitted class has weight 1.
        counts: The row count of each class, in the order of the result.
    """
    if isinstance(class_weight, str):
        validate_choice("class_weight", [class_weight], ["balanced"])
        sizes = np.array(list(counts.values()))
        return sizes.mean() / sizes
    weights = class_weight or {}
    validate_choice("class", weights, counts)
    validate_positive(**{f"class_weight[{name!r}]": weight for name, weight in weights.items()})
    return np.array([weights.get(name, 1.0) for name in counts], dtype=float)


def subsample_per_group(
    groups: np.ndarray, max_rows: int | np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the sorted indices of a random sample of at most `max_rows` rows per group.

    Args:
        groups: Each row's group, as an integer or a label.
        max_rows: One limit for all groups, or each row's group's limit.
        rng: The source of randomness.
    """
    codes = groups if groups.dtype.kind in "iu" else pd.factorize(groups)[0]
    # The smallest integer dtype saves memory, and NumPy radix-sorts it.
    codes = (codes - codes.min(initial=0)).astype(np.min_scalar_type(np.ptp(np.r_[codes, 0])))
    order = rng.permutation(len(codes))
    order, sizes = order[np.argsort(codes[order], kind="stable")], np.bincount(codes)
    ranks = np.empty(len(codes), dtype=np.int32)
    for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True):
        ranks[order[start : start + size]] = np.arange(size)
    return np.flatnonzero(ranks < max_rows)


def downsample_large_types(
    type_indices: np.ndarray,
    is_calibration_eligible: np.ndarray,
    is_normal: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Subsample each attack type to `MAX_ROWS_PER_TYPE` rows.

    Args:
        type_indices: Each row's attack type.
        is_calibration_eligible: Marks the rows that are an unbiased sample of their type. The
            limit applies to these and to the other rows separately.
        is_normal: Marks normal traffic.
        rng: The source of randomness.

    Returns:
        The indices of the kept rows, and a mask over those that selects an unbiased sample of
        normal traffic: the eligible normal rows, all at the lowest sampling rate of their types.
    """
    strata = 2 * type_indices + is_calibration_eligible
    indices = subsample_per_group(strata, MAX_ROWS_PER_TYPE, rng)
    calibration_mask = (is_calibration_eligible & is_normal)[indices]
    rates = np.minimum(MAX_ROWS_PER_TYPE / np.bincount(strata)[strata[indices]], 1)
    if (min_rate := rates[calibration_mask].min(initial=1)) < 1:
        calibration_mask &= rng.random(len(indices)) * rates < min_rate
    return indices, calibration_mask
