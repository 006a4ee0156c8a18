"""Inference of whether a column is numeric or text, and conversion of its raw values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.errors import InputError
from nidaug.io.durations import is_time_of_day
from nidaug.io.metadata import Chunk
from nidaug.io.names import match_columns
from nidaug.io.numbers import (
    ParsedNumbers,
    is_ambiguous,
    is_quantity,
    parse_number,
    parse_numbers,
)
from nidaug.io.sensors import Sensor, matches_any_pattern
from nidaug.io.spill import ChunkedColumn, ColumnGetter, SpillStore

_MAX_EXACT_FLOAT_INTEGER = 2**53
_SAMPLE_SIZE = 100
_BOOLEAN_LITERALS = ["false", "true", "f", "t", "no", "yes", "0", "1"]  # true at odd indices
_NUMBER_LIST = re.compile(r"[\da-fx.]+([;_][\da-fx.]+)+")
_PORT_NAME = "(l4|tcp|udp)?(s|d|src|dst|dest|source|destination)?port"
_DECIMAL_HINT = "Set the decimal separator: data.decimal=. or \"data.decimal=','\"."


def to_trimmed_text(raw_values: pa.Array, null_tokens: Sequence[str] = ()) -> pa.Array:
    """Convert `raw_values` to trimmed strings, with blanks and `null_tokens` as null."""
    trimmed = pc.utf8_trim_whitespace(raw_values.cast(pa.string()))
    return pc.if_else(pc.is_in(trimmed, pa.array(["", *null_tokens])), None, trimmed)


def find_icmp_ports(chunk: Chunk, name: str) -> np.ndarray:
    """Return a mask of the rows in which column `name` has an ICMP `TYPE.CODE` for a port."""
    is_port = matches_any_pattern(name, chunk.metadata.sensor.icmp_ports)
    if not (is_port and pa.types.is_string(chunk.batch[name].type)):
        return np.zeros(len(chunk), dtype=bool)
    text = to_trimmed_text(chunk.batch[name])
    mask = pc.match_substring_regex(text, r"^\d{1,3}\.\d{1,3}$")
    if not pc.utf8_is_digit(text).true_count:  # all ports may be saved as floats, such as 80.0
        for column in match_columns(["proto", "pr"], chunk.batch.schema.names).values():
            protocols = to_trimmed_text(chunk.batch[column])
            mask = pc.and_(mask, pc.match_substring_regex(protocols, r"(?i)icmp|^(1|58)(\.0)?$"))
    return np.array(mask.fill_null(False))


class ColumnBuilder:
    """Accumulates one column's chunks as numbers or as text.

    Args:
        name: The column name.
        is_text: The declared type, or None to infer it from the values.
        notes: Receives a message for each inference decision that the user should know of.
        spill_store: Stores the numeric chunks.
    """

    def __init__(
        self, name: str, is_text: bool | None, notes: list[str], spill_store: SpillStore
    ) -> None:
        self.name, self.is_text, self.notes = name, is_text, notes
        self.is_declared = is_text is not None
        self.numeric_chunks = ChunkedColumn(spill_store)
        self.text_chunks: list[pa.Array] = []

    def add_chunk(self, chunk: Chunk) -> np.ndarray | pa.Array:
        """Append this column of `chunk`, and return its numbers or dictionary-encoded text."""
        raw_values = chunk.batch[self.name]
        if pa.types.is_nested(raw_values.type):
            raise InputError(
                f"Column {self.name!r} must be scalar, got {raw_values.type}. Exclude the column."
            )
        if not self.is_text:
            parsed = self._parse_values(raw_values, chunk)
        if self.is_text is not False:
            text = to_trimmed_text(raw_values, chunk.metadata.sensor.missing)
            self.text_chunks.append(text.dictionary_encode())
        if self.is_text:
            return self.text_chunks[-1]
        self.numeric_chunks.append(_downcast_integers(parsed.values, raw_values))
        return parsed.values

    def flush_column(self) -> ColumnGetter:
        """Return the values added since the last call, and reset the buffers."""
        texts, self.text_chunks = self.text_chunks, []
        numbers, self.numeric_chunks = self.numeric_chunks, ChunkedColumn(self.numeric_chunks.store)
        pa.default_memory_pool().release_unused()  # frees the chunks of previously flushed columns
        # An undetermined column is text if it holds placeholders, such as a service of "-".
        has_placeholders = self.is_text is None and any(len(text.dictionary) for text in texts)
        if not (self.is_text or has_placeholders):
            return numbers
        # Decoded per chunk: a unified dictionary of a million IDs uses more memory than the IDs.
        values = pd.concat([_decode_dictionary(texts.pop(0)) for _ in range(len(texts))]).array
        return lambda rows: values if rows is None else values[rows]

    def _parse_values(self, raw_values: pa.Array, chunk: Chunk) -> ParsedNumbers:
        metadata, null_tokens = chunk.metadata, chunk.metadata.sensor.missing
        if self.is_text is None and _is_text_sample(self.name, raw_values, null_tokens):
            self.is_text = True
            return ParsedNumbers(np.empty(0), np.empty(0))
        parsed = parse_numbers(raw_values, metadata.decimal, null_tokens)
        if (is_icmp := find_icmp_ports(chunk, self.name)).any():
            # This is the port that NetFlow itself exports for ICMP.
            fields = pc.split_pattern(to_trimmed_text(raw_values.filter(is_icmp)), ".").flatten()
            ports = np.array(parsed.values)
            ports[is_icmp] = np.reshape(fields.cast(pa.int64()), (-1, 2)) @ [256, 1]
            parsed = ParsedNumbers(ports, parsed.is_text & ~is_icmp)
        if self.is_declared and parsed.is_text.any():  # a 0/1 feature may be written as booleans
            lowercase = pc.utf8_lower(to_trimmed_text(raw_values, null_tokens))
            indices = pc.index_in(lowercase, pa.array(_BOOLEAN_LITERALS))
            if indices.null_count == lowercase.null_count:
                parsed = parse_numbers(pc.bit_wise_and(indices, 1), ".")
        if metadata.decimal is None and metadata.delimiter == ";":
            # In a semicolon-delimited file, a point is as likely to be a thousands separator.
            ambiguous_mask = pc.match_substring_regex(
                raw_values.fill_null(""), r"^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$"
            )
            parsed.is_text[ambiguous_mask.to_numpy(zero_copy_only=False)] = True
        if parsed.has_si_suffix:
            self._add_note("has K, M, G or T suffixes, which are read as powers of 1,000")
        if parsed.is_text.any():
            self._resolve_mixed_types(raw_values, parsed, chunk)
        elif self.is_text is None and not np.isnan(parsed.values).all():
            self.is_text, self.text_chunks = False, []
        return parsed

    def _resolve_mixed_types(
        self, raw_values: pa.Array, parsed: ParsedNumbers, chunk: Chunk
    ) -> None:
        sensor = chunk.metadata.sensor
        if not self.is_declared and self._is_text_column(raw_values, parsed, sensor):
            if not np.isnan(parsed.values).all() or self.is_text is False:
                self._add_note("mixes numbers and text, and is read as text")
            if self.is_text is False:  # the previous chunks were read as numbers
                self.text_chunks = [
                    pa.array(values, from_pandas=True).cast(pa.string()).dictionary_encode()
                    for values in self.numeric_chunks
                ]
            self.is_text = True
        elif sensor.has_shifted_rows:
            self.is_text = False
            self._add_note("mixes numbers and text, and its text is read as missing")
        else:
            raise _make_parse_error(chunk, self.name, int(parsed.is_text.argmax()))

    def _is_text_column(self, raw_values: pa.Array, parsed: ParsedNumbers, sensor: Sensor) -> bool:
        """Return whether a mixed column is text, as opposed to numeric with invalid values.

        A single non-numeric value counts as a typo, unless it is a port name or a sensor's list.
        """
        is_number = ~np.isnan(parsed.values) & ~parsed.is_text
        texts, numbers = (
            to_trimmed_text(raw_values.filter(mask)[:_SAMPLE_SIZE]).to_pylist()
            for mask in (parsed.is_text, is_number)
        )
        if all(map(is_quantity, texts)):
            return False
        is_port = matches_any_pattern(self.name, [*sensor.ports, _PORT_NAME])
        if is_port and not sensor.has_shifted_rows:
            return True
        has_only_zeros = not any(
            np.nan_to_num(values).any() for values in chain(self.numeric_chunks, [parsed.values])
        )
        if self.is_text is False:
            return has_only_zeros and len(texts) > 1
        is_fixed_width = len(set(map(len, [*texts, *numbers]))) == 1
        is_code = is_fixed_width and any(re.fullmatch(r"0\d+", number) for number in numbers)
        return (
            parsed.is_text.sum() > is_number.sum()
            or (len(texts) > 1 and (has_only_zeros or is_code))
            or bool(sensor.name and all(map(_NUMBER_LIST.fullmatch, texts)))
        )

    def _add_note(self, decision: str) -> None:
        if (note := f"Column {self.name!r} {decision}.") not in self.notes:
            self.notes.append(note)


def _make_parse_error(chunk: Chunk, name: str, row_index: int) -> InputError:
    prefix, value = (
        f"{chunk.get_location(row_index)}: column {name!r}",
        str(chunk.batch[name][row_index]),
    )
    decimal = chunk.metadata.decimal
    if decimal is None and (is_ambiguous(value) or is_ambiguous(value, ".")):
        return InputError(f"{prefix} has {value!r}, whose separator is ambiguous. {_DECIMAL_HINT}")
    if _is_number(value):
        return InputError(
            f"{prefix} has {value!r}, which is not a number with the decimal separator "
            f"{decimal!r}. Fix the value. {_DECIMAL_HINT}"
        )
    return InputError(
        f"{prefix} must be numeric, got {value[:60]!r}. Fix the value, or list the column in "
        "data.categorical or data.drop."
    )


def _is_number(text: str) -> bool:
    return any(parse_number(text, separator) is not None for separator in ".,")


def _decode_dictionary(encoded: pa.Array) -> pd.Series:
    unique = encoded.dictionary.to_pandas(deduplicate_objects=False)
    codes = encoded.indices.fill_null(-1).to_numpy()
    return pd.Series(unique.array.take(codes, allow_fill=True), dtype=unique.dtype)


def _is_text_sample(name: str, raw_values: pa.Array, null_tokens: Sequence[str]) -> bool:
    """Return whether a sample has no numbers, so that IDs and addresses skip the number parser."""
    if not pa.types.is_string(raw_values.type):
        return False
    indices = np.arange(0, len(raw_values), len(raw_values) // _SAMPLE_SIZE + 1)
    sample = to_trimmed_text(raw_values.take(indices), null_tokens).drop_null().to_pylist()
    if is_time_of_day(name, sample):
        return True
    has_number = any(_is_number(text) or is_quantity(text) for text in sample)
    return len(sample) >= _SAMPLE_SIZE // 2 and not has_number


def _downcast_integers(values: np.ndarray, raw_values: pa.Array) -> np.ndarray:
    """Cast integral `values` to the smallest integer dtype, which halves the peak memory."""
    max_magnitude = np.abs(values).max()
    if not max_magnitude < _MAX_EXACT_FLOAT_INTEGER:
        if np.isfinite(max_magnitude) and not pa.types.is_floating(raw_values.type):
            with suppress(pa.ArrowInvalid):  # float64 would round nanosecond timestamps
                return raw_values.cast(pa.int64()).to_numpy()
        return values
    integers = values.astype(np.min_scalar_type(-int(max_magnitude) - 1))
    return integers if (integers == values).all() else values
