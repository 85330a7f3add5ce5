"""The trading day of a bar. A daily bar keeps its date, whatever midnight it is stamped at."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Columns
from rxtrading.core.hours import sessions_of
from rxtrading.core.joining import times_of
from rxtrading.core.schema import Schema
from rxtrading.core.time import DAY, HOUR, MINUTE
from rxtrading.core.timetable import Times, Width

_LAST_MIDNIGHT = 10 * HOUR  # this long after midnight in UTC, a date has begun in every market
DOUBTFUL_DATE = (
    "is daily, and is stamped at another time of day than the others, so its date cannot be told. "
    "Stamp each market's bars with their dates alone"
)


class Days(NamedTuple):
    """The trading day, start and end of each of some bars."""

    timezone: str | None
    daily: bool
    """Whether all bars cover whole days. `starts` and `ends` are then the zone's midnights."""
    dates: Times
    """Each bar's trading day, counted from 1970."""
    starts: Times
    ends: Times

    def take(self, rows: Any) -> "Days":
        return Days(self.timezone, self.daily, self.dates[rows], self.starts[rows], self.ends[rows])


def days_of(bars: Columns, schema: Schema, timezone: str | None, caller: str) -> Days:
    """Return each bar's day: that of its session, or else that of its start in `timezone`."""
    all_starts, all_ends = times_of(bars, "start"), times_of(bars, "end")
    starts, ends, counts = _runs(all_starts, all_ends)
    daily = bool(np.all(are_daily(starts, ends, schema.width)))
    zone = timezone or (schema.timezone if daily else schema.zone_for_days(caller))
    clock = clock_of(zone)
    if schema.hours:
        sessions = sessions_of(schema.hours, schema.timezone)
        dates = sessions.days.take(np.searchsorted(sessions.closes, starts, "right"), mode="clip")
    elif daily:
        dates = dates_of(starts, schema.timezone, schema.read_in, zone, ends)
    else:
        dates = (starts + clock.offsets_at(starts) if zone else starts) // DAY
    if daily:
        edges = dates, dates + length_in_days(starts, ends)
        all_starts, all_ends = (clock.instants(each * DAY).repeat(counts) for each in edges)
    return Days(zone, daily, dates.repeat(counts), all_starts, all_ends)


def _runs(starts: Times, ends: Times) -> tuple[Times, Times, NDArray[np.intp] | int]:
    """Return each run of bars with one window, and its length, so that the run costs as one bar."""
    is_new = np.ones(len(starts), bool)
    is_new[1:] = (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1])
    if is_new.all():
        return starts, ends, 1
    firsts = np.flatnonzero(is_new)
    return starts[firsts], ends[firsts], np.diff(firsts, append=len(starts))


def are_daily(starts: Any, ends: Any, width: Width | None) -> Any:
    """Return whether bars cover whole days, judging by `width` or else by their times."""
    if width is not None:
        return isinstance(width, str) or width % DAY == 0
    lengths = ends - starts  # a change of the clocks adds an hour, or takes one
    return (lengths >= DAY - HOUR) & (lengths % HOUR == 0) & ((lengths + HOUR) % DAY <= 2 * HOUR)


def length_in_days(starts: Any, ends: Any) -> Any:
    return np.maximum((ends - starts + DAY // 2) // DAY, 1)


def dates_of(
    starts: Times,
    timezone: str | None,
    read_in: str | None,
    wanted: str | None = None,
    ends: Times | None = None,
) -> Times:
    """Return the date of each daily bar on the stream's clock, or on one where it is midnight.

    For a stream with no `timezone`, the `wanted` zone is used.
    """
    offsets = clock_of(timezone or wanted).offsets_at(starts)
    elsewhere = _are_midnights_elsewhere(starts, offsets, timezone, read_in)
    dates = -((_LAST_MIDNIGHT - starts) // DAY)
    if ends is not None:  # a session within one date, as from 13:00 to 20:00, began at no midnight
        dates = np.where(ends > starts, np.minimum(dates, (ends - 1) // DAY), dates)
    return np.where(elsewhere, dates, (starts + offsets) // DAY)


def _are_midnights_elsewhere(
    starts: Times, offsets: Any, timezone: str | None, read_in: str | None
) -> Any:
    local, utc = (starts + offsets) % DAY, starts % DAY
    # Midnight in some zone is a whole hour in UTC, or a half hour near 19:00 (India to Iran).
    elsewhere = (utc % HOUR == 0) | (abs(utc - 19 * HOUR) <= 90 * MINUTE)
    is_american_close = (local == 16 * HOUR) & ((offsets < 0) | (read_in == ""))
    is_local_morning = (local < 12 * HOUR) & (offsets != 0) & (timezone is not None)
    return elsewhere & (local != 0) & ~is_american_close & ~is_local_morning


def first_doubtful_date(
    starts: Times, ends: Times | None, windows: Times, schema: Schema
) -> int | None:
    """Return the first of these sorted daily bars that may have been put with another date's.

    That is one which is stamped at no midnight, in a window with a bar that was moved to the next
    date, or one on an American morning, which may be the next date's midnight in Asia.
    """
    if not (differs := (starts[1:] != starts[:-1]) & (windows[1:] == windows[:-1])).any():
        return None
    timezone, read_in = schema.timezone, schema.read_in
    offsets = clock_of(timezone).offsets_at(starts)
    local = (starts + offsets) % DAY
    is_midnight = (local == 0) | _are_midnights_elsewhere(starts, offsets, timezone, read_in)
    is_moved = dates_of(starts, timezone, read_in, ends=ends) > (starts + offsets) // DAY
    may_be_asian = (offsets < 0) & (starts % DAY > _LAST_MIDNIGHT) & (starts % HOUR == 0)
    doubtful = np.isin(windows, windows[is_moved])
    doubtful |= may_be_asian & (local < 12 * HOUR) & np.isin(windows, windows[1:][differs])
    doubtful &= ~is_midnight
    if ends is not None:  # a session, from its open to its close, tells its date
        doubtful &= ends - starts >= DAY - HOUR
    return int(doubtful.argmax()) if doubtful.any() else None


def dated_starts(starts: Times, ends: Times, schema: Schema) -> Times:
    """Return each bar's start or, for a daily bar on any clock, its date's midnight in UTC."""
    if schema.hours or not np.any(are_daily(starts, ends, schema.width)):
        return starts
    starts, ends, counts = _runs(starts, ends)
    dates = dates_of(starts, schema.timezone, schema.read_in, ends=ends)
    return np.where(are_daily(starts, ends, schema.width), dates * DAY, starts).repeat(counts)


def complete_at(starts: Times, ends: Times, schema: Schema) -> Times:
    """Return when each bar's window has ended for all symbols. A date ends later in the west."""
    if schema.hours or not np.any(are_daily(starts, ends, schema.width)):
        return ends
    starts, ends, counts = _runs(starts, ends)
    daily = are_daily(starts, ends, schema.width)
    first = dated_starts(starts, ends, schema)
    last = first + length_in_days(starts, ends) * DAY
    # A bar that is stamped on its last trading day ends with that, which differs between markets.
    if schema.width == "1w":
        last = np.where((first // DAY + 3) % 7 == 0, first + 7 * DAY, last)  # from a Monday
    elif schema.width == "1mo":
        last = (first.view("M8[ns]").astype("M8[M]") + 1).astype("M8[ns]").view(np.int64)
    return np.where(daily, last + _LAST_MIDNIGHT, ends).repeat(counts)
