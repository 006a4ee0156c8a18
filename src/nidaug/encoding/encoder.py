"""Conversion between a feature matrix and network inputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np

from nidaug.datasets.column_roles import MAX_CATEGORIES
from nidaug.encoding.codecs import Codec, ModeCodec, OneHotCodec, ScaledCodec
from nidaug.encoding.scaling import SCALINGS
from nidaug.encoding.schema import Column, Schema, is_equal_or_nan
from nidaug.errors import InputError, validate_choice
from nidaug.storage import stored

ENCODINGS = ("vgm", "vgm_mixed", *SCALINGS)
_MAX_NUMERIC_CATEGORIES = 20  # of a nominal numeric column, such as a port


class ConstantFeaturesError(InputError):
    """Every feature is constant, so the encoded width is 0."""


@stored("encoder", "codecs")
@dataclass
class RowEncoder:
    """Encodes each column as a scalar followed by a one-hot block, omitting constant columns."""

    codecs: list[Codec]

    @classmethod
    def fit(
        cls,
        feature_matrix: np.ndarray,
        schema: Schema,
        encoding: str,
        *,
        weights: np.ndarray | None = None,
        generative: bool = True,
        max_modes: int | None = None,
        max_quantiles: int | None = None,
    ) -> Self:
        """Fit one codec per column.

        Args:
            feature_matrix: The training rows.
            schema: The schema of `feature_matrix`.
            encoding: The encoding of numeric columns, one of `ENCODINGS`.
            weights: A weight per row.
            generative: One-hot encode nominal numeric columns, such as ports. A detector can use
                them as numbers, but a generator must not interpolate them.
            max_modes: The maximum number of VGM modes per column. Defaults to 10 for `"vgm"` and
                to 4 for `"vgm_mixed"`.
            max_quantiles: The maximum number of quantiles per column. Defaults to 256.
        """
        validate_choice("encoding", [encoding], ENCODINGS)
        if max_modes is not None and not (isinstance(max_modes, Integral) and max_modes > 0):
            raise InputError(f"max_modes must be a positive integer, got {max_modes!r}.")
        if max_quantiles is not None and not (isinstance(max_quantiles, int) and max_quantiles > 1):
            raise InputError(f"max_quantiles must be an integer above 1, got {max_quantiles!r}.")

        def fit_codec(column: Column, values: np.ndarray) -> Codec:
            if column.categories is not None:
                return OneHotCodec.fit(values, weights, MAX_CATEGORIES + 1)
            is_constant = is_equal_or_nan(values, values[0]).all()
            if is_constant or (column.nominal and generative) or not np.isfinite(values).any():
                return OneHotCodec.fit(values, weights, _MAX_NUMERIC_CATEGORIES)
            if encoding in SCALINGS:
                return ScaledCodec.fit(values, encoding, max_quantiles)
            return ModeCodec.fit(
                values, weights, mixed=encoding == "vgm_mixed", max_modes=max_modes
            )

        codecs = [fit_codec(*pair) for pair in zip(schema.columns, feature_matrix.T, strict=True)]
        if not (encoder := cls(codecs)).width:
            raise ConstantFeaturesError(
                f"At least one feature must vary, but all {len(feature_matrix):,} training rows "
                "are identical."
            )
        return encoder

    def _iterate_offsets(self) -> Iterator[tuple[Codec, int, slice]]:
        """Yield each codec with its offset in an encoded row and the slice of its one-hot block."""
        offset = 0
        for codec in self.codecs:
            block_start = offset + codec.has_scalar
            block_stop = block_start + (codec.category_count if codec.category_count > 1 else 0)
            yield codec, offset, slice(block_start, block_stop)
            offset = block_stop

    @property
    def width(self) -> int:
        return max(block.stop for _, _, block in self._iterate_offsets())

    @property
    def blocks(self) -> list[slice]:
        """The slices of the one-hot blocks in an encoded row."""
        return [block for _, _, block in self._iterate_offsets() if block.stop > block.start]

    @property
    def is_signed(self) -> bool:
        """Whether the scalars lie in [-1, 1] instead of [0, 1]."""
        return any(isinstance(codec, ModeCodec) for codec in self.codecs)

    def encode(self, feature_matrix: np.ndarray) -> np.ndarray:
        """Return the float32 encoding of `feature_matrix`, shaped [rows, width]."""
        encoded = np.zeros((len(feature_matrix), self.width), dtype=np.float32)
        columns = zip(self._iterate_offsets(), feature_matrix.T, strict=True)
        for (codec, offset, block), values in columns:
            scalars, categories = codec.encode(values)
            if codec.has_scalar:
                encoded[:, offset] = scalars
            if block.stop > block.start:
                row_indices = np.flatnonzero(categories >= 0)
                encoded[row_indices, block.start + categories[row_indices]] = 1
        return encoded

    def sum_by_column(self, encoded: np.ndarray) -> np.ndarray:
        """Sum `encoded` over the dimensions of each column, giving [rows, columns]."""
        spans = (slice(offset, block.stop) for _, offset, block in self._iterate_offsets())
        return np.column_stack([encoded[:, span].sum(axis=1) for span in spans])

    def decode(self, encoded: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the feature matrix of `encoded`. `rng` samples the infrequent categories."""
        feature_matrix = np.empty((len(encoded), len(self.codecs)), order="F")
        zeros = np.zeros(len(encoded), dtype=int)
        for column_index, (codec, offset, block) in enumerate(self._iterate_offsets()):
            scalars = encoded[:, offset].astype(float) if codec.has_scalar else zeros
            categories = encoded[:, block].argmax(axis=1) if block.stop > block.start else zeros
            feature_matrix[:, column_index] = codec.decode(scalars, categories, rng)
        return feature_matrix
