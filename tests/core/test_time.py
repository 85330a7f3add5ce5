import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from rxtrading import InputError, ParameterError, format_time, parse_time
from rxtrading.core.clock import clock_of
from rxtrading.core.time import DAY, HOUR, MINUTE, SECOND, parse_duration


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


@pytest.mark.parametrize("bad", ["soon", 1.5, None, "2400-01-01", 2**63])
def test_what_is_no_time_is_refused(bad):
    with pytest.raises(InputError):
        parse_time(bad)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/New_York", "2024-11-03", 25),
        ("America/New_York", "2024-03-10", 23),
        ("America/Havana", "2024-11-03", 25),  # its clock reads midnight twice
        ("America/Havana", "2024-03-10", 23),  # and here not at all
        ("America/Sao_Paulo", "2018-02-17", 25),
        ("Australia/Lord_Howe", "2024-04-07", 24.5),
        ("Asia/Kolkata", "2024-04-07", 24),
    ],
)
def test_a_daily_window_is_the_zones_calendar_day(zone, day, hours):
    start, end = clock_of(zone).window(parse_time(f"{day}T12:00", zone), DAY)
    assert end - start == hours * HOUR
    dates = [format_time(time, zone)[:10] for time in (start - 1, start, end - 1, end)]
    assert dates[0] < dates[1] == day == dates[2] < dates[3]


def test_the_repeated_hour_has_windows_of_its_own():
    clock = clock_of("America/New_York")
    for text in ("2024-11-03T01:00-04:00", "2024-11-03T01:00-05:00"):
        start = parse_time(text)
        assert clock.window(start + 59 * MINUTE, HOUR) == (start, start + HOUR)


@pytest.mark.parametrize("width", [5 * MINUTE, 7 * MINUTE, HOUR, 2 * HOUR, 5 * HOUR, 7 * DAY])
def test_windows_tile_time_and_follow_the_local_clock(width):
    zone, rng = "Europe/Berlin", random.Random(width)
    clock = clock_of(zone)
    for change in ("2024-03-31T01:00Z", "2024-10-27T01:00Z"):
        for _ in range(200):
            time = parse_time(change) + rng.randrange(-8 * 3600, 8 * 3600) * SECOND
            start, end = clock.window(time, width)
            assert start <= time < end
            assert clock.window(start, width) == clock.window(end - 1, width) == (start, end)
            assert clock.window(end, width)[0] == end
            local = [
                datetime.fromtimestamp(each // SECOND, ZoneInfo(zone)).replace(tzinfo=UTC)
                for each in (start, time, end - 1)
            ]
            assert len({int(moment.timestamp()) * SECOND // width for moment in local}) == 1


def test_a_zones_clock_needs_no_timestamp_before_1970(monkeypatch):
    class OnWindows(datetime):
        @classmethod
        def fromtimestamp(cls, seconds, tz=None):
            if seconds < 0:
                raise OSError(22, "Invalid argument")
            return super().fromtimestamp(seconds, tz)

    for module in ("clock", "time"):
        monkeypatch.setattr(f"rxtrading.core.{module}.datetime", OnWindows)
    start, _ = clock_of.__wrapped__("America/New_York").window(-180 * DAY, DAY)
    assert format_time(start, "America/New_York") == "1969-07-04T00:00:00.000-04:00"


@pytest.mark.parametrize("time", [10**30, 10**21, -(10**21)])
def test_a_time_that_no_calendar_holds_is_refused_when_written(time):
    with pytest.raises(InputError, match=f"the time {time} is outside the years"):
        format_time(time, "Asia/Tokyo")
