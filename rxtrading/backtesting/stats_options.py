"""The capital, trading days and length of a year against which statistics are measured."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.benchmark import Benchmark, checked_benchmark
from rxtrading.backtesting.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.errors import ParameterError, check_positive
from rxtrading.core.joining import times_of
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
    dates, ends = trading_dates(days), days.ends
    marks = np.full(len(ends), 2, np.int8)
    marks[:-1] = ends[1:] != ends[:-1]
    firsts = np.flatnonzero(dates[1:] != dates[:-1]) + 1
    before = np.searchsorted(ends, ends[firsts]) - 1
    marks[before[before >= 0]] = 2
    return marks
