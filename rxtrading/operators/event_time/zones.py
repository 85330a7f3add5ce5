"""Bars and saved windows that do not fit an operator's timetable: moved onto it, or refused."""

from collections.abc import Collection
from typing import Any

import numpy as np

from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Burst, picked
from rxtrading.core.errors import InputError, StateError
from rxtrading.core.health import Health
from rxtrading.core.hours import is_exchange
from rxtrading.core.schema import Schema
from rxtrading.core.time import DAY, HOUR, MINUTE
from rxtrading.core.timetable import Times, Timetable, format_width
from rxtrading.core.trading_days import are_daily, dates_of, length_in_days
from rxtrading.operators.base.event_columns import column_of, with_columns
from rxtrading.operators.base.trades import OUTSIDE, count_drops


def default_window(given: Schema) -> str | None:
    """Return the default window for this input, or `None` if its bars keep their width."""
    divides = isinstance(given.width, int) and 5 * MINUTE % given.width == 0
    return "5min" if given.events != "bars" or divides else None


def straddle_error(bar: object, caller: str, table: Timetable) -> InputError:
    within = f" within the hours {table.hours}" if table.hours else ""
    return InputError(
        f"{bar!r} does not fit in one window of {format_width(table.width)}{within}, and a bar "
        f"that straddles two is refused: give {caller} a multiple of the bars' window, and their "
        "timezone and hours"
    )


def zone_needed(given: Schema, made: Schema) -> list[str]:
    """Return `["zone"]` for a stage's `reads`, if a source such as Kafka may lack one."""
    return ["zone"] if is_exchange(made.hours) and given.read_in is None else []


def resumed_timetable(table: Timetable, starts: Collection[int], caller: str) -> Timetable:
    """Return a timetable that fits the saved windows, which an earlier release may have cut."""

    def fits(other: Timetable) -> bool:
        return all(other.window(start)[0] == start for start in starts)

    if fits(table):
        return table
    if fits(from_monday := Timetable(table.width, table.timezone, table.hours, from_monday=True)):
        return from_monday
    raise StateError(
        f"the saved windows of {caller} are not on the clock of {table.timezone or 'UTC'}, as this "
        'run\'s are: if they were cut in UTC, give it timezone="UTC" to go on so'
    )


def align_daily_bars(table: Timetable, bars: Burst, given: Schema, health: Health) -> Burst:
    """Move each daily bar to its date in `table`, whatever midnight it is stamped at."""
    if given.hours:
        return bars
    if table.hours:
        return _on_sessions(bars, given.read_in, table, health)
    starts, ends = column_of(bars, "start"), column_of(bars, "end")
    daily = are_daily(starts, ends, given.width)
    if not np.any(daily):
        return bars
    dates = dates_of(starts, given.timezone, given.read_in, table.timezone, ends)
    opens, closes = (
        table.clock.instants(day * DAY) for day in (dates, dates + length_in_days(starts, ends))
    )
    return _moved(bars, daily, opens, closes)


def _moved(bars: Burst, which: Any, opens: Times, closes: Times) -> Burst:
    starts, ends, times = (column_of(bars, name) for name in ("start", "end", "time"))
    moved = {
        "start": np.where(which, opens, starts),
        "end": np.where(which, closes, ends),
        "time": np.where(which & (times == ends), closes, times),
    }
    return with_columns(bars, moved)


def _on_sessions(bars: Burst, read_in: str | None, table: Timetable, health: Health) -> Burst:
    """Move each bar that has only a date to its days' sessions, or drop it if there are none."""
    starts, ends = column_of(bars, "start"), column_of(bars, "end")
    long = ends - starts >= 23 * HOUR
    if not long.any():
        return bars
    clock = clock_of(read_in or None)
    first, last = ((edge + clock.offsets_at(edge)) // DAY for edge in (starts, ends - 1))
    dated = long & (clock.instants(first * DAY) == starts)
    # A bar beyond the calendar stays as it is, so that it is refused when its turn comes.
    dated &= (ends > table.known[0]) & (starts < table.known[1])
    opens, closes = table.sessions_on(first, last + 1)
    closed = dated & (closes <= opens)
    count_drops(health, {OUTSIDE: int(closed.sum())})
    return picked(_moved(bars, dated, opens, closes), np.flatnonzero(~closed))
