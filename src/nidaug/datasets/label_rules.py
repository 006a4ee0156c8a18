"""Reading the table `data.labels` as rules over the columns of a log."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nidaug.datasets.addresses import IP_PATTERN, NetworkIndex, normalize_address
from nidaug.datasets.column_roles import infer_role_from_name
from nidaug.datasets.label_column import resolve_column
from nidaug.datasets.labels import normalize_labels
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.timestamps import parse_windows, to_epoch_seconds
from nidaug.errors import InputError
from nidaug.io.names import match_columns
from nidaug.io.scanner import TableScanner
from nidaug.io.sensors import matches_any_pattern
from nidaug.io.sources import find_sources
from nidaug.io.type_inference import to_trimmed_text

_TIME_WORD = "(time|ts|timestamp|date|datetime|seen|epoch|at)?"
_BOUND_NAMES = [
    [rf"(attack|window|flow)?{_TIME_WORD}({words}){_TIME_WORD}(utc)?", short_name]
    for words, short_name in (
        ("start|begin|from|first|since", "stime"),
        ("end|stop|finish|to|last|until", "[el]time"),
    )
]
_EITHER_ADDRESS_NAMES = ["(ip)?(address|addr)|ip|host"]
_ANNOTATION_NAMES = [
    r"(comment|note|remark|description|reference).*|rule(id|no|name)?|unnamed\d+",
    r".*label.*|(attack)?(sub)?(name|category|cat|class|family)|attacktype",
]
_WILDCARDS = ("*",)


@dataclass(frozen=True)
class RuleKey:
    """A column of the rules, and the log's columns of which one must match it.

    Attributes:
        name: The column's name in the label table.
        log_columns: The log's columns.
        values: Each rule's normalized value. A null matches every flow.
        networks: For addresses, the networks among `values`.
        is_time: Whether `values` are Unix times.
    """

    name: str
    log_columns: list[str]
    values: pa.Array
    networks: NetworkIndex | None = None
    is_time: bool = False


class LabelRules:
    """The validated rules of `spec.labels` for the log `scan`, one per row.

    Attributes:
        label_column: The name of the label table's label column.
        labels: Each rule's class.
        keys: The columns that are matched by value.
        time_column: The log's column that the windows apply to, or None if there are none.
        starts: Each window's start in Unix time, which may be infinite.
        ends: Each window's inclusive end.
        annotations: The columns that only describe a rule.
    """

    def __init__(self, scan: TableScanner, spec: DataSpec) -> None:
        self.source = TableScanner(find_sources(str(spec.labels)))
        self.get_location: Callable[[int], str] = self.source.get_location
        self.label_column = resolve_column(spec.label or "label", self.source, "data.label")
        batches = [chunk.batch for chunk in self.source]
        columns = {
            name: pa.concat_arrays([to_trimmed_text(batch[name], _WILDCARDS) for batch in batches])
            for name in self.source.names
        }
        self.labels = self._read_labels(columns.pop(self.label_column).to_pandas())

        bounds = _find_bound_columns(list(columns), scan)
        blank = pa.nulls(len(self.labels), pa.string())
        window = pa.table([columns.pop(name, blank) for name in bounds], bounds).to_pandas()
        self.starts, self.ends = parse_windows(
            window, spec.timezone, spec.time_format, self.get_location
        )
        self.time_column = _find_time_column(scan, spec) if window.count().any() else None

        matches = match_columns(list(columns), scan.names)
        address_columns = _find_columns_with_role(scan, "address")
        self.keys: list[RuleKey] = []
        self.annotations: list[str] = []
        for name, values in columns.items():
            if values.null_count == len(values):
                continue
            if name in matches:
                self.keys.append(self._read_key(name, values, [matches[name]], scan, spec))
            elif address_columns and matches_any_pattern(name, _EITHER_ADDRESS_NAMES):
                self.keys.append(self._read_key(name, values, address_columns, scan, spec))
            elif matches_any_pattern(name, _ANNOTATION_NAMES) and not _has_ip_addresses(values):
                self.annotations.append(name)
            else:
                index = pc.index(values.is_valid(), True).as_py()
                raise InputError(
                    f"{self.get_location(index)}: column {name!r} of data.labels, with the value "
                    f"{values[index].as_py()!r}, matches no column of {scan.display_name}, and "
                    "ignoring it would widen the rule. Rename it to start, end, address (either "
                    f"endpoint), comment (ignored) or one of {scan.names[:20]}."
                )
        if not self.keys and not self.time_column:
            raise InputError(
                f"data.labels must share a column with {scan.display_name}, or have a start or "
                f"end column. {self.source.display_name} has {self.source.names}."
            )

    def _read_labels(self, raw_labels: pd.Series) -> np.ndarray:
        if (is_blank := raw_labels.isna().to_numpy()).any():
            raise InputError(
                f"{self.get_location(int(is_blank.argmax()))}: column {self.label_column!r} of "
                "data.labels must not be blank."
            )
        # Sorted, so that the row order does not decide between equally frequent spellings.
        classes = pd.unique(normalize_labels(raw_labels.sort_values())[0])
        return normalize_labels(raw_labels, classes)[0]

    def _read_key(
        self, name: str, values: pa.Array, columns: list[str], scan: TableScanner, spec: DataSpec
    ) -> RuleKey:
        sensor = scan.metadata.sensor
        role = infer_role_from_name(columns[0], sensor)
        if role == "time":
            with suppress(InputError):  # a copy of the log's text matches even if it is ambiguous
                seconds = to_epoch_seconds(
                    values.to_pandas().sort_values(),
                    exact=True,
                    timezone=spec.timezone,
                    time_format=spec.time_format or sensor.time_format,
                )
                return RuleKey(name, columns, pa.array(seconds.sort_index()), is_time=True)
        keys = normalize_keys(values)
        if role != "address" and not _has_ip_addresses(values):
            return RuleKey(name, columns, keys)
        encoded, addresses = keys.dictionary_encode(), []
        for text in encoded.dictionary.to_pylist():
            try:
                addresses.append(None if text == "any" else normalize_address(text))
            except ValueError as error:
                raise InputError(
                    f"{self.get_location(pc.index(keys, text).as_py())}: column {name!r} of "
                    "data.labels must have one address, or one network without host bits such as "
                    f"192.0.2.0/24, got {text!r}."
                ) from error
        keys = pa.array(addresses, pa.string()).take(encoded.indices)
        return RuleKey(name, columns, keys, NetworkIndex(filter(None, addresses)))


def normalize_keys(raw_values: pa.Array) -> pa.Array:
    """Lowercase join keys and strip a trailing `.0`, in Arrow: every row may have its own key."""
    return pc.replace_substring_regex(
        pc.utf8_lower(to_trimmed_text(raw_values)), r"^(\d+)[.,]0+$", r"\1"
    )


def _has_ip_addresses(values: pa.Array) -> bool:
    return bool(pc.match_substring_regex(values, IP_PATTERN, ignore_case=True).true_count)


def _find_bound_columns(names: list[str], scan: TableScanner) -> list[str]:
    """Return the names of the windows' start and end columns, which need not be in `names`."""
    start, end = (
        min((name for name in names if matches_any_pattern(name, patterns)), key=len, default="")
        for patterns in _BOUND_NAMES
    )
    # A single column that the log has too, such as Argus's StartTime, identifies flows.
    single = "" if start and end else start or end
    if single.casefold() not in ("start", "end") and match_columns([single], scan.names):
        start = end = ""
    return [start or "start", end or "end"]


def _find_time_column(scan: TableScanner, spec: DataSpec) -> str:
    if spec.time:
        return resolve_column(spec.time, scan, "data.time")
    if not (names := _find_columns_with_role(scan, "time")):
        raise InputError(
            f"data.labels has time windows, but {scan.display_name} has no time column. Set "
            "data.time."
        )
    return next((name for name in names if re.search("(?i)start|first", name)), names[0])


def _find_columns_with_role(scan: TableScanner, role: str) -> list[str]:
    return [name for name in scan.names if infer_role_from_name(name, scan.metadata.sensor) == role]
