import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from rxtrading import format_time, parse_time
from rxtrading.core.clock import clock_of
from rxtrading.core.time import DAY, HOUR, MINUTE, SECOND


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
        monkeypatch.setattr(f"rxtrading.core.{module}.datetime", OnWindows, raising=False)
    start, _ = clock_of.__wrapped__("America/New_York").window(-180 * DAY, DAY)
    assert format_time(start, "America/New_York") == "1969-07-04T00:00:00.000-04:00"
