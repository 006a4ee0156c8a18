"""The types that the formats and the scanner share: options, file metadata and chunks."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from nidaug.errors import InputError
from nidaug.io.sensors import Sensor, detect_sensor
from nidaug.io.sources import Source

# Record batches, each with the line number at which each of its rows starts.
BatchIterator = Iterator[tuple[pa.RecordBatch, np.ndarray]]

# Reasons for removing a line, as keys of the counts that the user sees.
COMMENT_LINES = "comment lines"
EMPTY_ROWS = "empty rows"
NON_FLOW_RECORDS = "non-flow records"
TITLE_LINES = "title lines"
TRUNCATED_LINES = "truncated last lines"


def describe_unterminated_line(location: str) -> str:
    """Return the note on a last line that is read, but that may have been truncated."""
    return f"The last line ({location}) has no line terminator, so its last value may be truncated."


class EmptyFileError(InputError):
    """The input has no rows. An empty file among non-empty ones is skipped instead."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides of format detection. An option that is None is detected from the file.

    Attributes:
        columns: The column names of a file without a header.
        encoding: The text encoding.
        delimiter: The field delimiter.
        decimal: The decimal separator, `.` or `,`.
        quote: The quote character `"`, or `none` to disable quoting.
        rename: A mapping from source column names to new ones.
    """

    columns: Sequence[str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    quote: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)


@dataclass(kw_only=True)
class FileMetadata:
    """The detected structure of one file.

    Attributes:
        read_batches: Starts a pass over the rows, counting removed lines by reason in its argument.
        header: The raw header fields, if the file has a header line.
        decimal: The decimal separator, or None until an unambiguous value is read.
        text_columns: The columns that the file declares as non-numeric.
        zeek_types: The `#types` of a Zeek log, or None for other formats.
        header_line_count: The number of lines before the first row, which every pass skips.
        location_unit: The unit of row locations in messages, `line` or `row`.
        is_delimited: Whether this is a CSV-like file, which spreadsheets open directly.
        is_sparse: Whether a column that is null in every row may be absent, as in JSON.
        notes: Messages for the user that a pass has added.
    """

    source: Source
    names: list[str]
    read_batches: Callable[[Counter[str]], BatchIterator]
    header: Sequence[str] = ()
    delimiter: str = ","
    decimal: str | None = "."
    text_columns: Sequence[str] = ()
    zeek_types: Sequence[str] | None = None
    header_line_count: int = 0
    location_unit: str = "line"
    is_delimited: bool = False
    is_sparse: bool = False
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.sensor: Sensor = detect_sensor(self.names)


@dataclass(frozen=True)
class Chunk:
    """A batch of rows from one file. Values are strings, except in files with typed columns."""

    batch: pa.RecordBatch
    metadata: FileMetadata
    line_numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.line_numbers)

    def get_location(self, row_index: int) -> str:
        """Return the file name and line number of the row at `row_index`, for messages."""
        metadata = self.metadata
        return f"{metadata.source.name}, {metadata.location_unit} {self.line_numbers[row_index]}"

    def drop_rows(self, row_indices: np.ndarray) -> Chunk:
        """Return the chunk without the rows at `row_indices`."""
        if not len(row_indices):
            return self
        kept_indices = np.delete(np.arange(len(self)), row_indices)
        return Chunk(self.batch.take(kept_indices), self.metadata, self.line_numbers[kept_indices])

    def make_null_column(self) -> pa.Array:
        """Return a string column with a null for each row."""
        return pa.nulls(len(self), pa.string())
