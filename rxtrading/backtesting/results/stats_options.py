"""The capital, trading days and length of a year against which statistics are measured."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.benchmark import Benchmark, checked_benchmark
from rxtrading.backtesting.results.totals import DAY_ENDS
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.errors import ParameterError, check_positive
from rxtrading.core.joining import times_of
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.time import DAY, parse_zone
from rxtrading.core.timetable import Times, Width, count_and_unit
from rxtrading.core.trading_days import Days, are_daily, days_of, length_in_days

_MONTH = 365.25 / 12


class StatsOptions(NamedTuple):
    """The options of `performance` and `sweep`. One that is `None` is derived from the bars."""

    capital: float | None
    days_per_year: float | None
    timezone: str | None
    benchmark: Benchmark | None = None

    @classmethod
    def checked(
        cls,
        capital: float | None,
        days_per_year: float | None,
        timezone: str | None,
        benchmark: Any = None,
    ) -> "StatsOptions":
        parse_zone(timezone)
        return cls(
            None if capital is None else check_positive("capital", capital),
            None if days_per_year is None else check_positive("days_per_year", days_per_year),
            timezone,
            None if benchmark is None else checked_benchmark(benchmark),
        )

    def capital_for(self, strategy: Strategy, symbol_count: int) -> float:
        """Return the equity at the start, or refuse a `capital` that is lacking or in conflict."""
        if strategy.funding:
            return self.portfolio_capital(strategy.funding.cash)
        if self.capital:
            return self.capital
        if not isinstance(size := strategy.terms["size"], float):
            raise ParameterError(
                f"the size {size!r:.60} is no number, so the equity at the start is not known: "
                "give capital=, or use portfolio"
            )
        return size * symbol_count

    def portfolio_capital(self, cash: float) -> float:
        if self.capital and not math.isclose(self.capital, cash):
            raise ParameterError(
                f"a portfolio's capital is its cash, {cash:,.12g}, by which its orders are sized: "
                f"drop capital=, and give the portfolio cash={self.capital:.12g}"
            )
        return cash

    def days_per_year_for(self, days: Days, width: Width | None) -> float:
        if self.days_per_year or not len(days.dates):
            return self.days_per_year or 252.0
        first = days.dates.min()
        dates = np.flatnonzero(np.bincount(days.dates - first))
        count, unit = count_and_unit(width or _usual_width(days, dates))
        if unit != "ns":
            return (12 if unit == "mo" else 52) / count
        multiple = max(count / DAY, 1.0)
        return {7: 365, 6: 312}.get(_days_a_week(dates, multiple), 252) / multiple


def _usual_width(days: Days, dates: Times) -> Width:
    """Estimate the bars' width, which their stream does not give, from their start `dates`."""
    step = np.median(length_in_days(days.starts, days.ends))
    if step > 1 and len(dates) > 1:  # a week's bar may end with its Friday
        step = np.median(np.diff(dates))
    if step >= 28 and abs(step - (months := round(step / _MONTH)) * _MONTH) < 3:
        return f"{months}mo"
    return f"{round(step / 7)}w" if step % 7 == 0 else round(step) * DAY


def _days_a_week(dates: Times, multiple: float) -> int:
    """Return how many days of a typical week have bars. The `dates` count from 0."""
    if multiple > 1:  # bars of several days do not line up with weeks
        return min(round(7 * multiple * len(dates) / (int(dates[-1]) + multiple)), 7)
    weeks = np.bincount(dates // 7)[: max((dates[-1] + 1) // 7, 1)]
    traded = np.sort(weeks[weeks > 0])
    return int(traded[(len(traded) - 1) // 2])


def end_order(bars: Columns, schema: Schema, timezone: str | None, caller: str) -> Any:
    """Return the order that sorts bars by their ends. A daily bar ends with its date."""
    ends = times_of(bars, "end")
    if np.all(are_daily(times_of(bars, "start")[:1], ends[:1], schema.width)):
        ends = days_of(bars, schema, timezone, caller).ends
    return slice(None) if (ends[1:] >= ends[:-1]).all() else np.argsort(ends, kind="stable")


def trading_dates(days: Days) -> Times:
    """Return the day on which each sorted bar counts. A longer bar counts on the day it ends."""
    return np.maximum.accumulate(days.dates)


def period_marks(days: Days) -> NDArray[np.int8]:
    """Mark sorted bars: 1 on the last of each end time, 2 on the last of each day, else 0."""
    return outline_of([days]).marks


class Outline(NamedTuple):
    """The periods of some bars."""

    marks: NDArray[np.int8]
    """As `period_marks` gives them."""
    days: Days
    """The first bar of each run of bars with one date."""
    is_in_order: bool
    """Whether the bars are sorted by their ends, and their parts all daily or none."""


def outline_of(parts: Iterable[Days]) -> Outline:
    """Return the outline of one or more parts, of which none but the first may be empty."""
    moments: list[NDArray[np.bool_]] = []
    firsts, runs, count, end, is_in_order = [], [], 0, MIN_TIME, True
    for days in parts:
        ends, is_last = days.ends, np.ones(len(days.ends), bool)
        is_last[:-1] = ends[1:] != ends[:-1]
        if moments:
            moments[-1][-1] = ends[0] != end
        is_in_order &= not ((ends[:1] < end).any() or (ends[1:] < ends[:-1]).any())
        is_new = np.ones(len(ends), bool)
        is_new[1:] = days.dates[1:] != days.dates[:-1]
        rows = np.flatnonzero(is_new)
        moments.append(is_last)
        firsts.append(count + rows)
        runs.append(days.take(rows))
        count, end = count + len(ends), ends[-1] if len(ends) else end
    is_in_order &= len({each.daily for each in runs}) == 1
    days = Days(*runs[0][:2], *map(np.concatenate, zip(*(each[2:] for each in runs), strict=True)))
    marks = np.concatenate(moments).view(np.int8)
    before = np.concatenate(firsts)[1:][np.diff(trading_dates(days)) > 0] - 1
    if not marks[before].all():  # a new day's bar shares its end with an older one, which is longer
        lasts = np.flatnonzero(marks)
        earlier = lasts.searchsorted(before, "right") - 1
        before = lasts[earlier[earlier >= 0]]
    marks[before] = marks[-1:] = DAY_ENDS
    return Outline(marks, days, is_in_order)
