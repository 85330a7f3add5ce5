"""The shapes of windows: how long they are, and when they start."""

from collections.abc import Callable
from dataclasses import dataclass

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.core.schema import Schema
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
from rxtrading.operators.windows._windows_kernel import BY_CLOCK, BY_COUNT, BY_GAP

MAX_OVERLAP = 1000  # an event may have to be added to every window that holds it


@dataclass(frozen=True, repr=False)
class WindowShape:
    """The result of `tumbling`, `sliding`, `sessions` or `by_count`, which `windows` takes."""

    name: str
    kind: int
    overlap: int = 1
    size: int = 0
    """A session's gap, or a count of events."""
    step: int = 0
    """The number of events from one window's start to the next."""
    table: Callable[[Schema], Timetable | None] = lambda _: None
    """A function that gives the timetable of its starts, for a stream's zone and hours."""
    timezone: str | None = None
    hours: str | None = None

    @property
    def counted(self) -> bool:
        return self.kind == BY_COUNT

    @property
    def by_clock(self) -> bool:
        return self.kind == BY_CLOCK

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

    def table_for(schema: Schema) -> Timetable:
        check_hours(schema.hours, step)
        table = timetable(step, schema.timezone, schema.hours)
        if table.hours and table.step and many >= DAY:
            raise ParameterError("with hours, width and every must both be under a day, or neither")
        return table

    check_hours(hours, step)
    table_for(Schema(timezone=timezone, hours=hours))
    widths: list[Width] = [length, step]
    name = describe_call("sliding", *map(format_width, widths), timezone=timezone, hours=hours)
    return WindowShape(name, BY_CLOCK, overlap, table=table_for, timezone=timezone, hours=hours)


def sessions(gap: Duration) -> WindowShape:
    """Cut runs of events less than `gap` apart. A session ends `gap` after its last event."""
    length = parse_duration(gap, "gap")
    return WindowShape(describe_call("sessions", format_duration(length)), BY_GAP, size=length)


def by_count(size: int, *, every: int | None = None) -> WindowShape:
    """Cut windows of `size` events, one starting at each `every`th. By default none overlap."""
    size = check_count("size", size, 1, MAX_WINDOW_VALUES)
    step = size if every is None else check_count("every", every, 1, size)
    name, overlap = describe_call("by_count", size, step), _checked_overlap(size, step)
    return WindowShape(name, BY_COUNT, overlap, size, step)


def _checked_overlap(length: int, step: int) -> int:
    overlap = -(-length // step)
    if overlap > MAX_OVERLAP:
        raise ParameterError(
            f"an event would be in {overlap:,} windows, and the limit is {MAX_OVERLAP:,}: "
            "raise every, or use the indicator `moving`, which slides with each event"
        )
    return overlap
