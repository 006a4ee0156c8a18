"""Rejection of the total and average rows that spreadsheets add, which are not flows."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError
from nidaug.io.metadata import Chunk

_AGGREGATE_LABEL = r"(?i)^((grand |sub ?)?totals?|sum|summe|gesamt|average|mean):?$"
_MIN_ROWS = 10


class AggregateRowValidator:
    """Detects aggregate rows in one file from its column sums and maxima and its last rows."""

    def __init__(self, column_count: int) -> None:
        self.row_count = 0
        self.sums, self.maxima = np.zeros((2, column_count))
        self.max_locations = np.full(column_count, "", dtype=object)
        self.tail = np.empty((0, column_count))
        self.last_location = ""

    def add_chunk(self, chunk: Chunk, columns: list[np.ndarray | pa.Array]) -> None:
        """Update the statistics with the parsed `columns` of `chunk`: numbers or encoded text."""
        tail, numeric_columns = np.zeros((min(len(chunk), _MIN_ROWS), len(columns))), []
        for index, values in enumerate(columns):
            if isinstance(values, np.ndarray):
                if not np.isfinite(total := values.sum()):
                    values = np.nan_to_num(values, posinf=0, neginf=0)
                    total = values.sum()
                self.sums[index] += total
                if values[row := int(values.argmax())] > self.maxima[index]:
                    self.maxima[index], self.max_locations[index] = (
                        values[row],
                        chunk.get_location(row),
                    )
                tail[:, index] = values[-len(tail) :]
                numeric_columns.append(values)
        self.row_count += len(chunk)
        self.tail = np.concatenate([self.tail, tail])[-_MIN_ROWS:]
        self.last_location = chunk.get_location(-1)
        for values in columns:
            if isinstance(values, pa.Array):
                _validate_row_labels(chunk, values, numeric_columns)

    def validate_file(self) -> None:
        """Raise if a row is the sum of all other rows, or the last row is their mean."""
        if self.row_count <= _MIN_ROWS:
            return
        is_sum = np.isclose(2 * self.maxima, self.sums, rtol=1e-4, atol=0) & (self.maxima > 0)
        for location, column_count in Counter(self.max_locations[is_sum]).items():
            # Requires most columns: in a binary column with two ones, each is the sum of the rest.
            if column_count >= 2 and 2 * column_count > (self.maxima > 1).sum() > 1:
                raise _make_aggregate_error(location)
        *previous_rows, last_row = self.tail
        is_distinct = (last_row != 0) & (np.array(previous_rows) != last_row).all(axis=0)
        means = (self.sums - last_row) / (self.row_count - 1)
        match_count = (is_distinct & np.isclose(last_row, means, rtol=1e-3, atol=0)).sum()
        if match_count >= 3 and 2 * match_count > is_distinct.sum():
            raise _make_aggregate_error(self.last_location)


def _validate_row_labels(chunk: Chunk, text: pa.Array, numeric_columns: list[np.ndarray]) -> None:
    """Raise if rows labelled like `Total` exceed all others, or only the last row has the label."""
    is_label = pc.match_substring_regex(text.dictionary, _AGGREGATE_LABEL)
    if is_label.true_count:
        mask = is_label.take(text.indices).fill_null(False).to_numpy(zero_copy_only=False)
        is_larger = [
            values[mask].min() > values[~mask].max()
            for values in numeric_columns
            if values[mask].any() and not mask.all()
        ]
        if 2 * sum(is_larger) > len(is_larger) or mask.sum() == mask[-1] == 1:
            raise _make_aggregate_error(chunk.get_location(int(mask.argmax())))


def _make_aggregate_error(location: str) -> InputError:
    return InputError(f"{location} is a total or an average of other rows, not a flow. Remove it.")
