"""The statistics of a strategy, kept as running totals for both `performance` and `sweep`."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.totals import TOTALS, TRADE
from rxtrading.backtesting.simulation.accounts import ROUNDING
from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.core.joining import floats_of
from rxtrading.core.system.short_runs import with_room

Stats = dict[str, Any]

STATS = (
    *("pnl", "costs", "total_return", "sharpe", "sortino", "max_drawdown", "trades"),
    *("win_rate", "profit_factor", "exposure", "capital", "peak_gross"),
    *("cagr", "volatility", "calmar", "days_per_year", "turnover", "scaled_orders", "ruined"),
)
BENCHMARK_STATS = ("alpha", "beta")
"""These follow the others where there is a benchmark."""
STAT_TYPES = {"trades": int, "scaled_orders": int, "ruined": bool}
"""Any other is a float or `None`."""

_LEAST_RETURN = 1e-14  # a ratio of two equities is not known more closely
_LEAST_SPREAD = 1e-8  # relative to the mean return: the noise in prices of ten digits
_NO_PRICES = np.empty(0)


class Tally:
    """Running totals over a strategy's rows, which arrive in time order and are not kept.

    Beside those of the whole run, it can keep those of later periods, which may overlap.
    """

    def __init__(
        self, capital: float, benchmark_price: float | None = None, *, lists_trades: bool = False
    ) -> None:
        """`benchmark_price` is that before the first bar: NaN if unknown, `None` if none at all."""
        from rxtrading.backtesting.results import _tally_kernel  # loads numba

        self._kernel, self._lists_trades = _tally_kernel, lists_trades
        self._has_benchmark = benchmark_price is not None
        self._totals, self._trades = np.zeros(1, TOTALS), np.zeros((1, 0), TRADE)
        self._closed = np.zeros(0, TRADE)
        self._totals["paired_price"] = benchmark_price or 0
        self._restart(capital)

    @property
    def equity(self) -> float:
        return float(self._totals["capital"][0] + self._totals["pnl"][0])

    def new_period(self, capital: float | None = None) -> "Tally":
        """Return a tally with fresh totals, to which the pnl and the open trades carry over.

        Its equity is as if the run had begun with `capital`, if that is given.
        """
        later = self._of([0])
        later._restart(capital)
        return later

    def begin_period(self, capital: float) -> None:
        """Keep the totals of a `new_period` here too, which is quicker if there are many."""
        self._keep([*range(len(self._totals)), 0])
        self._restart(capital)

    def end_period(self) -> "Tally":
        """Remove and return the period that began first."""
        ended = self._of([1])
        self._keep([0, *range(2, len(self._totals))])
        return ended

    def _of(self, periods: list[int]) -> "Tally":
        other = copy.copy(self)
        other._keep(periods)
        return other

    def _keep(self, periods: list[int]) -> None:
        chosen = np.array(periods)
        self._totals, self._trades = self._totals.take(chosen), self._trades.take(chosen, 0)

    def _restart(self, capital: float | None) -> None:
        """Clear the last period's totals, but for what carries over."""
        self._kernel.cut_day(self._totals)
        old, new = _named(self._totals[-1]), np.zeros(1, TOTALS)[0]
        capital = old["capital"] if capital is None else capital
        for name in "capital", "peak", "daily_peak", "yesterday":
            new[name] = capital + old["pnl"]
        for name in "rows", "gross", "paired_price":
            new[name] = old[name]
        new["paired_equity"] = old["paired_equity"] + (capital - old["capital"])
        new["paired_day"] = old["paired_day"] - old["days"]
        new["ruined"] = old["rows"] > 0 and new["capital"] <= ROUNDING * old["peak"]
        self._totals[-1], self._trades["number"][-1] = new, -1

    def add(
        self, rows: TradedBars, marks: NDArray[np.int8], benchmark: Floats | None = None
    ) -> None:
        """Add rows, with the period marks and the benchmark's prices of the bars that gave them."""
        if rows.origins is not None:  # a window ends with the last of the rows that were added
            is_last = np.diff(rows.origins, append=-1) != 0
            marks = marks[rows.origins] * is_last
            benchmark = None if benchmark is None else benchmark[rows.origins]
        if len(rows.symbols) > (known := self._trades.shape[1]):
            self._trades = with_room(self._trades, len(rows.symbols))
            self._trades["number"][:, known:] = self._trades["first"][:, known:] = -1
        if self._lists_trades:
            # A trade may also end where a later operator has dropped the row of its exit.
            most = self._totals["trades"][0] + len(rows.fills) + len(rows)
            self._closed = with_room(self._closed, most)
        columns = (floats_of(rows, name) for name in ("close", "units", "cost", "pnl"))
        given = *columns, marks, _NO_PRICES if benchmark is None else benchmark, rows.fills
        slots = np.ascontiguousarray(rows.codes).view(np.uint32)
        self._kernel.tally((slots, *given), self._totals, self._trades, self._closed)

    def closed_trades(self) -> NDArray[Any]:
        """Return them as `TRADE`, in the order of their ends, if this tally lists them."""
        return self._closed[: self._totals["trades"][0]]

    def open_trades(self) -> NDArray[Any]:
        trades: NDArray[Any] = self._trades[self._trades["held"] != 0]
        trades["pnl"][abs(trades["pnl"]) <= ROUNDING * trades["absolute_pnl"]] = 0.0
        trades["exits_at_close"] = True
        return trades

    def stats(self, days_per_year: float) -> Stats:
        """Return the statistics so far. A day that has only begun counts as one."""
        self._kernel.cut_day(totals := self._totals.take([0]))
        total = _named(totals[0])
        if abs(total["pnl"]) <= ROUNDING * total["absolute_pnl"]:
            total["pnl"] = 0.0
        total |= {
            "total_return": _ratio(total["pnl"], total["capital"]),
            "win_rate": _ratio(total["wins"], total["trades"]),
            "profit_factor": _ratio(total["won"], total["lost"]),
            "exposure": _ratio(total["held"], total["bars"]),
            "days_per_year": days_per_year,
            "turnover": _ratio(total["traded"] * days_per_year, total["equities"]),
            "ruined": bool(total["ruined"] or total["max_drawdown"] >= 1 - ROUNDING),
        }
        if not total["lacks_returns"]:  # a return on no equity has no meaning
            total |= _yearly(total, days_per_year) | _against_benchmark(total, days_per_year)
        return {name: total.get(name) for name in STATS + BENCHMARK_STATS * self._has_benchmark}


def _named(total: np.void) -> Stats:
    return dict(zip(TOTALS.names or (), total.item(), strict=True))


def _yearly(total: Stats, days_per_year: float) -> Stats:
    """Return the annualised statistics for which there are enough daily returns."""
    days, stats = total["days"], {}
    if days and total["total_return"] >= -1:
        with suppress(OverflowError):
            stats["cagr"] = (1 + total["total_return"]) ** (days_per_year / days) - 1
            if total["daily_drawdown"] > _LEAST_RETURN:
                stats["calmar"] = _ratio(stats["cagr"], total["daily_drawdown"])
    if days > 1:
        mean, root = total["mean"], math.sqrt(days_per_year)
        spreads = math.sqrt(total["squares"] / (days - 1)), math.sqrt(total["downside"] / days)
        deviation, downside = (each if each > _rounding(mean) else 0.0 for each in spreads)
        stats["volatility"] = deviation * root
        stats["sharpe"] = _ratio(mean * root, deviation)
        stats["sortino"] = _ratio(mean * root, downside)
    return stats


def _against_benchmark(total: Stats, days_per_year: float) -> Stats:
    pairs, mean, squares = total["pairs"], total["other_mean"], total["other_squares"]
    if pairs < 2 or math.sqrt(squares / (pairs - 1)) <= _rounding(mean):
        return {}
    stats = {"beta": total["products"] / squares}
    excess = total["own_mean"] - stats["beta"] * mean
    if excess >= -1:
        with suppress(OverflowError):
            stats["alpha"] = (1 + excess) ** (days_per_year * pairs / total["paired_days"]) - 1
    return stats


def _rounding(mean: float) -> float:
    """Return the deviation up to which returns with this mean count as equal."""
    return max(_LEAST_RETURN, _LEAST_SPREAD * abs(mean))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 and math.isfinite(part / whole) else None
