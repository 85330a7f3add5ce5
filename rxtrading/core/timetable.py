"""The window that a time falls in, given a width, a time zone and trading hours."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of, count_through, window_bounds
from rxtrading.core.errors import ParameterError
from rxtrading.core.hours import Sessions, all_days, is_exchange, sessions_of, zone_of
from rxtrading.core.limits import MAX_DURATION_DAYS, MAX_TIME, MIN_TIME
from rxtrading.core.time import DAY, HOUR, Duration, format_duration, parse_duration

Width = int | str
"""A window's width: nanoseconds, or a number of weeks or months such as `1w` or `3mo`."""

Times = NDArray[np.int64]

# The rows of `Timetable.spans`: a span of trading, its window, and the end of its session.
OPEN, CLOSE, START, END, SESSION_END = range(5)
_LONGEST = {"w": 7, "mo": 31}
_NEVER = 92 * 10**17


def parse_width(window: Duration, name: str = "window") -> Width:
    """Return the width of a window. An error calls the parameter `name`.

    >>> parse_width("2s"), parse_width("1mo")
    (2000000000, '1mo')
    """
    found = re.fullmatch(r"(\d{1,9}) ?(w|mo)", window) if isinstance(window, str) else None
    if not found:
        return parse_duration(window, name)
    if not 0 < int(found[1]) * _LONGEST[found[2]] <= MAX_DURATION_DAYS:
        raise ParameterError(f"{name} must be from 1 to {MAX_DURATION_DAYS} days, not {window!r}")
    return f"{int(found[1])}{found[2]}"


def format_width(width: Width) -> str:
    return width if isinstance(width, str) else format_duration(width)


def count_and_unit(width: Width) -> tuple[int, str]:
    """Split a width into a count and its unit, which is `w`, `mo` or `ns`."""
    if isinstance(width, int):
        return width, "ns"
    unit = width.lstrip("0123456789")
    return int(width.removesuffix(unit)), unit


def needs_zone(width: Width) -> bool:
    """Return whether these windows differ between zones that are whole hours apart."""
    return isinstance(width, str) or HOUR % width != 0


def check_hours(hours: str | None, width: Width) -> None:
    """Refuse hours that are malformed, or that windows of this width cannot follow."""
    zone_of(hours)
    if hours and isinstance(width, int) and width > DAY and width % DAY:
        raise ParameterError(
            f"with hours, a window of over a day must be whole days, not {format_width(width)}"
        )


@lru_cache(maxsize=16)
def timetable(
    window: Duration | int, timezone: str | None = None, hours: str | None = None
) -> "Timetable":
    """Return the timetable of a width, which may also be given in nanoseconds.

    >>> timetable("1w").window(0) == (-3 * DAY, 4 * DAY)  # 1970 began on a Thursday
    True
    """
    width = window if isinstance(window, int) else parse_width(window)
    check_hours(hours, width)
    return Timetable(width, timezone or zone_of(hours), hours)


class Timetable:
    """Consecutive windows, with gaps where the market is closed.

    A week begins when an exchange's trading week does, unless `from_monday` is set.
    """

    def __init__(
        self, width: Width, timezone: str | None, hours: str | None, *, from_monday: bool = False
    ) -> None:
        self.width, self.timezone, self.hours = width, timezone, hours
        self._may_begin_on_sunday = is_exchange(hours) and not from_monday
        self.clock = clock_of(timezone)
        self.step = width if isinstance(width, int) and (width < DAY or not hours) else 0
        """The length of a window, or 0 where it is made of whole spans."""
        self.spans: Times = np.empty((5, 0), np.int64)
        """A column for each span of trading. There are none if the clock alone cuts windows."""
        self.known = MIN_TIME, MAX_TIME
        if hours or not self.step:
            sessions = sessions_of(hours, timezone) if hours else self._periods()
            self._days, self.known = sessions.days, sessions.known
            self.spans = self._spans(sessions)

    def window(self, time: int) -> tuple[int, int]:
        """Return the start and end of the window that contains `time`, or else of the next."""
        return self.place(time)[:2]

    def place(self, time: int) -> tuple[int, int, int, int]:
        """Return the bounds of `window(time)`, then those of its current or next unbroken part."""
        if not self.spans.size:
            start, end = self.clock.window(time, self.step)
            return start, end, start, end
        start, end, since, until = locate(time, self.step, *self.clock, self.spans)
        return int(start), int(end), int(since), int(until)

    def windows(self, times: Times) -> tuple[Times, Times]:
        """Return the starts and the ends that `window` gives for these times."""
        if not len(times):
            return times, times
        step, extremes = self.step, [times.min(), times.max()]
        if self.spans.size:
            span = np.broadcast_to(_places(self.spans[CLOSE], times, extremes), times.shape)
            if not step:
                return self.spans[START].take(span), self.spans[END].take(span)
            opens = self.spans[OPEN].take(span)
            starts = opens + (np.maximum(times, opens) - opens) // step * step
            return starts, np.minimum(starts + step, self.spans[CLOSE].take(span))
        changes, offsets = self.clock
        period = _places(changes, times, extremes) - 1
        offset = offsets.take(period)
        starts = (times + offset) // step * step - offset
        ends, following = starts + step, np.append(changes[1:], _NEVER)
        # A window in which the clock changes may be longer or shorter.
        (odd,) = np.nonzero((starts <= changes.take(period)) | (ends >= following.take(period)))
        if len(odd):
            periods = np.broadcast_to(period, times.shape)[odd]
            keys = np.unique(starts[odd], return_inverse=True)[1] * len(changes) + periods
            _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
            found = np.array(list(map(self.window, times[odd[firsts]].tolist())))
            starts[odd], ends[odd] = found[which].T
        return starts, ends

    def sessions_on(self, first_days: Times, end_days: Times) -> tuple[Times, Times]:
        """Return the first open and last close of each range of days.

        For a range with no session, the open comes after the close.
        """
        first, end = np.searchsorted(self._days, (first_days, end_days))
        return self.spans[OPEN].take(first), self.spans[CLOSE].take(np.maximum(end - 1, 0))

    def _periods(self) -> Sessions:
        """Return each week or month as one long session."""
        days = all_days()
        days = np.arange(days[0] - MAX_DURATION_DAYS, days[-1] + MAX_DURATION_DAYS)
        firsts = days[1:][np.diff(self._numbers(days)) > 0]
        edges = self.clock.instants(firsts * DAY)
        return Sessions(edges[:-1], edges[1:], firsts[:-1])

    def _numbers(self, days: Times) -> Times:
        """Return the number of the window that each day is in."""
        count, unit = count_and_unit(self.width)
        if unit == "mo":
            return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) // count
        if unit != "w":
            return days // max(count // DAY, 1)
        if self._may_begin_on_sunday:  # a Sunday begins a week if Friday and Saturday are closed
            rested = ~np.isin(days - 1, days) & ~np.isin(days - 2, days)
            days = days + (rested & ((days + 3) % 7 == 6))
        return (days + 3) // (7 * count)

    def _spans(self, sessions: Sessions) -> Times:
        opens, closes, days, _ = sessions
        first, last = _runs(self._numbers(days))
        rows = [opens, closes, opens[first], closes[last], closes[_runs(days)[1]]]
        never = _NEVER + np.array([[0], [1], [0], [1], [1]])
        return np.hstack([np.array(rows), never])  # so that every time has a next span


def _places(edges: Times, times: Times, extremes: list[Any]) -> Any:
    """Return how many of the sorted edges lie at or before each time: one number, if all agree."""
    first, last = edges.searchsorted(extremes, "right")
    return first + edges[first:last].searchsorted(times, "right") if first < last else first


def _runs(numbers: Times) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return, for each of these sorted numbers, the first and last index that has its value."""
    _, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
    return firsts.repeat(counts), (firsts + counts - 1).repeat(counts)


def locate(time: Any, step: int, changes: Any, offsets: Any, spans: Any) -> tuple[Any, ...]:
    """Do the work of `Timetable.place`. The bars kernel compiles this function too."""
    if not spans.size:
        start, end = window_bounds(time, step, changes, offsets)
        return start, end, start, end
    span = count_through(spans[CLOSE], time)
    since, until = spans[OPEN, span], spans[CLOSE, span]
    if not step:
        return spans[START, span], spans[END, span], since, until
    start = since + (max(time, since) - since) // step * step
    end = start + min(step, until - start)
    return start, end, start, end
