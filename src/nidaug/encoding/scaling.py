"""Invertible transforms from a column's training range to [0, 1]."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nidaug.errors import validate_choice
from nidaug.storage import stored

SCALINGS = ("minmax", "log", "quantile")
_DEFAULT_MAX_QUANTILES = 256


@stored("scaling", "knots", "levels", unit="arcsinh_unit")
@dataclass
class Scaling:
    """A piecewise linear map from `knots` to `levels`, after an optional arcsinh transform."""

    knots: np.ndarray
    levels: np.ndarray
    arcsinh_unit: float | None = None

    @classmethod
    def fit(cls, values: np.ndarray, method: str, max_quantiles: int | None = None) -> Self:
        """Fit `method`, one of `SCALINGS`, to a non-empty array of finite `values`."""
        validate_choice("scaling", [method], SCALINGS)
        bounds = np.array([values.min(), values.max()])
        if bounds[0] == bounds[1]:
            return cls(bounds[:1], np.zeros(1))
        if method == "quantile":
            ranks = np.linspace(0, len(values) - 1, max_quantiles or _DEFAULT_MAX_QUANTILES).astype(
                int
            )
            knots = np.unique(np.sort(values)[ranks])
            return cls(knots, np.linspace(0, 1, len(knots)))
        unit = estimate_arcsinh_unit(values) if method == "log" else None
        return cls(apply_arcsinh(bounds, unit), np.array([0.0, 1.0]), unit)

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Scale `values`, clipping those outside the training range, infinities included."""
        return np.interp(apply_arcsinh(values, self.arcsinh_unit), self.knots, self.levels)

    def inverse_transform(self, scaled: np.ndarray) -> np.ndarray:
        return invert_arcsinh(np.interp(scaled, self.levels, self.knots), self.arcsinh_unit)


def estimate_arcsinh_unit(values: np.ndarray) -> float:
    """Return the 5th percentile of the nonzero magnitudes, which makes arcsinh scale-invariant."""
    magnitudes = np.abs(values[values != 0])
    return float(np.quantile(magnitudes, 0.05)) if magnitudes.size else 1.0


def apply_arcsinh(values: np.ndarray, unit: float | np.ndarray | None) -> np.ndarray:
    """Return `arcsinh(values / unit)`, a signed logarithm, or `values` if `unit` is None."""
    return values if unit is None else np.arcsinh(values / unit)


def invert_arcsinh(values: np.ndarray, unit: float | None) -> np.ndarray:
    return values if unit is None else np.sinh(values) * unit
