"""Durations written as text: `0 days 00:00:01.5`, `0:00:01.500` or ISO 8601's `PT1.5S`."""

import re
from collections.abc import Sequence

import pandas as pd

_CLOCK_DURATION = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?|(?P<sign>-))?"
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)(?:[.,](?P<fraction>\d+))?"
)
_ISO_DURATION = re.compile(
    r"(?P<sign>-)?p(?:(?P<days>\d+)d)?t(?=\d)(?:(?P<hours>\d+)h)?(?:(?P<minutes>\d+)m)?"
    r"(?:(?P<seconds>\d+)(?:[.,](?P<fraction>\d+))?s)?"
)
# An abbreviation must be a whole word: `StartTime` contains "rtt", and `initiated` contains "iat".
_DURATION_NAME = re.compile(
    r"(?i:duration|elapsed|delta|delay|latency|interval|idle|^td$)"
    r"|(?:(?<![A-Za-z])(?i:dur|rtt|iat)|(?<=[a-z])(?:Dur|Rtt|RTT|Iat|IAT))(?![a-z])"
)


def parse_duration(text: str) -> float | None:
    """Return the duration `text` in seconds, or None if it is not a duration."""
    text = text.strip().lower()
    if not (match := _CLOCK_DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (
        int(match[unit] or 0) for unit in ("days", "hours", "minutes", "seconds")
    )
    fraction = match["fraction"] or "0"
    scale = 10 ** len(fraction)  # integer arithmetic gives the float that `61.039` parses to
    total = (((24 * days + hours) * 60 + minutes) * 60 + seconds) * scale + int(fraction)
    return (-total if match["sign"] else total) / scale


def is_time_of_day(name: str, sample: Sequence[str]) -> bool:
    """Return whether the values `sample` of column `name` are clock times, and not durations.

    `00:00:09` can be either. It is a duration if `name` says so, or most values are under a minute.
    """
    matches = list(filter(None, map(_CLOCK_DURATION.fullmatch, sample)))
    if not matches or _DURATION_NAME.search(name) or any(match["days"] for match in matches):
        return False
    short_count = sum(int(match["hours"] + match["minutes"]) == 0 for match in matches)
    return 2 * short_count <= len(matches)


def format_duration(seconds: float, example: str) -> str:
    """Return `seconds` in the notation of the duration `example`."""
    duration = pd.Timedelta(round(seconds * 1e9), "ns")
    match = _CLOCK_DURATION.fullmatch(example.strip())
    if not match:
        return duration.isoformat()
    if match["days"] and "," not in example:
        return str(duration)
    digit_count = len(match["fraction"] or "") or (6 if seconds % 1 else 0)
    whole, _, fraction = f"{abs(seconds):.{digit_count}f}".partition(".")
    minutes, second = divmod(int(whole), 60)
    clock = f"{minutes // 60:0{len(match['hours'])}}:{minutes % 60:02}:{second:02}"
    separator = example.strip()[match.start("fraction") - 1] if match["fraction"] else "."
    return ("-" if seconds < 0 else "") + clock + (fraction and separator + fraction)
