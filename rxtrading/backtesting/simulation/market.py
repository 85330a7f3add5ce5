"""One burst of bars as the simulator reads it: its prices, windows, days and sessions."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.simulation.accounts import NEVER
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of, times_of
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.time import DAY
from rxtrading.core.timetable import CLOSE, SESSION_END, Times, Width, timetable
from rxtrading.core.trading_days import days_of, length_in_days
from rxtrading.engine.events import PRICE_FIELDS

NO_VALUE = np.full(1, np.nan)
_NO_TIME, _NO_SESSION = np.full(1, NEVER), np.full(1, MAX_TIME)


class WindowTimes(NamedTuple):
    """The dates and the end of each window."""

    daily: bool
    first_dates: Times
    last_dates: Times
    ends: Times
    """For daily bars, the end of the last date in UTC, so that every day is as long."""


class Market:
    """Bars, and what is derived from them. The strategies of a sweep share one."""

    def __init__(self, bars: Columns, given: Schema, due: Times | None) -> None:
        """`due` has the key of each bar's window, if the bars come as complete windows."""
        self.bars, self.given, self._due = bars, given, due
        self.starts, self.ends = times_of(bars, "start"), times_of(bars, "end")
        self._prices: dict[str, Floats] = {}
        self._periods: dict[Width, Times] = {}

    def prices(self, name: str) -> Floats:
        if name not in self._prices:
            self._prices[name] = floats_of(self.bars, name)
        return self._prices[name]

    def columns(self, strategy: Strategy) -> list[NDArray[Any]]:
        """Return the first arguments of the simulator's loop. What it will not read is left out."""
        funding, needed = strategy.funding, strategy.prices
        if (funding or strategy.flat_at_close) and "open" in self.bars.arrays:
            needed = [*needed, "open"]  # for the end of a suspension, or a late exit
        return [
            np.ascontiguousarray(self.bars.codes).view(np.uint32),
            self.starts,
            self.ends,
            *[self.prices(name) if name in needed else NO_VALUE for name in PRICE_FIELDS],
            self.session_ends if strategy.flat_at_close else _NO_SESSION,
            self.bounds if strategy.takes_windows else _NO_TIME,
            self.calendar.last_dates if funding else _NO_TIME,
            self.calendar.ends if funding else _NO_TIME,
            self.periods(funding.rebalance) if funding and funding.rebalance else _NO_TIME,
        ]

    @cached_property
    def bounds(self) -> Times:
        """The first row of each window, and then the number of rows."""
        due = self._due
        assert due is not None
        return np.concatenate([[0], np.flatnonzero(due[1:] != due[:-1]) + 1, [len(due)]])

    @cached_property
    def calendar(self) -> WindowTimes:
        assert self._due is not None
        firsts, given = self.bounds[:-1], self.given
        times = {"start": self.starts[firsts], "end": self.ends[firsts]}
        bars = Columns(self.bars.record, self.bars.symbols, self.bars.codes[firsts], times)
        days = days_of(bars, given, "UTC" if given.zones else None, "portfolio")
        if not days.daily:
            last_dates = days.dates + (days.ends - days.starts) // DAY  # a volume bar may take days
            return WindowTimes(False, days.dates, last_dates, self._due[firsts])
        after = days.dates + length_in_days(days.starts, days.ends)
        return WindowTimes(True, days.dates, after - 1, after * DAY)

    def periods(self, width: Width) -> Times:
        """Return the start of the period of this width that each window starts in."""
        if width not in self._periods:
            given, calendar = self.given, self.calendar
            if calendar.daily and not given.hours:
                table, starts = timetable(width), calendar.first_dates * DAY
            else:
                table = timetable(width, given.timezone, given.hours)
                starts = self.starts[self.bounds[:-1]]
            self._periods[width] = table.windows(starts)[0]
        return self._periods[width]

    @cached_property
    def session_ends(self) -> Times:
        """The end of each bar's session."""
        spans = timetable(DAY, self.given.timezone, self.given.hours).spans
        within = np.minimum(self.starts, self.ends - 1)
        ends: Times = spans[SESSION_END].take(spans[CLOSE].searchsorted(within, "right"))
        return ends

    @cached_property
    def first_of_another_zone(self) -> int | None:
        """The first daily bar that is stamped at another time than its window's first."""
        if not self.calendar.daily:
            return None
        differs = self.starts != self.starts[self.bounds[:-1]].repeat(np.diff(self.bounds))
        return int(differs.argmax()) if differs.any() else None
