"""What a data module learns from its training rows, and carries through a checkpoint."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
import torch

from nidaug.datasets.class_roles import find_class_indices
from nidaug.datasets.sampling import compute_balanced_weights
from nidaug.encoding.encoder import RowEncoder
from nidaug.encoding.rows import TrainingRows
from nidaug.encoding.schema import Schema
from nidaug.storage.serialization import Arrays, compute_checksum, deserialize, serialize


class EncodedRowSpec(TypedDict):
    """The width of an encoded row, its one-hot blocks, and whether scalars may be negative."""

    width: int
    blocks: list[list[int]]
    is_signed: bool


class DataShape(EncodedRowSpec):
    """The sizes and classes of a module's data. `normal` and `rare` are indices into `classes`."""

    classes: list[Any]
    counts: list[int]
    normal: list[int]
    rare: list[int]
    checksum: str


def get_row_spec(encoder: RowEncoder) -> EncodedRowSpec:
    blocks = [[block.start, block.stop] for block in encoder.blocks]
    return {"width": encoder.width, "blocks": blocks, "is_signed": encoder.is_signed}


@dataclass
class Preprocessor:
    """The schema, the classes and the encoder of the training rows."""

    schema: Schema
    classes: np.ndarray
    encoder: RowEncoder

    @classmethod
    def fit(
        cls, rows: TrainingRows, encoding: str, *, generative: bool, **options: Any
    ) -> Preprocessor:
        weights = compute_balanced_weights(rows.labels) if generative else None
        encoder = RowEncoder.fit(
            rows.cells, rows.schema, encoding, weights=weights, generative=generative, **options
        )
        return cls(rows.schema, rows.classes, encoder)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Preprocessor:
        arrays = {name: tensor.cpu().numpy() for name, tensor in state["arrays"].items()}
        return cls(*deserialize(state["record"], arrays))

    def to_state(self) -> dict[str, Any]:
        """Return plain values and tensors, which torch loads without running stored code."""
        record, arrays = self._pack()
        return {"record": record, "arrays": {k: torch.tensor(v) for k, v in arrays.items()}}

    @cached_property
    def checksum(self) -> str:
        return compute_checksum(*self._pack())[:16]

    def convert_rows(self, X: Any, y: Any = None) -> TrainingRows:
        return TrainingRows.from_schema(self.schema, self.classes, X, y)

    def get_class_indices(self, names: list[Any]) -> list[int]:
        return find_class_indices(self.classes.tolist(), names)

    def _pack(self) -> tuple[Any, Arrays]:
        arrays: Arrays = {}
        return serialize([self.schema, self.classes, self.encoder], arrays), arrays
