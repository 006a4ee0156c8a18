"""Matching categorical values that differ only in formatting."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from nidaug.io.escaping import unescape_formula
from nidaug.io.names import make_column_key
from nidaug.io.numbers import is_missing, parse_number

_INTEGER = re.compile(r"\+?(-?)0*(\d+)([.,]0*)?")
_BOOLEANS = {"true": 1.0, "t": 1.0, "yes": 1.0, "false": 0.0, "f": 0.0, "no": 0.0}
# Zeek's and Argus's flag strings, in which letter case encodes the direction.
_CASE_SENSITIVE_COLUMNS = ("history", "flgs")


def make_category_key(value: Any, column_name: Any = "") -> str:
    """Return a key of `value` that ignores whitespace, integer formatting and, usually, case."""
    text = " ".join(unicodedata.normalize("NFKC", unescape_formula(str(value))).split())
    if match := _INTEGER.fullmatch(text):
        return match[1] + match[2]
    is_case_sensitive = column_name and make_column_key(column_name) in _CASE_SENSITIVE_COLUMNS
    return text if is_case_sensitive else text.casefold()


def parse_category_value(value: Any) -> Any:
    """Parse `value` as None if missing, a float if boolean or numeric, or else its category key."""
    text = make_category_key(value)
    if is_missing(text):
        return None
    candidates = (_BOOLEANS.get(text), parse_number(text, "."), parse_number(text, ","), text)
    return next(candidate for candidate in candidates if candidate is not None)


def count_categories(series: pd.Series) -> pd.Series:
    """Return the row count per category key of `series`, indexed by its most frequent raw value.

    The result is sorted by key, so formatting does not affect its order.
    """
    canonical_forms: dict[str, Any] = {}
    counts: Counter[str] = Counter()
    value_counts = series.value_counts().items()
    for value, count in sorted(value_counts, key=lambda item: (-item[1], str(item[0]))):
        if count and (key := make_category_key(value, series.name)):
            canonical_forms.setdefault(key, value)
            counts[key] += count
    keys = sorted(canonical_forms)
    index = pd.Index([canonical_forms[key] for key in keys], dtype=object)
    return pd.Series([counts[key] for key in keys], index, dtype=int)


def encode_categories(
    series: pd.Series, categories: Sequence[Any], *, has_missing: bool
) -> np.ndarray:
    """Return each value's index in `categories`, -1 if it matches none, and NaN if it is missing.

    Args:
        series: The values, which are matched exactly, else by key, else by parsed value.
        categories: The categories seen in training.
        has_missing: The training data had missing values. If not, one matches a category
            such as `NA` or `-`, which pandas reads as missing.
    """
    by_text = {value: index for index, value in enumerate(categories) if isinstance(value, str)}
    by_key = {
        make_category_key(value, series.name): index for index, value in enumerate(categories)
    }
    parsed_categories = [parse_category_value(value) for value in categories]
    parsed_counts = Counter(parsed_categories)
    by_parsed = {
        value: index
        for index, value in enumerate(parsed_categories)
        if parsed_counts[value] == 1 and not isinstance(value, str)
    }
    missing_code = np.nan if has_missing else by_parsed.get(None, np.nan)

    def encode_value(value: Any) -> float:
        if value in by_text:
            return by_text[value]
        if not (key := make_category_key(value, series.name)):
            return missing_code
        parsed = parse_category_value(value)
        return by_key.get(key, by_parsed.get(parsed, missing_code if parsed is None else -1))

    codes, uniques = pd.factorize(series)
    return np.array([*map(encode_value, uniques.tolist()), missing_code], dtype=float)[codes]
