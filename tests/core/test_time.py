from datetime import timedelta

import pandas as pd
import pytest

from rxtrading import InputError, ParameterError, format_time, parse_time
from rxtrading.core.time import SECOND, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("700ms", 0.7), ("30s", 30), ("5min", 300), ("1.5h", 5400), ("1d", 86400)],
)
def test_durations_are_read_exactly(text, seconds):
    assert parse_duration(text) == round(seconds * SECOND)


@pytest.mark.parametrize("bad", ["5", "5m", "-1s", "0s", "", "9999d", 5, None, timedelta(0)])
def test_a_bad_duration_is_refused(bad):
    with pytest.raises(ParameterError, match="window must be"):
        parse_duration(bad)


@pytest.mark.parametrize(
    "text",
    ["2013-10-07T04:05:02.593", "1969-12-31T23:59:59.999999", "2024-01-02T03:04:05.000000007"],
)
def test_a_time_is_printed_as_it_came(text):
    assert parse_time(text) == pd.Timestamp(text).value
    assert format_time(parse_time(text)) == text


def test_a_zone_makes_local_offset_and_epoch_times_agree():
    local = parse_time("2024-11-04T09:30:00", "America/New_York")
    assert local == parse_time("2024-11-04T14:30:00Z") == 1_730_730_600 * SECOND
    assert format_time(local, "America/New_York") == "2024-11-04T09:30:00.000-05:00"


@pytest.mark.parametrize("bad", ["soon", 1.5, None, pd.NaT, "2400-01-01", 2**63])
def test_what_is_no_time_is_refused(bad):
    with pytest.raises(InputError):
        parse_time(bad)


@pytest.mark.parametrize("time", [10**30, 10**21, -(10**21)])
def test_a_time_that_no_calendar_holds_is_refused_when_written(time):
    with pytest.raises(InputError, match=f"the time {time} is outside the years"):
        format_time(time, "Asia/Tokyo")
