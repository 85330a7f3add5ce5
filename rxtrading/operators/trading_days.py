"""The day that a bar belongs to. A daily bar has its date, whatever midnight it is stamped at."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.model.clock import clock_of
from rxtrading.model.columns import Columns
from rxtrading.model.hours import sessions_of
from rxtrading.model.joining import times_of
from rxtrading.model.schema import Schema
from rxtrading.model.time import DAY, HOUR, MINUTE
from rxtrading.model.timetable import Width

Times = NDArray[np.int64]

_LAST_MIDNIGHT = 10 * HOUR  # after UTC's: by then a date has begun on every market's clock


class Days(NamedTuple):
    """Where some bars lie in the calendar."""

    timezone: str | None
    daily: bool
    """Whether all are of whole days. Their `starts` and `ends` are then the zone's midnights."""
    dates: Times
    """Each bar's trading day, counted from 1970."""
    starts: Times
    ends: Times

    def take(self, rows: Any) -> "Days":
        return Days(self.timezone, self.daily, self.dates[rows], self.starts[rows], self.ends[rows])


def days_of(bars: Columns, schema: Schema, timezone: str | None, taker: str) -> Days:
    """A bar belongs to the day of its session, or else of its start in `timezone` or its own."""
    starts, ends = times_of(bars, "start"), times_of(bars, "end")
    daily = bool(np.all(are_daily(starts, ends, schema.width)))
    zone = timezone or (schema.timezone if daily else schema.zone_for_days(taker))
    clock = clock_of(zone)
    if schema.hours:
        sessions = sessions_of(schema.hours, schema.timezone)
        dates = sessions.days.take(np.searchsorted(sessions.closes, starts, "right"), mode="clip")
    elif daily:
        dates = dates_of(starts, schema.timezone or zone, schema.read_in)
    else:
        dates = (starts + clock.offsets_at(starts) if zone else starts) // DAY
    if daily:
        edges = dates, dates + length_in_days(starts, ends)
        starts, ends = (clock.instants(each * DAY) for each in edges)
    return Days(zone, daily, dates, starts, ends)


def are_daily(starts: Any, ends: Any, width: Width | None) -> Any:
    """Whether bars are of whole days. With no `width`, each one's times must tell."""
    if width is not None:
        return isinstance(width, str) or width % DAY == 0
    lengths = ends - starts  # a change of the clocks adds an hour, or takes one
    return (lengths >= DAY - HOUR) & (lengths % HOUR == 0) & ((lengths + HOUR) % DAY <= 2 * HOUR)


def length_in_days(starts: Any, ends: Any) -> Any:
    return np.maximum((ends - starts + DAY // 2) // DAY, 1)


def dates_of(starts: Times, timezone: str | None, read_in: str | None) -> Times:
    """Of daily bars: the date on the zone's clock, unless it is midnight on another."""
    offsets = clock_of(timezone).offsets_at(starts)
    local, utc = (starts + offsets) % DAY, starts % DAY
    # Between India and Iran, clocks are half an hour off. So are the usual opens and closes.
    elsewhere = (utc % HOUR == 0) | (abs(utc - 19 * HOUR) <= 90 * MINUTE)
    is_american_close = (local == 16 * HOUR) & ((offsets < 0) | (read_in == ""))
    elsewhere &= (local != 0) & ~is_american_close
    return np.where(elsewhere, -((_LAST_MIDNIGHT - starts) // DAY), (starts + offsets) // DAY)


def complete_at(starts: Times, ends: Times, schema: Schema) -> Times:
    """When each bar's window is over for all symbols. A date ends later in the west."""
    daily = not schema.hours and are_daily(starts, ends, schema.width)
    if not np.any(daily):
        return ends
    dates = dates_of(starts, schema.timezone, schema.read_in) + length_in_days(starts, ends)
    return np.where(daily, dates * DAY + _LAST_MIDNIGHT, ends)


def date_of_bar(start: int, end: int, schema: Schema) -> int | None:
    """For operators that go bar by bar: a daily bar's date. Sessions need none to be matched."""
    if schema.hours or not are_daily(start, end, schema.width):
        return None
    return _date_at(start, schema.timezone, schema.read_in)


@lru_cache(maxsize=1 << 14)
def _date_at(start: int, timezone: str | None, read_in: str | None) -> int:
    return int(dates_of(np.array([start]), timezone, read_in)[0])
