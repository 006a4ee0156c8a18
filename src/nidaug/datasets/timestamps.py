"""Parsing timestamps. Each value has its own format, unit and time zone."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from datetime import timezone as fixed_timezone
from zoneinfo import ZoneInfo

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from nidaug.errors import InputError
from nidaug.io.type_inference import to_trimmed_text

_HOUR, _DAY = 3600, 86_400
_EPOCH = datetime(1970, 1, 1)
_FORMAT_HINT = "Write it as 2024-03-02 14:55:00 or as Unix time, or set data.time_format."
_NULL_TOKENS = ("-", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None")
# A spreadsheet's `1.70937E+09` is excluded, because it has lost the last digits.
_NUMBER = r"^[-+]?(\d+([.,]\d*)?(e[-+]?\d+|E-?\d+)?|(?i:inf|infinity))$"
_COMPACT_DATE = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])"
_FIELDS = (
    r"^(?P<date>.*?)(?:(?:^|[\sTt_,:]+)(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?\s*(?:(?P<meridiem>[AaPp])\.?[Mm]\b\.?)?"
    r"\s*(?P<zone>.*?)(?P<year>\s\d{4})?)?$"
)
_YEAR_LAST_DATE = re.compile(r"(?<!\d)(\d\d?)([-/. ])\s*(\d\d?)\2\s*\d\d")
_UTC_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+])([01]?\d):?([0-5]\d)?(?: .*)?")
# Hours east of UTC. Abbreviations with several common meanings, such as CST and IST, are omitted.
_ZONE_ABBREVIATIONS = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "ADT": -3, "EDT": -4, "EST": -5},
    **{"CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}


class TimestampError(InputError):
    """The timestamp at `index` of the parsed values is invalid. The caller adds its location."""

    def __init__(self, reason: str, index: int = 0) -> None:
        super().__init__(reason)
        self.index = index


def to_epoch_seconds(
    times: pd.Series,
    *,
    exact: bool = False,
    timezone: str | None = None,
    time_format: str | None = None,
    get_location: Callable[[int], str] = lambda index: f"Row {index + 1}",
) -> pd.Series:
    """Convert a log's timestamps, in the order of its rows, to Unix time in seconds.

    Args:
        times: Numbers in seconds or a finer unit, or text.
        exact: Require absolute times. Otherwise, only the order of the result must be right.
        timezone: The time zone of values without one. The default is UTC.
        time_format: A `strptime` format. It also sets the day's position in other formats.
        get_location: Describes the row at a position of `times`, for error messages.
    """
    try:
        parsed = _parse_values(times, exact, timezone, time_format)
        if "%H" not in (time_format or ""):
            _validate_24_hour_clock(parsed["seconds"], parsed["clock"])
    except TimestampError as error:
        raise InputError(
            f"{get_location(error.index)}: the time {str(times.iloc[error.index])!r} in column "
            f"{times.name!r} {error}"
        ) from error
    return pd.Series(parsed["seconds"].to_numpy(), times.index, name=times.name)


def parse_windows(
    bounds: pd.DataFrame,
    timezone: str | None,
    time_format: str | None,
    get_location: Callable[[int], str],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inclusive starts and ends, in Unix time, of the two text columns `bounds`.

    A blank bound is infinite, and an end without a time of day is the last moment of its date.
    The other arguments are those of `to_epoch_seconds`.
    """
    values = pd.Series(bounds.to_numpy(object).ravel())
    try:
        parsed = _parse_values(values, True, timezone, time_format, np.arange(len(values)) % 2 == 1)
    except TimestampError as error:
        raise InputError(
            f"{get_location(error.index // 2)}: the time {values[error.index]!r} in column "
            f"{bounds.columns[error.index % 2]!r} of data.labels {error}"
        ) from error
    starts = parsed["seconds"][::2].fillna(-np.inf).to_numpy()
    ends = parsed["seconds"][1::2].fillna(np.inf).to_numpy()
    if (is_reversed := (starts > ends) | np.isposinf(starts)).any():
        start, end = bounds.iloc[index := int(is_reversed.argmax())]
        raise InputError(
            f"{get_location(index)}: a window of data.labels must not end before it starts, got "
            f"{start!r} to {end!r}."
        )
    return starts, ends


def parse_timezone(name: str) -> tzinfo | None:
    """Return the zone of an IANA name, a UTC offset or an abbreviation, or None if unknown."""
    if (hours := _ZONE_ABBREVIATIONS.get(name.upper().strip("()"))) is not None:
        return fixed_timezone(timedelta(hours=hours))
    if match := _UTC_OFFSET.fullmatch(name.upper()):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return fixed_timezone(-offset if match[1] == "-" else offset)
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name.strip("[]()"))
    return None


def validate_time_options(timezone: str | None, time_format: str | None) -> None:
    """Raise unless `timezone` and `time_format` are each None or valid."""
    if timezone is not None and not parse_timezone(timezone):
        raise InputError(
            f"data.timezone must be a name such as Europe/Berlin or an offset such as +01:00, got "
            f"{timezone!r}."
        )
    if time_format is None:
        return
    try:
        pd.to_datetime(["0"], format=time_format, errors="coerce")
        is_valid = re.search("%[yY]", time_format) and re.search("%[dj]", time_format)
    except ValueError, re.error:
        is_valid = None
    if not is_valid or ("%I" in time_format and "%p" not in time_format):
        raise InputError(
            "data.time_format must be a strptime format with a full date, and with %p if it has "
            f"the 12-hour clock %I, such as '%d/%m/%Y %H:%M:%S'. Got {time_format!r}."
        )


def _parse_values(
    times: pd.Series,
    exact: bool,
    timezone: str | None,
    time_format: str | None,
    is_end: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return each value's Unix time as `seconds`, and `clock` as `_parse_text` defines it."""
    if is_numeric_dtype(times) and not re.fullmatch(r"(%\w)+", time_format or ""):
        numbers = times.to_numpy(float, na_value=np.nan)
        return pd.DataFrame({"seconds": _scale_to_seconds(numbers, exact), "clock": np.nan})
    text = to_trimmed_text(pa.array(times.astype("string[pyarrow]")), _NULL_TOKENS)
    parsed = _parse_text(text, exact, time_format)
    if is_end is not None:
        parsed.loc[is_end & parsed["is_date"], "seconds"] += _DAY - 1e-6
    zones = parsed["zone"].replace("", timezone or "UTC")
    for name, seconds in parsed["seconds"].dropna().groupby(zones):
        zone = parse_timezone(str(name))
        if not zone and (exact or zones.nunique() > 1):
            raise TimestampError(
                f"has the unknown or ambiguous time zone {name!r}. Write an offset such as +01:00.",
                seconds.index[0],
            )
        parsed.loc[seconds.index, "seconds"] = seconds - _get_utc_offsets(seconds, zone or UTC)
    # Rounding makes equal times equal floats, whichever arithmetic produced them.
    return parsed.assign(seconds=parsed["seconds"].round(6)) if exact else parsed


def _parse_text(text: pa.Array, exact: bool, time_format: str | None) -> pd.DataFrame:
    """Parse `text` with the first method that fits each value.

    Returns:
        `seconds`: the local time since 1970. `zone`: its zone, which is empty if unstated.
        `is_date`: whether it has no time of day. `clock`: the time of day in seconds, unless the
        value shows that it is not from a 12-hour clock without AM or PM.
    """
    result = pd.DataFrame(
        {"seconds": np.nan, "zone": "", "is_date": False, "clock": np.nan}, range(len(text))
    )
    is_pending = _to_mask(text.is_valid())

    def store_values(mask: np.ndarray, **columns: object) -> None:
        for name, values in columns.items():
            result.loc[mask, name] = values
        is_pending[mask] = False

    # Arrow's strict ISO 8601 parser is only a fast path, for a column of one format.
    dashed = pc.replace_substring(text, "/", "-")
    for zone in (None, "UTC") if (time_format or "%Y-%m").startswith("%Y-%m") else ():
        with suppress(pa.ArrowInvalid):
            dashed[:1].cast(pa.timestamp("ns", zone))  # fails early: a failing full cast is slow
            seconds = dashed.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_pandas() / 1e9
            is_plain = _to_mask(pc.match_substring(text, " ")) & (zone is None)
            return result.assign(
                seconds=seconds,
                zone=zone or "",
                is_date=~_to_mask(pc.match_substring_regex(text, "[ T]")),
                clock=(seconds % _DAY).where(is_plain),
            )
    if time_format:
        dates = pd.to_datetime(text.to_pandas(), format=time_format, errors="coerce", utc=True)
        dates = dates.dt.tz_localize(None).dt.as_unit("us")
        store_values(
            dates.notna().to_numpy(),
            seconds=dates.dropna().to_numpy().astype(np.int64) / 1e6,
            zone="UTC" if re.search("%[zZ]", time_format) else "",
            is_date=not re.search("%[HI]", time_format),
        )
    if pc.match_substring_regex(text, _COMPACT_DATE).true_count:
        text = pc.replace_substring_regex(text, _COMPACT_DATE + "$", r"\1-\2-\3")
        for pattern, replacement in (
            (r"T(\d\d)(\d\d)(\D|$)", r"\1-\2-\3T\4:\5\6"),
            (r"T?(\d\d)(\d\d)(\d\d)(\D|$)", r"\1-\2-\3T\4:\5:\6\7"),
            (r"(\d\d)(\d\d)$", r"\1-\2-\3T\4:\5"),
        ):
            text = pc.replace_substring_regex(text, _COMPACT_DATE + pattern, replacement)
    if (is_number := is_pending & _to_mask(pc.match_substring_regex(text, _NUMBER))).any():
        seconds = _scale_to_seconds(_to_floats(text.filter(is_number)), exact)
        store_values(is_number, seconds=seconds, zone="UTC")
    if is_pending.any():
        try:
            fields = _parse_fields(text.filter(is_pending), exact, time_format)
        except TimestampError as error:
            error.index = int(np.flatnonzero(is_pending)[error.index])
            raise
        store_values(is_pending.copy(), **fields)
    return result


def _scale_to_seconds(numbers: np.ndarray, exact: bool) -> np.ndarray:
    """Convert each Unix time from s, ms, µs or ns. Unless `exact`, a counter is left as it is."""
    seconds = numbers / 1000.0 ** np.digitize(np.abs(numbers), [1e11, 1e14, 1e17])
    if exact:
        return seconds.round(6)
    is_unix_time = (seconds > 9e8) & (seconds < 4e9)  # the years 1998 to 2096
    return seconds if is_unix_time.sum() >= 0.9 * (seconds > 0).sum() else numbers


def _parse_fields(text: pa.Array, exact: bool, time_format: str | None) -> dict[str, np.ndarray]:
    """Split `text` into date, time of day and zone, and return the columns of `_parse_text`."""
    matches = pc.extract_regex(pc.replace_substring_regex(text, r"[\p{Z}\s]+", " "), _FIELDS)
    hours, minutes, seconds = (
        _to_floats(pc.utf8_lpad(matches.field(name), 1, "0"))
        for name in ("hour", "minute", "second")
    )
    meridiems = pc.utf8_lower(matches.field("meridiem"))
    is_am, is_pm = (_to_mask(pc.equal(meridiems, letter)) for letter in "ap")
    _validate_values(is_am & (hours > 12), f"has an invalid hour. {_FORMAT_HINT}")
    hours = np.where(is_am | is_pm, hours % 12 + 12 * is_pm, hours)
    clock = hours * _HOUR + minutes * 60 + seconds
    dates = pc.binary_join_element_wise(matches.field("date"), matches.field("year"), "")
    codes, unique_dates = pd.factorize(dates.to_pandas())
    results = []
    for is_day_first in _find_day_positions(list(unique_dates), time_format):
        midnights = np.array([_parse_date(date, is_day_first) for date in unique_dates])[codes]
        _validate_values(np.isnan(midnights[:, 0]), f"has no valid date. {_FORMAT_HINT}")
        results.append(midnights[:, 0] + clock)
    is_ambiguous = results[0] != results[-1]
    orders = [np.argsort(result, kind="stable") for result in results]
    if exact or not np.array_equal(orders[0], orders[-1]):
        _validate_values(
            is_ambiguous,
            "is ambiguous: the day or the month may be first. Set data.time_format, as in "
            "\"data.time_format='%d/%m/%Y %H:%M:%S'\".",
        )
    if exact or not _is_ascending(results[0]):  # without dates, a step back may be a new day
        _validate_values(midnights[:, 0] != midnights[:, 1], f"has no full date. {_FORMAT_HINT}")
    zones = matches.field("zone").to_numpy(zero_copy_only=False)
    return {
        "seconds": results[0],
        "zone": zones,
        "is_date": _to_mask(pc.equal(matches.field("hour"), "")),
        "clock": np.where(is_am | is_pm | (zones != ""), np.nan, clock),
    }


def _find_day_positions(dates: list[str], time_format: str | None) -> list[bool]:
    """Return the possible values of "the day precedes the month" in dates such as 03/07/2017."""
    if time_format and (match := re.match("[^Yy]*?%([dm])", time_format)):
        return [match[1] == "d"]
    matches = [match for date in dates if (match := _YEAR_LAST_DATE.search(date))]
    if any(int(match[3]) > 12 for match in matches):
        return [False]
    is_day_first = any(int(match[1]) > 12 for match in matches)
    return [True] if is_day_first or all(match[2] == "." for match in matches) else [True, False]


def _parse_date(text: str, is_day_first: bool) -> tuple[float, float]:
    """Return the date's midnight under two defaults, which differ if incomplete. NaN if invalid."""
    match = _YEAR_LAST_DATE.search(text)
    with suppress(ValueError, OverflowError):
        first, second = (
            dateutil.parser.parse(
                text, default=default, dayfirst=bool(match and is_day_first), ignoretz=True
            )
            if text
            else default
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        # dateutil swaps the day and the month if the requested order is impossible.
        is_swapped = match and first.day != int(match[1 if is_day_first else 3])
        if not is_swapped and first.time() == _EPOCH.time():
            return (first - _EPOCH).total_seconds(), (second - _EPOCH).total_seconds()
    return np.nan, np.nan


def _get_utc_offsets(local_seconds: pd.Series, zone: tzinfo) -> float | np.ndarray:
    """Return the offset of `zone` at each local time. Raise within a daylight saving change."""
    if (fixed_offset := zone.utcoffset(None)) is not None:
        return fixed_offset.total_seconds()
    # Clipped, since an open end such as 9999-12-31 is at the limit of `datetime`.
    codes, quarter_hours = pd.factorize(local_seconds.clip(0, 1e10) // 900)
    times = [_EPOCH + timedelta(seconds=900 * count) for count in quarter_hours]
    earlier, later = (
        pd.to_timedelta([zone.utcoffset(time.replace(fold=fold)) for time in times])[codes]
        for fold in (0, 1)
    )
    if (is_ambiguous := earlier != later).any():
        raise TimestampError(
            f"is repeated or skipped by daylight saving time in {zone}. Write its UTC offset.",
            local_seconds.index[is_ambiguous.argmax()],
        )
    return np.asarray(earlier.total_seconds())


def _validate_24_hour_clock(seconds: pd.Series, clock: pd.Series) -> None:
    """Reject unsorted times from 1:00 to 12:59 whose early hours look like an afternoon.

    On a 12-hour clock, an afternoon is apart from the morning, unless they fill all 12 hours.
    """
    clock, seconds = clock[seconds.notna()], seconds.dropna()
    if clock.empty or not clock.between(_HOUR, 13 * _HOUR, inclusive="left").all():
        return
    ordered = np.sort(clock)
    has_gap = ((np.diff(ordered) >= 2 * _HOUR) & (ordered[:-1] < 8 * _HOUR)).any()
    is_sorted = _is_ascending(seconds.to_numpy()) or _is_ascending(seconds.to_numpy()[::-1])
    if (has_gap or np.ptp(ordered) > 10 * _HOUR) and not is_sorted:
        raise TimestampError(
            "may use a 12-hour clock without AM or PM. Add them or, for a 24-hour clock, set "
            "data.time_format to a format with %H.",
            int(clock.idxmin()),
        )


def _is_ascending(seconds: np.ndarray) -> bool:
    """Return whether `seconds` never step back by an hour. Sensors write flows as they expire."""
    return bool((np.maximum.accumulate(seconds) - seconds < _HOUR).all())


def _validate_values(is_invalid: np.ndarray, reason: str) -> None:
    if is_invalid.any():
        raise TimestampError(reason, int(is_invalid.argmax()))


def _to_mask(values: pa.Array) -> np.ndarray:
    return np.array(values.fill_null(False))


def _to_floats(text: pa.Array) -> np.ndarray:
    return np.array(pc.replace_substring(text, ",", ".").cast(pa.float64()))
