"""Sorted bars, cut into chunks that are small enough to run through all of a sweep's strategies."""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.stats_options import period_marks
from rxtrading.backtesting.search.spool import BarSpool
from rxtrading.core.columns import Columns
from rxtrading.core.joining import joined
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days

PeriodOf = Callable[[Days], NDArray[Any]]
"""Gives each bar a whole number for its period, which is greater for a later period."""


class Chunk(NamedTuple):
    """A run of bars that holds whole windows of one period."""

    bars: Columns
    """In the order in which they are traded."""
    order: NDArray[np.intp] | None
    """What sorts them by their ends, if they are not. `days` and `marks` are in that order."""
    days: Days
    """Its `dates` are those on which the bars count."""
    marks: NDArray[np.int8]
    period: int


def chunks_of(spool: BarSpool, size: int, period_of: PeriodOf) -> Iterator[Chunk]:
    """Yield chunks of about `size` bars. A window is in the latest period that has begun."""
    held: list[tuple[Columns, Times]] = []  # at least the last window: its marks need the next
    date = period = MIN_TIME
    for step in chain(spool.sorted(), [None]):
        if not (steps := [*held, step] if step else held):
            return
        if step and sum(len(keys) for _, keys in steps) < size:
            held = steps
            continue
        bars = joined([each for each, _ in steps], steps[0][0].symbols)
        keys = np.concatenate([each for _, each in steps])
        days, order = spool.days_of(bars), None
        is_same_window = keys[1:] == keys[:-1]
        if (is_same_window & (days.ends[1:] < days.ends[:-1])).any():
            order = np.lexsort((days.ends, keys))
            days = days.take(order)
        periods = np.maximum(np.maximum.accumulate(period_of(days), dtype=np.int64), period)
        days = days._replace(dates=np.maximum(np.maximum.accumulate(days.dates), date))
        # Across a split the ends may go back, so the marks go by a count of them.
        moments = np.cumsum(np.append(False, (days.ends[1:] != days.ends[:-1]) | ~is_same_window))
        marks = period_marks(days._replace(ends=moments))

        end = int(keys.searchsorted(keys[-1])) if step else len(keys)
        changes = np.flatnonzero(periods[1:] != periods[:-1]) + 1
        firsts = keys.searchsorted(np.append(keys[::size], keys[changes]))
        bounds = [*np.unique(firsts[firsts < end]).tolist(), end]
        for first, last in pairwise(bounds):
            rows = slice(first, last)
            own_order = None if order is None else order[rows] - first
            date, period = int(days.dates[last - 1]), int(periods[last - 1])
            yield Chunk(bars.take(rows), own_order, days.take(rows), marks[rows], period)
        held = [(bars.take(slice(end, None)), keys[end:])]
