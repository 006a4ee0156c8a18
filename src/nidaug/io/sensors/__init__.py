"""Column semantics of flow sensors and public datasets, one YAML file each in this directory."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from nidaug.defaults import read_yaml
from nidaug.io.names import make_column_key


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """A sensor's definition. Column lists hold regular expressions over `make_column_key` keys.

    Attributes:
        recognised_by: The keys of the columns that it writes in every file format.
        flow_log: A column unique to its flow log, if it also writes other logs.
        roles: The non-feature columns, by role.
        flags: Categorical features, even if they look numeric or seem to leak the label.
        ports: Numeric columns that are nominal features.
        icmp_ports: Port columns in which an ICMP flow has `TYPE.CODE`.
        text: Other columns that are never numeric.
        optional: Columns that JSON output omits when they are unset.
        missing: Strings that denote a missing value.
        time_format: The `strptime` format of its timestamps, and the default of `data.time_format`.
        filler: A regular expression for non-data lines, such as a trailer.
        flows: The column values that identify flow records.
        not_flows: The column values that identify non-flow records.
        name_prefix: A prefix to remove from the first column's name.
        has_shifted_rows: Whether to read text in a numeric column as missing, because some rows
            are misaligned.
    """

    name: str = ""
    recognised_by: Sequence[str] = ()
    flow_log: str = ""
    roles: Mapping[str, Sequence[str]] = field(default_factory=dict)
    flags: Sequence[str] = ()
    ports: Sequence[str] = ()
    icmp_ports: Sequence[str] = ()
    text: Sequence[str] = ()
    optional: Sequence[str] = ()
    missing: Sequence[str] = ()
    time_format: str | None = None
    filler: str | None = None
    flows: Mapping[str, str] = field(default_factory=dict)
    not_flows: Mapping[str, str] = field(default_factory=dict)
    name_prefix: str = ""
    has_shifted_rows: bool = False

    def get_role(self, column: str) -> str | None:
        """Return the role of `column`, or None if this sensor defines none."""
        roles = (role for role in self.roles if matches_any_pattern(column, self.roles[role]))
        return next(roles, None)


def matches_any_pattern(column: str, patterns: Sequence[str]) -> bool:
    """Return whether the key of `column` fully matches one of the regular expressions."""
    return bool(patterns) and re.fullmatch("|".join(patterns), make_column_key(column)) is not None


def detect_sensor(names: Iterable[str]) -> Sensor:
    """Return the sensor that writes the columns `names`, or an empty definition."""
    keys = set(map(make_column_key, names))
    matches = (sensor for sensor in _load_sensors() if keys.issuperset(sensor.recognised_by))
    return next(matches, Sensor())


@cache
def _load_sensors() -> list[Sensor]:
    paths = sorted(Path(__file__).parent.glob("*.yaml"))
    return [Sensor(**read_yaml(path)) for path in paths]
