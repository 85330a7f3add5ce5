"""Trading hours: when a market is open, from clock times or from an exchange's calendar."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.errors import ParameterError, require_extra, unknown
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.time import DAY, HOUR, MINUTE

_CLOCK_TIME = r"\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*"
_CALENDAR_YEARS = np.datetime64("1960-01-01"), np.datetime64("2099-12-31")


class Sessions(NamedTuple):
    """The spans in which a market is open, in order. A session with a break has two."""

    opens: NDArray[np.int64]
    closes: NDArray[np.int64]
    days: NDArray[np.int64]
    """The trading day of each span, counted from 1970."""
    known: tuple[int, int] = (MIN_TIME, MAX_TIME)
    """The first and last time that the calendar covers."""


def is_exchange(hours: str | None) -> bool:
    """Return whether `hours` is an exchange's code rather than clock times."""
    return hours is not None and ":" not in hours


def zone_of(hours: str | None) -> str | None:
    """Return an exchange's zone, or `None` for clock times. Refuse hours that are neither."""
    if hours is None:
        return None
    if not isinstance(hours, str) or not re.search("[:/A-Za-z]", hours):
        raise _not_hours(hours)
    if is_exchange(hours):
        return _exchange(hours)[1]
    parse_hours(hours)
    return None


def sessions_of(hours: str, timezone: str | None) -> Sessions:
    """Return an exchange's sessions, or a session at these clock times on every day."""
    if is_exchange(hours):
        return _exchange(hours)[0]
    days, spans = all_days(), np.array(parse_hours(hours))
    opens, closes = (
        clock_of(timezone).instants((days[:, None] * DAY + side).ravel()) for side in spans.T
    )
    real = opens < closes  # a change of the clock may skip a short span
    return Sessions(opens[real], closes[real], days.repeat(len(spans))[real])


def all_days() -> NDArray[np.int64]:
    """Return the number of every day on which a time can fall."""
    return np.arange(MIN_TIME // DAY - 2, MAX_TIME // DAY + 2)


def parse_hours(hours: str) -> list[tuple[int, int]]:
    """Return each open and close, counted from the midnight before the last close.

    >>> [(start // HOUR, end // HOUR) for start, end in parse_hours("18:00-17:00")]
    [(-6, 17)]
    """
    edges: list[int] = []
    for span in hours.split(","):
        found = re.fullmatch(f"{_CLOCK_TIME}[-–]{_CLOCK_TIME}", span)
        if not found:
            raise _not_hours(hours)
        for hour, minute in (found.group(1, 2), found.group(3, 4)):
            edge = int(hour) * HOUR + int(minute) * MINUTE
            while edges and edge <= edges[-1]:
                edge += DAY
            edges.append(edge)
    if edges[-1] - edges[0] > DAY:
        raise ParameterError(f"the parts of hours must be in order, within one day: {hours!r}")
    midnight = (edges[-1] - 1) // DAY * DAY
    return [(a - midnight, b - midnight) for a, b in zip(edges[::2], edges[1::2], strict=True)]


@lru_cache(maxsize=16)
def _exchange(code: str) -> tuple[Sessions, str]:
    """Return an exchange's sessions and the name of its zone."""
    library = require_extra("exchange_calendars", "calendars")
    if code.upper() not in (codes := {name.upper(): name for name in library.get_calendar_names()}):
        raise unknown("exchange", code, library.get_calendar_names(include_aliases=False))
    # The library's default years depend on today's date, and a result must not.
    kind = type(library.get_calendar(codes[code.upper()]))
    first, last = _CALENDAR_YEARS
    first, last = max(kind.bound_min() or first, first), min(kind.bound_max() or last, last)
    calendar = kind(first, last)

    table = calendar.schedule
    whole = table.break_start.isna() | (table.break_start >= table.close)
    resumes = ~whole & (table.break_end < table.close)
    opens = _nanoseconds(table.open, table.break_end[resumes])
    closes = _nanoseconds(table.close.where(whole, table.break_start), table.close[resumes])
    days = _nanoseconds(table.index, table.index[resumes]) // DAY
    order = np.argsort(opens)
    zone = str(calendar.tz)
    midnights = np.array([first, last], "datetime64[ns]").astype(np.int64) + np.array([0, DAY])
    since, until = clock_of(zone).instants(midnights)
    known = int(min(since, opens.min())), int(max(until, closes.max()))
    return Sessions(opens[order], closes[order], days[order], known), zone


def _nanoseconds(*columns: Any) -> NDArray[np.int64]:
    return np.concatenate([each.to_numpy("datetime64[ns]") for each in columns]).astype(np.int64)


def _not_hours(hours: object) -> ParameterError:
    return ParameterError(
        f"hours must be clock times such as 09:30-16:00, or an exchange's code such as XNYS, "
        f"not {hours!r:.60}"
    )
