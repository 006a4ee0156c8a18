"""Decoding and strict CSV parsing, shared by the text formats."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nidaug.errors import InputError
from nidaug.io.limits import MAX_LINE_BYTES
from nidaug.io.metadata import EMPTY_ROWS, BatchIterator, ReadOptions
from nidaug.io.sources import Source

_BLOCK_BYTES = MAX_LINE_BYTES
_HEAD_LINES = 200
_NON_ASCII_BYTES = bytes(range(128, 256))
_QUOTE_HINT = "If quotes in this file are literal characters, set data.quote=none."


def detect_encoding(source: Source, options: ReadOptions) -> str:
    """Return `options.encoding`, or detect it from the first non-ASCII block of `source`."""
    if options.encoding:
        return options.encoding
    sample = next((block for block in source.iter_blocks() if not block.isascii()), b"")
    matches = charset_normalizer.from_bytes(
        sample.rstrip(_NON_ASCII_BYTES), threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]
    )
    # Valid UTF-8 takes precedence, even if another encoding scores higher.
    encodings = [match.encoding for match in matches]
    return "utf-8" if "utf_8" in encodings or not encodings else encodings[0]


def iter_lines(source: Source, encoding: str) -> Iterator[str]:
    for block in source.iter_line_blocks(encoding):
        yield from io.StringIO(block.decode(), newline=None)


def read_first_lines(source: Source, encoding: str) -> list[str]:
    return list(islice(iter_lines(source, encoding), _HEAD_LINES))


class BlockStream(io.RawIOBase):
    """A file object over `blocks`. `unterminated_line` holds the bytes after the last newline."""

    def __init__(self, file_name: str, blocks: Iterator[bytes]) -> None:
        self.file_name, self.blocks = file_name, blocks
        self.pending, self.unterminated_line, self.has_quotes = b"", b"", False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        blocks = [self.pending]
        while sum(map(len, blocks)) < size and (block := next(self.blocks, b"")):
            last_break = max(block.rfind(b"\n"), block.rfind(b"\r", -MAX_LINE_BYTES))
            self.unterminated_line = block[last_break + 1 :]
            self.has_quotes |= b'"' in block
            blocks.append(block)
        data = b"".join(blocks)
        self.pending = data[size:]
        return data[:size]


def read_csv_batches(
    stream: BlockStream,
    columns: Sequence[str],
    removed: Counter[str],
    delimiter: str,
    ignore_pattern: str | None,
    quote: str | bool = False,
    skip_rows: int = 0,
) -> BatchIterator:
    """Yield batches of strings with their line numbers. A row of the wrong width is an error.

    Args:
        stream: The UTF-8 input.
        columns: The column names.
        removed: Receives the count of empty rows.
        delimiter: The field delimiter.
        ignore_pattern: A regular expression for lines of the wrong width to skip instead.
        quote: The quote character, or False to disable quoting.
        skip_rows: The number of lines before the first row.
    """
    skipped_records: list[int] = []
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(delimiter + ' \t"\x1a'):
            removed[EMPTY_ROWS] += 1
        elif not (ignore_pattern and re.fullmatch(ignore_pattern, row.text.strip())):
            invalid_rows.append(row)
            return "error"
        skipped_records.append(row.number)
        return "skip"

    # Arrow numbers records. Adding the line breaks inside quoted fields gives line numbers.
    last_record, line_offset = skip_rows, 0
    try:
        for batch in pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(
                column_names=columns,
                skip_rows=skip_rows,
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote,
                newlines_in_values=bool(quote),
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string())),
        ):
            records = last_record + np.arange(1, len(batch) + len(skipped_records) + 1)
            records = records[~np.isin(records, skipped_records)][: len(batch)]
            last_record, line_numbers = int(records.max(initial=last_record)), records + line_offset
            if quote and stream.has_quotes:
                breaks = _count_quoted_line_breaks(batch, line_numbers, stream.file_name, delimiter)
                line_numbers += breaks.cumsum() - breaks
                line_offset += int(breaks.sum())
            yield batch, line_numbers
    except pa.ArrowInvalid as error:
        if invalid_rows:
            row = invalid_rows[0]
            hint = f" {_QUOTE_HINT}" if '"' in row.text else ""
            raise InputError(
                f"{stream.file_name}, line {row.number + line_offset} has {row.actual_columns} "
                f"fields, expected {row.expected_columns}. Fix or remove it: "
                f"{row.text[:60]!r}.{hint}"
            ) from error
        if "straddl" in str(error):
            raise InputError(
                f"{stream.file_name} has an unclosed quote after line {last_record}. {_QUOTE_HINT}"
            ) from error
        if "Empty CSV" not in str(error):
            raise


def _count_quoted_line_breaks(
    batch: pa.RecordBatch, line_numbers: np.ndarray, file_name: str, delimiter: str
) -> np.ndarray:
    """Return each row's number of line breaks inside fields.

    A multi-line field that contains a full row's delimiters is an unclosed quote, and an error.
    """
    breaks, has_unclosed_quote = np.zeros(len(batch), dtype=int), np.zeros(len(batch), dtype=bool)
    for values in batch.columns:
        raw_bytes = values.buffers()[2].to_pybytes()
        if b"\n" in raw_bytes or b"\r" in raw_bytes:
            column_breaks = pc.count_substring_regex(values, r"\r\n|\r|\n").to_numpy()
            delimiter_counts = pc.count_substring(values, delimiter).to_numpy()
            has_unclosed_quote |= (column_breaks > 0) & (delimiter_counts >= batch.num_columns - 1)
            breaks += column_breaks
    if has_unclosed_quote.any():
        index = int(has_unclosed_quote.argmax())
        raise InputError(
            f"{file_name}, line {line_numbers[index] + breaks[:index].sum()} opens a quote that "
            f"spans the next {breaks[index]:,} lines. Close it. {_QUOTE_HINT}"
        )
    return breaks
