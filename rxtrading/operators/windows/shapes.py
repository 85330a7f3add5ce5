"""The shapes of windows: which windows an event belongs to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.schema import Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY, Duration, format_duration, parse_duration, parse_zone
from rxtrading.core.timetable import (
    Timetable,
    Width,
    check_hours,
    count_and_unit,
    format_width,
    parse_width,
    timetable,
)

MAX_OVERLAP = 1000  # an event may have to be added to every window that holds it

Span = tuple[int, int]


@saved_as("OpenWindow")
@dataclass(slots=True)
class OpenWindow:
    """A window from `start` up to `end`, which are times or, for `by_count`, event numbers."""

    start: int
    end: int
    contents: Any = None


class WindowAssigner:
    """The opener of a shape's windows. A subclass implements `first` and `following`."""

    table: Timetable | None = None

    def first(self, position: int) -> Span:
        """Return the earliest window that contains `position`."""
        raise NotImplementedError

    def following(self, start: int, end: int) -> Span:
        """Return the window that starts next after this one."""
        raise NotImplementedError

    def assign(self, opened: list[OpenWindow], position: int, closed: int) -> bool:
        """Append an event's new windows to `opened`. Return whether any window contains it.

        A window that ends at or before `closed` has been emitted, and is never opened again.
        """
        span = self.following(opened[-1].start, opened[-1].end) if opened else self.first(position)
        while span[0] <= position:
            if span[1] > closed:
                opened.append(OpenWindow(*span))
            span = self.following(*span)
        return bool(opened) and opened[0].start <= position


@dataclass(frozen=True, repr=False)
class WindowShape:
    """The result of `tumbling`, `sliding`, `sessions` or `by_count`, which `windows` takes."""

    name: str
    assigner: Callable[[Schema], WindowAssigner]
    """A function that makes the assigner for a stream's zone and hours."""
    overlap: int = 1
    counted: bool = False
    by_clock: bool = False
    timezone: str | None = None
    hours: str | None = None

    def __repr__(self) -> str:
        return self.name


def tumbling(
    width: Duration, *, timezone: str | None = None, hours: str | None = None
) -> WindowShape:
    """Cut windows that follow one another with no gap or overlap, as those of `bars` do."""
    return sliding(width, every=width, timezone=timezone, hours=hours)


def sliding(
    width: Duration, *, every: Duration, timezone: str | None = None, hours: str | None = None
) -> WindowShape:
    """Cut windows of `width`, one starting at each multiple of `every`, which must divide it.

    With `hours`, a window of less than a day stays within one session, and a day is a session.
    """
    length, step = parse_width(width, "width"), parse_width(every, "every")
    parse_zone(timezone)
    (many, unit), (few, small_unit) = count_and_unit(length), count_and_unit(step)
    if unit != small_unit or many % few:
        raise ParameterError(
            f"width must be a multiple of every, in weeks or months if either is, "
            f"not {width!r} and {every!r}"
        )
    overlap = _checked_overlap(many, few)

    def assigner(schema: Schema) -> WindowAssigner:
        check_hours(schema.hours, step)
        table = timetable(step, schema.timezone, schema.hours)
        if table.hours and table.step and many >= DAY:
            raise ParameterError("with hours, width and every must both be under a day, or neither")
        return clock_assigner(table, overlap)

    check_hours(hours, step)
    assigner(Schema(timezone=timezone, hours=hours))
    widths: list[Width] = [length, step]
    name = describe_call("sliding", *map(format_width, widths), timezone=timezone, hours=hours)
    return WindowShape(name, assigner, overlap, by_clock=True, timezone=timezone, hours=hours)


def sessions(gap: Duration) -> WindowShape:
    """Cut runs of events less than `gap` apart. A session ends `gap` after its last event."""
    length = parse_duration(gap, "gap")
    return WindowShape(
        describe_call("sessions", format_duration(length)), lambda _: _BySession(length)
    )


def by_count(size: int, *, every: int | None = None) -> WindowShape:
    """Cut windows of `size` events, one starting at each `every`th. By default none overlap."""
    size = check_count("size", size, 1, MAX_WINDOW_VALUES)
    step = size if every is None else check_count("every", every, 1, size)
    name, overlap = describe_call("by_count", size, step), _checked_overlap(size, step)
    return WindowShape(name, lambda _: _ByCount(size, step), overlap, counted=True)


def clock_assigner(table: Timetable, overlap: int) -> WindowAssigner:
    """Return the assigner of windows that each span `overlap` of the `table`'s windows."""
    return (_WithinSessions if table.hours and table.step else _ByClock)(table, overlap)


def _checked_overlap(length: int, step: int) -> int:
    overlap = -(-length // step)
    if overlap > MAX_OVERLAP:
        raise ParameterError(
            f"an event would be in {overlap:,} windows, and the limit is {MAX_OVERLAP:,}: "
            "raise every, or use the indicator `moving`, which slides with each event"
        )
    return overlap


class _ByCount(WindowAssigner):
    def __init__(self, size: int, step: int) -> None:
        self._size, self._step = size, step

    def first(self, position: int) -> Span:
        start = max((position - self._size) // self._step + 1, 0) * self._step
        return start, start + self._size

    def following(self, start: int, end: int) -> Span:
        return start + self._step, end + self._step


class _ByClock(WindowAssigner):
    """Windows that each span `overlap` consecutive windows of a timetable."""

    table: Timetable

    def __init__(self, table: Timetable, overlap: int) -> None:
        self.table, self._overlap = table, overlap
        self._window = lru_cache(4 * overlap + 16)(table.window)

    def first(self, position: int) -> Span:
        start, end = self.table.window(position)
        for _ in range(self._overlap - 1):
            start = self.table.before(start)
        return start, end

    def following(self, start: int, end: int) -> Span:
        return self._window(self._window(start)[1])[0], self._window(end)[1]


class _WithinSessions(_ByClock):
    """Clock windows that start at a session's open, and are cut at its close or a break."""

    def __init__(self, table: Timetable, overlap: int) -> None:
        super().__init__(table, overlap)
        self._trading = lru_cache(2 * overlap + 16)(
            timetable(DAY, table.timezone, table.hours).place
        )

    def first(self, position: int) -> Span:
        latest = self.table.window(position)[0]
        opening = self._trading(latest)[2]
        return self._from(max(latest - (self._overlap - 1) * self.table.step, opening))

    def following(self, start: int, end: int) -> Span:
        return self._from(self._window(self._window(start)[1])[0])

    def _from(self, start: int) -> Span:
        return start, min(start + self._overlap * self.table.step, self._trading(start)[3])


class _BySession(WindowAssigner):
    def __init__(self, gap: int) -> None:
        self._gap = gap

    def assign(self, opened: list[OpenWindow], position: int, closed: int) -> bool:
        end = position + self._gap
        if position < closed or (opened and end <= opened[0].start):
            return False
        if not opened:
            opened.append(OpenWindow(position, end))
        run = opened[0]
        run.start, run.end = min(run.start, position), max(run.end, end)
        return True
