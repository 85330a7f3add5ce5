"""What a strategy is measured against: a symbol of its run, or a series of prices."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.totals import DAY_ENDS
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.joining import floats_of
from rxtrading.core.time import DAY, HOUR
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days, dates_of, length_in_days

_LONGEST_CLOSURE = 7  # days. An older price is not that of the day before.


@dataclass(frozen=True)
class SymbolBenchmark:
    """A symbol of the run. Its price is known from its first close."""

    name: str

    def check(self, symbols: Collection[str], days: Days) -> None:
        """Refuse a run of these symbols and days, if it has nothing in common with this."""
        if symbols and self.name not in symbols:
            some = ", ".join(map(repr, sorted(symbols)[:5])) + ", ..." * (len(symbols) > 5)
            raise ParameterError(
                f"the benchmark {self.name!r:.60} is not among the symbols of this run ({some}): "
                "name one of those, or give a pandas Series of prices by date"
            )

    def price_before(self, days: Days) -> float:
        """Return the price just before the first of these days, or NaN."""
        return np.nan

    def prices(self, bars: Columns, days: Days, marks: NDArray[np.int8]) -> Floats:
        """Return the price at each bar that tells it, and NaN at the others."""
        is_own = bars.codes == bars.symbols.codes.get(self.name, -1)
        prices = np.where(is_own, floats_of(bars, "close"), np.nan)
        if (prices <= 0).any():
            raise InputError(
                f"the benchmark {self.name!r} has a close of {np.nanmin(prices):g}, and a return "
                "needs a price above 0"
            )
        return prices


class SeriesBenchmark:
    """Prices by date. A day of the run has the last of those that fall within it, up to its end."""

    def __init__(self, series: Any) -> None:
        self.name = series.name if isinstance(series.name, str) else "benchmark"
        series = _checked_series(series)
        self._prices, index = series.to_numpy(np.float64), series.index.as_unit("ns")
        self._instants = None if index.tz is None else index.asi8
        local = index.tz_localize(None).asi8
        self._dates: Times = local // DAY
        self._times = None if _are_dated(local) else index.asi8
        if self._instants is not None and self._times is None:
            if (local % DAY).any():  # such as another zone's midnights, written in UTC
                self._dates = dates_of(self._instants, getattr(index.tz, "key", None), None)
            self._instants = None

    def check(self, symbols: Collection[str], days: Days) -> None:
        if len(days.dates) and np.isnan(self._prices_of(days._replace(daily=True))).all():
            spans = (self._dates, days.dates)
            own, run = (f"{_date(each.min())} to {_date(each.max())}" for each in spans)
            raise ParameterError(
                f"the benchmark has no price on any day of the run: it goes from {own}, and the "
                f"run from {run}"
            )

    def price_before(self, days: Days) -> float:
        dates = self._dates_in(days.timezone)
        if not len(days.dates) or not (count := dates.searchsorted(first := days.dates.min())):
            return np.nan
        longest = max(_LONGEST_CLOSURE, length_in_days(days.starts[0], days.ends[0]) + 3)
        return float(self._prices[count - 1]) if first - dates[count - 1] <= longest else np.nan

    def prices(self, bars: Columns, days: Days, marks: NDArray[np.int8]) -> Floats:
        """A date's price is not known until its end."""
        prices, lasts = np.full(len(marks), np.nan), np.flatnonzero(marks == DAY_ENDS)
        prices[lasts] = self._prices_of(days.take(lasts))
        return prices

    def _prices_of(self, days: Days) -> Floats:
        dates = self._dates_in(days.timezone)
        after = days.dates + (length_in_days(days.starts, days.ends) if days.daily else 1)
        latest = dates.searchsorted(after) - 1
        if self._times is not None and not days.daily:  # the prices may go on after the session
            is_naive = self._instants is None
            ends = days.ends + (clock_of(days.timezone).offsets_at(days.ends) if is_naive else 0)
            latest = np.minimum(latest, self._times.searchsorted(ends, "right") - 1)
        return np.where((latest >= 0) & (dates[latest] >= days.dates), self._prices[latest], np.nan)

    def _dates_in(self, timezone: str | None) -> Times:
        if self._instants is None or timezone is None:
            return self._dates
        dates: Times = (self._instants + clock_of(timezone).offsets_at(self._instants)) // DAY
        return dates


Benchmark = SymbolBenchmark | SeriesBenchmark


def checked_benchmark(value: Any) -> Benchmark:
    if isinstance(value, str):
        return SymbolBenchmark(value)
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.Series):
        return SeriesBenchmark(value)
    raise ParameterError(
        "benchmark must be a symbol of the run, or a pandas Series of prices by date, as in "
        f'frame.set_index("date").close, not {type(value).__name__}'
    )


def _checked_series(series: Any) -> Any:
    """Return the prices that have values, as floats by sorted times."""
    pandas, index = sys.modules["pandas"], series.index
    try:
        if isinstance(index, pandas.PeriodIndex):
            index = index.to_timestamp(how="end")
        elif index.dtype.kind in "biuf":
            raise TypeError
        index = pandas.DatetimeIndex(index).as_unit("ns")
    except (TypeError, ValueError):
        raise ParameterError(
            f"the benchmark must be indexed by date, not by values such as {list(index[:1])!r:.60}"
            ': write frame.set_index("date").close'
        ) from None
    try:
        if series.dtype.kind in "bmM":
            raise TypeError
        series = series.astype(float).set_axis(index)[index.notna()].dropna().sort_index()
    except (TypeError, ValueError):
        raise ParameterError(f"the benchmark must hold prices, not {series.dtype}") from None
    if series.empty:
        raise ParameterError("the benchmark has no prices")
    if len(bad := series[~series.between(0, np.inf, "neither")]):
        raise ParameterError(
            f"the benchmark must hold prices above 0, and has {bad.iloc[0]:g} at {bad.index[0]}: "
            "for returns, give (1 + returns).cumprod()"
        )
    if len(twice := series.index[series.index.duplicated()]):
        raise ParameterError(f"the benchmark has several prices at {twice[0]}: give one symbol's")
    return series


def _are_dated(times: Times) -> bool:
    """Return whether there is one price for each day or longer period, and not many a day."""
    return len(times) < 2 or bool(np.median(np.diff(times)) >= DAY - HOUR)


def _date(day: Any) -> str:
    return str(np.datetime64(int(day), "D"))
