"""Protection against formula injection in CSV output."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_FORMULA_PREFIX = r"\s*[-+=@]"
# Signed numbers, infinities and a single dash are not formulas.
_FORMULA = r"(?!\s*[-+]?(?:[\d.,]*(?:e[-+]?\d+)?|inf(?:inity)?)\s*$)" + _FORMULA_PREFIX
_UNESCAPED, _ESCAPED = (re.compile(f"(?i)^{prefix}(?={_FORMULA})") for prefix in ("", "'"))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return _UNESCAPED.sub("'", text)


def escape_formula_column(values: pa.Array) -> pa.Array:
    """Apply `escape_formula` to each string in `values`."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.type not in (pa.string(), pa.large_string()):
        return values
    # Arrow's regular expressions have no lookahead, so they only prefilter for Python's.
    candidates = values.filter(pc.match_substring_regex(values, f"^{_FORMULA_PREFIX}")).unique()
    if not (formulas := [text for text in candidates.to_pylist() if _UNESCAPED.match(text)]):
        return values
    indices = pc.index_in(values, pa.array(formulas, values.type))
    return pc.coalesce(pa.array(map(escape_formula, formulas), values.type).take(indices), values)


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` adds to `text`."""
    return _ESCAPED.sub("", text)
