from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from nidaug import InputError
from nidaug.datasets.spec import DataSpec
from nidaug.datasets.timestamps import to_epoch_seconds

EXPECTED = datetime(2024, 3, 2, 14, 5, tzinfo=UTC).timestamp()
SPELLINGS = [
    "2024-03-02 15:05:00+01:00",
    "2024-03-02 14:05:00",
    "2024-03-02T14:05Z",
    "2024-03-02T09:05:00.000000-0500",
    "2024/3/2 2:05 PM",
    "2024-03-02 2:05:00\u202fp.m.",
    "2024-03-02 15:05:00 CET",
    "2024-03-02 19:35 UTC+5:30",
    "2024-03-02 15:05 Europe/Berlin",
    "02.03.2024 14:05:00,0",
    "Sat Mar  2 14:05:00 UTC 2024",
    "Sat, 02 Mar 2024 14:05:00 GMT",
    "March 2, 2024 2:05 pm",
    "02-Mar-24 14:05",
    "02/Mar/2024:14:05:00 +0000",
    "20240302T140500Z",
    "20240302140500",
    "202403021405",
    *(f"{EXPECTED:.0f}{suffix}" for suffix in ("", ".0", ",0", "000", "000000", "000000000")),
]


def parse_times(values, **options):
    return to_epoch_seconds(pd.Series(values, name="when"), **options).tolist()


def test_value_is_independent_of_the_others_in_its_column():
    assert parse_times(SPELLINGS, exact=True) == [EXPECTED] * len(SPELLINGS)
    assert [parse_times([value], exact=True)[0] for value in SPELLINGS] == [EXPECTED] * len(
        SPELLINGS
    )


def test_each_number_has_its_own_unit():
    values = [EXPECTED, EXPECTED * 1000, 9_999_999_999, np.inf]
    assert parse_times(values, exact=True) == [EXPECTED, EXPECTED, 9_999_999_999, np.inf]
    assert parse_times([20240302140500], time_format="%Y%m%d%H%M%S") == [EXPECTED]


def test_counter_keeps_its_order():
    nanoseconds = np.linspace(0, 3.6e12, 50).tolist()
    assert parse_times(nanoseconds) == nanoseconds


def test_timezone_applies_only_to_values_without_one():
    values = ["2024-03-02 15:05", "2024-03-02 14:05Z", str(EXPECTED), "2024-07-02 16:05"]
    seconds = parse_times(values, exact=True, timezone="Europe/Berlin")
    assert seconds == [EXPECTED] * 3 + [EXPECTED + 122 * 86_400]


@pytest.mark.parametrize(
    ("values", "time_format"),
    [
        (["02/03/2024 14:05", "13/03/2024 14:05"], None),
        (["03/02/2024 14:05", "03/13/2024 14:05"], None),
        (["03/02/2024 14:05", "2024-03-13 14:05"], "%m/%d/%Y %H:%M"),
        (["02/03/2024 02:05:00 PM", "13/3/2024 14:05"], "%d/%m/%Y %I:%M:%S %p"),
        (["240302-14h05", "240313-14h05"], "%y%m%d-%Hh%M"),
    ],
)
def test_day_position_comes_from_format_or_unambiguous_dates(values, time_format):
    seconds = parse_times(values, exact=True, time_format=time_format)
    assert seconds == [EXPECTED, EXPECTED + 11 * 86_400]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["2024-03-02 08:00", "02/03/2024 08:00"], "Row 2.*ambiguous.*data.time_format"),
        (["03/13/2024", "13/03/2024"], "Row 2.*no valid date"),
        (["2024-02-30 08:00"], "no valid date"),
        (["08:00"], "no full date"),
        (["Mar 2 08:00"], "no full date"),
        (["2024-03-02 08:00 IST"], "time zone 'IST'"),
        (["2024-10-27 02:30 Europe/Berlin"], "daylight saving"),
        (["1.70937E+09"], "'1.70937E.09' in column 'when'"),
    ],
)
def test_ambiguous_or_invalid_time_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        parse_times(values, exact=True)


def test_times_without_dates_are_ordered_only_within_a_day():
    assert parse_times(["23:55:00.5", "23:56:00"]) == sorted(parse_times(["23:56", "23:55:00.5"]))
    with pytest.raises(InputError, match="no full date"):
        parse_times(["23:55:00.000000", "00:04:00.000000"])


@pytest.mark.parametrize("date_format", ["%Y/%m/%d", "%Y-%m-%d", "%d/%m/%Y", "%b %d %Y"])
def test_12_hour_clock_without_meridiem_is_rejected(date_format):
    times = pd.date_range("2024-03-13 09:00", "2024-03-13 16:00", freq="10min")
    values = times.strftime(f"{date_format} %I:%M:%S")
    with pytest.raises(InputError, match="12-hour clock"):
        parse_times(values)
    assert len(parse_times(values, time_format=f"{date_format} %H:%M:%S")) == len(times)
    shuffled_morning = np.random.default_rng(0).permutation(values[:20])
    assert sorted(parse_times(shuffled_morning)) == [time.timestamp() for time in times[:20]]


@pytest.mark.parametrize(
    ("key", "value"),
    [("timezone", "Berlin"), ("time_format", "dd/MM/yyyy"), ("time_format", "%Y/%m/%d %I:%M")],
)
def test_invalid_time_option_is_rejected(key, value):
    with pytest.raises(InputError, match=f"data.{key} .*{value}"):
        DataSpec.from_name("table", **{key: value})
