"""Inferring a column's role (id, address, time, auxiliary label) from its name or its values."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype, is_numeric_dtype

from nidaug.datasets.categories import count_categories
from nidaug.datasets.column_names import find_role_phrase, is_measurement_name
from nidaug.datasets.time_columns import MIN_DISTINCT_VALUES, is_timestamp
from nidaug.io.names import make_column_key
from nidaug.io.sensors import Sensor

AUXILIARY_LABEL = "second label"  # the role's key in the sensors' YAML files
SYNTHETIC_COLUMN = "synthetic"
GUESS_COLUMNS = ("best_guess", "second_guess")  # filled only in rows suggested for labelling
MAX_CATEGORIES = 1000
_MIN_CATEGORY_COVERAGE = 0.9
_MIN_ROWS = 50  # for the tests that depend on how values are distributed
_SAMPLE_SIZE = 1000
_EPHEMERAL_PORT_RANGE = (1024, 65_535)
_MAX_CODES_PER_CLASS = 5

_ENDPOINT = "(s|d|src|dst|dest|source|destination|orig|resp|client|server|local|remote)"
_NAME_PATTERNS = {
    "id": r"(row|flow|record|event|session|conn|pkseq|u|uu|community)?id|unnamed\d+|index|idx"
    r"|no|row(no|num|number)?|indexlevel\d+",
    "address": rf"(ipv[46])?{_ENDPOINT}?(ip|mac|addr|address)(addr|address)?{_ENDPOINT}?"
    r"|id(orig|resp)h",
    "source port": r"(l4|tcp|udp)?(s|src|source|orig|client)(port|pt)|port(src|source)|idorigp",
    "time": r"ts|.*timestamp.*|date|datetime|time|[sl]time|(flow)?(start|end)(time|date)"
    r"|(date)?(first|last)seen|frametime(epoch)?",
    AUXILIARY_LABEL: r".*label.*|(attack|traffic|sub)?(class|category|cat)|target|y|malicious"
    r"|predicted|probability.+"
    r"|(is)?(attack|anomaly|malicious)(type|name|id|family|subcategory|subtype)?|difficulty(level)?",
}
_NOMINAL_NAME = re.compile(
    r"(l4|tcp|udp)?(s|d|ds|src|dst|dest|source|destination)?(port|pt)|id(orig|resp)p|(l[347]|ip)?proto(col)?"
)
_OUTPUT_NAME = re.compile(r"predicted|probability_.+|(best|second)_guess|reason_\d(_value|_usual)?")
_FLOW_FIELD_NAME = re.compile("service|state|flags?|connstate|history")
# In order of precedence: a clock time also matches the IPv6 pattern.
_VALUE_PATTERNS = {
    "time": r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([ t].*)?"
    r"|(.*[\s_t])?\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m| ?z| [a-z]{3,4}|[ +-]+\d+(:\d\d)?)*"
    r"|(\d\d?[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -][\d, ]{2,}",
    "address": r"(\d{1,3}\.){3}\d{1,3}([:/-].*)?|[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}"
    r"|[0-9a-f]{2}(-[0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}",
}


def is_output_column(name: str) -> bool:
    """Return whether `task=predict` or `task=suggest` writes a column called `name`."""
    return _OUTPUT_NAME.fullmatch(name.casefold()) is not None


def make_probability_column_names(classes: Iterable[Any]) -> list[str]:
    """Return the name of the output column that has the probability of each of `classes`."""
    return [f"probability_{name}" for name in classes]


def sample_rows[T: (pd.Series, pd.Index)](rows: T) -> T:
    """Return evenly spaced `rows`, enough to estimate quantiles and correlations."""
    return rows.take(np.arange(0, len(rows), len(rows) // _SAMPLE_SIZE + 1))


def is_nominal_name(name: Any) -> bool:
    """Return whether column `name` has ports or protocol numbers, which cannot be interpolated."""
    return _NOMINAL_NAME.fullmatch(make_column_key(name)) is not None


def is_free_text(counts: pd.Series) -> bool:
    """Return whether the value `counts` have too long a tail for a categorical feature."""
    top_counts = counts[counts > 1].nlargest(MAX_CATEGORIES)
    has_long_tail = top_counts.sum() < _MIN_CATEGORY_COVERAGE * counts.sum()
    return bool(len(counts) > MAX_CATEGORIES and has_long_tail)


def infer_role_from_name(name: Any, sensor: Sensor | None = None) -> str | None:
    """Return the role that `sensor` declares for column `name`, or else one that `name` implies."""
    if sensor and (declared_role := sensor.get_role(name)):
        return declared_role
    key = make_column_key(name)
    return next((role for role, regex in _NAME_PATTERNS.items() if re.fullmatch(regex, key)), None)


def infer_role_from_values(
    column: pd.Series, class_indices: np.ndarray, normal_indices: list[int]
) -> str | None:
    """Return the role of a column whose values would leak the label, or None for a feature.

    Args:
        column: The values to test.
        class_indices: Each row's class.
        normal_indices: The classes that are normal traffic.
    """
    sample = sample_rows(column).dropna()
    if sample.empty:
        return None
    name, has_enough_rows = make_column_key(column.name), len(column) >= _MIN_ROWS
    # A measurement that separates the classes is a good feature, and not label leakage.
    is_measurement = is_measurement_name(column.name)
    if (role := find_role_phrase(column.name)) and _is_consistent_with_role(sample, role):
        return role
    if is_numeric_dtype(column):
        if is_timestamp(sample):
            return "time"
        if not is_measurement and _is_integer_address(sample[sample != 0].astype(float).abs()):
            return "address"
    else:
        for role, regex in _VALUE_PATTERNS.items():
            if sample.astype(str).str.fullmatch(regex, case=False).mean() > 0.5:
                return role
    if has_enough_rows and _is_row_identifier(column, sample):
        return "id"
    if (
        not is_numeric_dtype(column)
        and is_free_text(column.value_counts())
        and is_free_text(count_categories(column))
    ):
        return "free text"
    if not has_enough_rows or is_nominal_name(name) or _FLOW_FIELD_NAME.fullmatch(name):
        return None
    is_label = _is_auxiliary_label(column, class_indices, normal_indices, is_measurement)
    return AUXILIARY_LABEL if is_label else None


def _is_consistent_with_role(sample: pd.Series, role: str) -> bool:
    """Test that `sample` has the values of `role`, and not those of a property derived from it."""
    numbers = pd.to_numeric(sample, errors="coerce").dropna()
    integers = numbers[numbers % 1 == 0]
    is_integer = len(integers) > 0.9 * len(sample)
    if role == "source port":
        return bool(is_integer and integers.between(*_EPHEMERAL_PORT_RANGE).mean() > 0.1)
    is_code = is_integer or (role == "id" and not is_numeric_dtype(sample))
    return is_code and sample.nunique() >= MIN_DISTINCT_VALUES


def _is_integer_address(values: pd.Series) -> bool:
    """Test for IPv4 as integers. Unlike sequence numbers, they repeat or lie in few networks."""
    if len(values) < _MIN_ROWS or (values % 1).any() or values.quantile(0.99) >= 2**32:
        return False
    has_few_networks = (values // 2**16).value_counts().head(8).sum() > 0.6 * len(values)
    has_repeats = values.nunique() < len(values) / 2
    return bool((values >= 2**24).mean() > 0.99 and (has_few_networks or has_repeats))


def _is_row_identifier(column: pd.Series, sample: pd.Series) -> bool:
    """Test for unique text, or a counter in any order."""
    if not is_numeric_dtype(column):
        return sample.is_unique and column.is_unique
    if not (is_integer_dtype(column) and sample.is_unique and column.is_unique):
        return False
    offsets = column.to_numpy() - column.min()
    step_count = offsets.max() // np.gcd.reduce(offsets)
    return bool(step_count < 2 * len(column))


def _is_auxiliary_label(
    column: pd.Series, class_indices: np.ndarray, normal_indices: list[int], is_measurement: bool
) -> bool:
    """Test for a renamed, coarser or finer label, or for codes that each occur in one attack."""
    for step in (len(column) // _SAMPLE_SIZE + 1, 1):  # a sample rejects most columns cheaply
        codes = pd.factorize(column.iloc[::step], use_na_sentinel=False)[0]
        rows = pd.DataFrame({"value": codes, "class": class_indices[::step]})
        pairs = rows.value_counts().reset_index()
        is_normal = pairs["class"].isin(normal_indices)
        normal_values, attack_pairs = pairs["value"][is_normal].unique(), pairs[~is_normal]
        attack_only = pairs[~pairs["value"].isin(normal_values)]
        separates_attacks = len(attack_only) == len(attack_pairs)
        is_coarser = separates_attacks and pairs["class"].is_unique
        is_finer = separates_attacks and pairs["value"].is_unique
        has_attack_codes = len(normal_values) <= 1 and attack_only["value"].is_unique
        if not (is_coarser or is_finer or has_attack_codes):
            return False
    if 10 * len(pairs) > len(column):
        return False
    if is_coarser or (is_finer and not is_numeric_dtype(column)):
        return True
    coded_class_count = attack_only["class"].nunique()
    return bool(
        not is_measurement
        # There are few codes,
        and len(attack_only) <= _MAX_CODES_PER_CLASS * coded_class_count
        and len(normal_values) <= _MAX_CODES_PER_CLASS
        # and they cover most attack classes and a third of the attack rows.
        and 2 * coded_class_count > attack_pairs["class"].nunique()
        and 3 * attack_only["count"].sum() >= attack_pairs["count"].sum()
        and (coded_class_count > 1 or (is_finer and len(normal_values) == 1))
    )
