"""Per-column codecs, which convert between feature values and network inputs.

`encode` returns a scalar and a category index below `category_count` for each value. The index is
-1 for a value that has no category. `decode` is the inverse.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from nidaug.encoding.mixture import MAX_MODES, Mixture, fit_mixture
from nidaug.encoding.scaling import Scaling, apply_arcsinh, estimate_arcsinh_unit, invert_arcsinh
from nidaug.encoding.schema import find_indices
from nidaug.storage import stored

_MIN_POINT_MASS_FRACTION = 0.05
_MIN_POINT_MASS_ROWS = 3
_MAX_MIXED_MODES = 4
_STDS_PER_SCALE = 4


def count_weighted_values(
    values: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted unique values, with NaN last, and the total weight of each."""
    codes, unique_values = pd.factorize(values, sort=True, use_na_sentinel=False)
    return unique_values, np.bincount(codes, weights).astype(float)


@stored("one_hot_codec", common="frequent_values", rare="infrequent_values")
@dataclass
class OneHotCodec:
    """One category per frequent value, and a last category shared by all infrequent values."""

    frequent_values: np.ndarray
    infrequent_values: np.ndarray
    has_scalar: ClassVar[bool] = False

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray | None, max_categories: int) -> Self:
        """Treat the `max_categories` values with the largest total weight as frequent."""
        unique_values, counts = count_weighted_values(values, weights)
        frequent, infrequent = np.split(np.argsort(-counts, kind="stable"), [max_categories])
        return cls(unique_values[np.sort(frequent)], unique_values[infrequent])

    @property
    def category_count(self) -> int:
        return len(self.frequent_values) + bool(len(self.infrequent_values))

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = find_indices(values, np.append(self.frequent_values, self.infrequent_values))
        return np.zeros(len(values)), np.minimum(indices, len(self.frequent_values))

    def decode(self, _: np.ndarray, categories: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        values = np.append(self.frequent_values, np.nan)[categories]
        if (is_infrequent := categories == len(self.frequent_values)).any():
            values[is_infrequent] = rng.choice(self.infrequent_values, is_infrequent.sum())
        return values


@stored("scaled_codec", "scaling", exact="non_finite_values")
@dataclass
class ScaledCodec:
    """A scalar in [0, 1], with one category per non-finite value of the training set."""

    scaling: Scaling
    non_finite_values: np.ndarray
    has_scalar: ClassVar[bool] = True

    @classmethod
    def fit(cls, values: np.ndarray, scaling: str, max_quantiles: int | None = None) -> Self:
        is_finite = np.isfinite(values)
        return cls(
            Scaling.fit(values[is_finite], scaling, max_quantiles), np.unique(values[~is_finite])
        )

    @property
    def category_count(self) -> int:
        return 1 + len(self.non_finite_values)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scalars = np.nan_to_num(self.scaling.transform(values))
        return scalars, find_indices(values, self.non_finite_values) + 1

    def decode(
        self, scalars: np.ndarray, categories: np.ndarray, _: np.random.Generator
    ) -> np.ndarray:
        non_finite = np.append(np.nan, self.non_finite_values)[categories]
        return np.where(categories == 0, self.scaling.inverse_transform(scalars), non_finite)


@stored("mode_codec", "mixture", spans="scales", exact="point_masses", unit="arcsinh_unit")
@dataclass
class ModeCodec:
    """Mode-specific normalization with a variational Gaussian mixture (VGM).

    The category is a point mass or the most probable mode. The scalar is the offset from that
    mode's mean divided by its scale, and lies in [-1, 1] for training values.
    """

    mixture: Mixture
    scales: np.ndarray
    point_masses: np.ndarray
    arcsinh_unit: float | None
    has_scalar: ClassVar[bool] = True

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        weights: np.ndarray | None,
        *,
        mixed: bool,
        max_modes: int | None = None,
    ) -> Self:
        """Fit the mixture. `mixed` keeps frequent values exact, and fits arcsinh of the rest."""
        unique_values, counts = count_weighted_values(values, weights)
        is_point_mass = ~np.isfinite(unique_values)
        if mixed:
            # Without the unweighted count, each value of a tiny class would be a point mass.
            is_repeated = count_weighted_values(values, None)[1] >= _MIN_POINT_MASS_ROWS
            is_point_mass |= is_repeated & (counts >= _MIN_POINT_MASS_FRACTION * counts.sum())
        if is_point_mass.all():
            return cls(Mixture(*np.empty((3, 0))), np.empty(0), unique_values, None)
        unit = estimate_arcsinh_unit(unique_values[~is_point_mass]) if mixed else None
        transformed = apply_arcsinh(unique_values[~is_point_mass], unit)
        max_modes = max_modes or (_MAX_MIXED_MODES if mixed else MAX_MODES)
        mixture = fit_mixture(transformed, counts[~is_point_mass], max_modes)
        mixture = mixture.select_modes(np.unique(mixture.predict_modes(transformed)))
        # Each scale covers the farthest training value of its mode, so that none is clipped.
        modes = mixture.predict_modes(transformed)
        scales = np.maximum(_STDS_PER_SCALE * mixture.stds, np.finfo(float).tiny)
        np.maximum.at(scales, modes, np.abs(transformed - mixture.means[modes]))
        return cls(mixture, scales, unique_values[is_point_mass], unit)

    @property
    def category_count(self) -> int:
        return len(self.point_masses) + len(self.scales)

    def encode(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        codes, unique_values = pd.factorize(values, use_na_sentinel=False)
        categories = find_indices(unique_values, self.point_masses)
        scalars = np.zeros(len(unique_values))
        has_mode = (categories < 0) & np.isfinite(unique_values)
        if len(self.scales):
            transformed = apply_arcsinh(unique_values[has_mode], self.arcsinh_unit)
            modes = self.mixture.predict_modes(transformed)
            scalars[has_mode] = (transformed - self.mixture.means[modes]) / self.scales[modes]
            categories[has_mode] = len(self.point_masses) + modes
        return scalars[codes], categories[codes]

    def decode(
        self, scalars: np.ndarray, categories: np.ndarray, _: np.random.Generator
    ) -> np.ndarray:
        values = np.append(self.point_masses, self.mixture.means)[categories]
        has_mode = categories >= len(self.point_masses)
        offsets = scalars[has_mode] * self.scales[categories[has_mode] - len(self.point_masses)]
        values[has_mode] = invert_arcsinh(values[has_mode] + offsets, self.arcsinh_unit)
        return values


Codec = OneHotCodec | ScaledCodec | ModeCodec
