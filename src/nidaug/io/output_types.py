"""Lossless column types for Parquet and JSON output."""

from collections.abc import Collection, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from nidaug.io.numbers import parse_numbers
from nidaug.io.scanner import TableScanner
from nidaug.io.type_inference import find_icmp_ports, to_trimmed_text

_INTEGER = r"^(0|-?[1-9]\d*)$"
_JSON_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?$"
_EXCEEDS_FLOAT_PRECISION = r"^[-+]?(\d{16,}|0[xX][0-9a-fA-F]{14,})$"


def infer_output_types(scanner: TableScanner, numeric: Collection[str]) -> dict[str, pa.DataType]:
    """Return the narrowest lossless type of each column: an ID such as `007` stays a string.

    Args:
        scanner: The input table. This takes one pass over it.
        numeric: The columns that fall back to float64 instead of string.
    """
    chunk_types: dict[str, set[pa.DataType | None]] = {name: set() for name in scanner.names}
    lossy_as_float = set()
    for chunk in scanner:
        metadata = chunk.metadata
        for name, values in zip(scanner.names, chunk.batch.columns, strict=True):
            dtype = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
            is_text = pa.types.is_string(dtype)
            if is_text or pa.types.is_integer(dtype):
                text = to_trimmed_text(values, metadata.sensor.missing)
                if is_text and values.null_count == len(values):
                    continue
                is_mixed = (
                    name in numeric
                    and metadata.sensor.has_shifted_rows
                    and parse_numbers(text, metadata.decimal).is_text.any()
                )
                is_mixed = is_mixed or find_icmp_ports(chunk, name).any()
                if is_mixed or pc.match_substring_regex(text, _EXCEEDS_FLOAT_PRECISION).true_count:
                    lossy_as_float.add(name)
                if is_text and metadata.location_unit == "line":
                    dtype = _infer_text_type(text, is_json=metadata.is_sparse)
            chunk_types[name].add(dtype)
    output_types = {}
    for name, dtypes in chunk_types.items():
        is_number = name in numeric or dtypes == {pa.int64(), pa.float64()}
        fallback = pa.float64() if is_number and name not in lossy_as_float else pa.string()
        output_types[name] = (dtypes.pop() if len(dtypes) == 1 else None) or fallback
    return output_types


def cast_column(
    values: pa.Array, target_type: pa.DataType, decimal: str, null_tokens: Sequence[str]
) -> pa.Array:
    """Cast `values` to `target_type`, parsing text with `decimal` and `null_tokens`."""
    if not pa.types.is_string(values.type) or pa.types.is_string(target_type):
        return values.cast(target_type, safe=False)
    if pa.types.is_floating(target_type):
        return pa.array(parse_numbers(values, decimal, null_tokens).values, target_type)
    return to_trimmed_text(values, null_tokens).cast(target_type)


def _infer_text_type(text: pa.Array, *, is_json: bool) -> pa.DataType | None:
    """Return an integer type that fits `text`. For JSON, also restore booleans and floats."""
    if _matches_all(text, _INTEGER):
        for dtype in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return text.cast(dtype).type
    if is_json and _matches_all(text, "^(true|false)$"):
        return pa.bool_()
    return pa.float64() if is_json and _matches_all(text, _JSON_NUMBER) else None


def _matches_all(text: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(text, pattern).false_count == 0
