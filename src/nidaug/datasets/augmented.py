"""Writing the input table with synthetic rows appended."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.datasets.column_roles import AUXILIARY_LABEL, SYNTHETIC_COLUMN
from nidaug.datasets.flows import Flows
from nidaug.io.durations import format_duration, parse_duration
from nidaug.io.metadata import Chunk
from nidaug.io.scanner import TableScanner
from nidaug.io.type_inference import to_trimmed_text
from nidaug.io.writer import open_table_writer


def write_augmented_table(
    output: Path, scan: TableScanner, label_column: str, real: Flows, train: Flows, synthetic: Flows
) -> None:
    """Write every input row, then the synthetic rows, with a column that tells them apart.

    Args:
        output: The file to write. Its extension selects the format.
        scan: The input table, whose raw values are copied.
        label_column: The column in which labels are replaced by their normalized form.
        real: Every row of `scan`.
        train: The rows that the augmenter was fitted on. A synthetic row's auxiliary labels are
            the most frequent ones among these rows of its class.
        synthetic: The rows to append.
    """
    classes = np.full(len(real), None, dtype=object)
    classes[train.table.index] = train.labels
    auxiliary_columns = [
        name for name, role in real.excluded_columns.items() if role == AUXILIARY_LABEL
    ]
    auxiliary_labels = []
    notation = _Notation(real, synthetic)
    start = 0
    with open_table_writer(output, scan, list(synthetic.features.select_dtypes("number"))) as write:
        for chunk in scan:
            rows = slice(start, start := start + len(chunk))
            columns = dict(zip(scan.names, chunk.batch.columns, strict=True))
            columns[label_column] = _replace_labels(chunk, label_column, real.labels[rows])
            write(columns | {SYNTHETIC_COLUMN: pa.repeat(0, len(chunk))})
            notation.add_chunk(chunk, rows)
            mask = pd.Index(classes[rows]).isin(pd.unique(synthetic.labels))
            texts = {
                name: to_trimmed_text(columns[name].filter(mask)).to_pylist()
                for name in auxiliary_columns
            }
            auxiliary_labels.append(pd.DataFrame(texts, index=classes[rows][mask], dtype=object))

        columns = {name: pa.nulls(len(synthetic), pa.string()) for name in scan.names}
        for name, values in synthetic.features.items():
            columns[name] = notation.format_column(values)
        columns[label_column] = pa.array(synthetic.labels, pa.string())
        for name, values in pd.concat(auxiliary_labels).items():
            modes = values.groupby(level=0).agg(lambda group: group.mode(dropna=False).iloc[0])
            columns[name] = pa.array(modes.reindex(synthetic.labels), pa.string(), from_pandas=True)
        if len(synthetic):
            write(columns | {SYNTHETIC_COLUMN: pa.repeat(1, len(synthetic))})


class _Notation:
    """How a table writes missing values, infinities and durations, learned from its chunks.

    Another notation would distinguish the synthetic rows, and so leak their class.

    Args:
        real: Every row of the table.
        synthetic: The rows to format.
    """

    def __init__(self, real: Flows, synthetic: Flows) -> None:
        # By column and then by special value, the mask of the real rows that have it.
        self.masks = {
            name: _find_special_values(real.table[name])
            for name, values in synthetic.features.items()
            if _find_special_values(values)
        }
        self.token_counts: dict[tuple[str, str], Counter[str | None]] = defaultdict(Counter)
        self.numeric_columns = list(synthetic.empty_features.select_dtypes("number"))
        self.examples: dict[str, pa.Scalar] = {}  # each numeric column's first raw number
        self.decimal = "."

    def add_chunk(self, chunk: Chunk, rows: slice) -> None:
        """Learn from the raw values of `chunk`, which holds `rows` of the table."""
        if chunk.metadata.decimal == ",":
            self.decimal = ","
        for name, masks in self.masks.items():
            for special_value, mask in masks.items():
                if pa.types.is_string(chunk.batch[name].type):
                    tokens = chunk.batch[name].filter(mask[rows]).value_counts().to_pylist()
                    counts = {item["values"] or None: item["counts"] for item in tokens}
                    self.token_counts[name, special_value].update(counts)
        for name in set(self.numeric_columns) - set(self.examples):
            raw_values = chunk.batch[name].drop_null()
            if pa.types.is_string(raw_values.type):
                raw_values = raw_values.filter(pc.match_substring_regex(raw_values, r"\d"))
            if len(raw_values):
                self.examples[name] = raw_values[0]

    def format_column(self, values: pd.Series) -> pa.Array:
        """Convert the synthetic `values` of a feature to the notation of its real values."""
        array = pa.array(values, from_pandas=True)
        example = self.examples.get(values.name, pa.scalar(None))
        if pa.types.is_duration(example.type):
            durations = pd.to_timedelta(values, unit="s")
            return pa.array(durations, from_pandas=True).cast(example.type, safe=False)
        if parse_duration(str(example)) is not None:
            finite = values.where(np.isfinite(values))
            texts = finite.map(partial(format_duration, example=str(example)), "ignore")
            array = pa.array(texts, pa.string(), from_pandas=True)
        for special_value, mask in _find_special_values(values).items():
            counts = self.token_counts[values.name, special_value]
            if token := max(counts, key=counts.__getitem__, default=None):
                if pa.types.is_floating(array.type):
                    array = pc.replace_substring(array.cast(pa.string()), ".", self.decimal)
                array = pc.if_else(mask, token, array.cast(pa.string()))
        return array


def _find_special_values(values: pd.Series) -> dict[str, np.ndarray]:
    """Return the mask of each of missing, inf and -inf that occurs in `values`."""
    masks = {"missing": values.isna(), "inf": values.isin([np.inf]), "-inf": values.isin([-np.inf])}
    return {name: mask.to_numpy() for name, mask in masks.items() if mask.any()}


def _replace_labels(chunk: Chunk, label_column: str, labels: np.ndarray) -> pa.Array:
    """Return `labels`, except that a blank label in `chunk` keeps its raw text."""
    raw_labels = chunk.batch[label_column].cast(pa.string())
    is_blank = to_trimmed_text(raw_labels, chunk.metadata.sensor.missing).is_null()
    return pc.if_else(is_blank, raw_labels, pa.array(labels, pa.string()))
