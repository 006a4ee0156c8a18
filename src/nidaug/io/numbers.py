"""Number parsing with locale-dependent separators, hexadecimals, SI suffixes and durations."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.io.durations import parse_duration

_NULL_TOKENS = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"])
_IPV4_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1?\d?\d)(\.|$)){4}")
_HEXADECIMAL = re.compile(r"0x[0-9a-f]+")
_DIGIT_GROUP_SEPARATOR = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SI_SUFFIXED_NUMBER = re.compile(r"(\d+(?:[.,]\d{1,2})?) ?([KMGT])")
_QUANTITY = re.compile(r"[-+]?\d+([.,]\d+)? ?(%|[a-zµ/]{1,7})?")
_NUMBER_BY_SEPARATOR = {
    point: re.compile(
        rf"[-+]?(inf(inity)?|((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{point}]\d*)?|[{point}]\d+)"
        r"(e[-+]?\d+)?)"
    )
    for point, group in (".,", ",.")
}
_MAX_VOTES_PER_COLUMN = 50
_SAMPLE_SIZE = 256


@dataclass(frozen=True)
class ParsedNumbers:
    """A parsed column. `values` is NaN where the input is missing or the mask `is_text` is set."""

    values: np.ndarray
    is_text: np.ndarray
    has_si_suffix: bool = False


def detect_decimal_separator(columns: Iterable[pa.Array]) -> str | None:
    """Return the separator of most unambiguous values in a sample of `columns`, or None."""
    votes = dict.fromkeys(_NUMBER_BY_SEPARATOR, 0)
    for values in columns:
        raw_bytes = values.buffers()[2].to_pybytes()
        if b"." in raw_bytes or b"," in raw_bytes:
            is_unambiguous = pc.and_not(
                pc.match_substring_regex(values, r"^\s*[-+]?[\d ]*[.,][\d.,]+([eE][-+]?\d+)?\s*$"),
                pc.match_substring_regex(
                    values, rf"^\s*({_AMBIGUOUS_NUMBER.pattern}|\d+(\.\d+){{3}})\s*$"
                ),
            )
            for text in values.filter(is_unambiguous)[:_MAX_VOTES_PER_COLUMN].to_pylist():
                if len(separators := _find_valid_separators(_normalize_number(text))) == 1:
                    votes[separators[0]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def is_missing(text: str) -> bool:
    """Return whether `text` is blank or a null token such as `NA` or `-`."""
    return _normalize_number(text) in _NULL_TOKENS


def is_quantity(text: str) -> bool:
    """Return whether `text` is a number with an optional unit, such as `1,234`, `12 ms` or `5%`."""
    return _QUANTITY.fullmatch(_normalize_number(text)) is not None


def is_ambiguous(text: str, separator: str = ",") -> bool:
    """Return whether `separator` in `text` could be a decimal or thousands one, as in `1,234`."""
    return separator in text and _AMBIGUOUS_NUMBER.fullmatch(_normalize_number(text)) is not None


def parse_number(text: str, decimal: str | None) -> float | None:
    """Parse `text` with the decimal separator `decimal`, which is None if unknown.

    Returns:
        The number, NaN for a null token, or None if `text` is invalid or ambiguous.
    """
    if match := _SI_SUFFIXED_NUMBER.fullmatch(text.strip()):  # nfdump writes counts as `2.1 M`
        return float(Decimal(match[1].replace(",", ".")) * 1000 ** " KMGT".index(match[2]))
    text = _normalize_number(text)
    if text in _NULL_TOKENS:
        return np.nan
    if _HEXADECIMAL.fullmatch(text):
        return float(int(text, 16))
    separators = [point for point in _find_valid_separators(text) if decimal in (point, None)]
    if not separators:
        return parse_duration(text)
    if decimal is None and is_ambiguous(text):
        return None
    if separators[0] == ",":
        return float(text.replace(".", "").replace(",", "."))
    return float(text.replace(",", ""))


def parse_numbers(
    raw_values: pa.Array, decimal: str | None, null_tokens: Sequence[str] = ()
) -> ParsedNumbers:
    """Parse a column: plain numbers with Arrow, and each other unique value with `parse_number`.

    Args:
        raw_values: The column.
        decimal: The decimal separator, or None if unknown.
        null_tokens: Additional strings that denote a missing value.
    """
    is_text = np.zeros(len(raw_values), dtype=bool)
    if pa.types.is_integer(raw_values.type) or pa.types.is_floating(raw_values.type):
        return ParsedNumbers(_to_float64(raw_values), is_text)
    if pa.types.is_duration(raw_values.type):
        nanoseconds = raw_values.cast(pa.duration("ns")).cast(pa.int64())
        return ParsedNumbers(_to_float64(nanoseconds) / 1e9, is_text)
    strings = raw_values.cast(pa.string())
    for nulls in ([], ["", "-", *null_tokens]) if decimal != "," else ():
        with suppress(pa.ArrowInvalid):
            masked = (
                pc.if_else(pc.is_in(strings, pa.array(nulls)), None, strings) if nulls else strings
            )
            _to_float64(masked[:_SAMPLE_SIZE])  # fails early: a failing full cast is slow
            return ParsedNumbers(_to_float64(masked), is_text)
    encoded = strings.fill_null("").dictionary_encode()
    unique = pc.utf8_trim_whitespace(encoded.dictionary)
    is_plain = pc.match_substring_regex(unique, rf"^-?\d+([{decimal or '.'}]\d+)?$")
    plain_texts = pc.replace_substring(pc.if_else(is_plain, unique, None), ",", ".")
    values, is_text = np.array(_to_float64(plain_texts)), np.zeros(len(unique), dtype=bool)
    slow_indices = np.flatnonzero(~is_plain.to_numpy(zero_copy_only=False))
    texts = unique.take(slow_indices).to_pylist()
    numbers = [np.nan if text in null_tokens else parse_number(text, decimal) for text in texts]
    values[slow_indices] = np.array(numbers, dtype=float)
    is_text[slow_indices] = [number is None for number in numbers]
    codes = encoded.indices.to_numpy()
    has_si_suffix = any(_SI_SUFFIXED_NUMBER.fullmatch(text.strip()) for text in texts)
    return ParsedNumbers(values[codes], is_text[codes], has_si_suffix)


def _to_float64(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _normalize_number(text: str) -> str:
    return _DIGIT_GROUP_SEPARATOR.sub("", text.strip().lower().replace("−", "-"))


def _find_valid_separators(text: str) -> list[str]:
    if _IPV4_ADDRESS.fullmatch(text):  # the points in 192.168.100.200 are not thousands separators
        return []
    return [point for point, pattern in _NUMBER_BY_SEPARATOR.items() if pattern.fullmatch(text)]
