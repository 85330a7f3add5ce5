"""The statistics of a strategy, kept as running totals for both `performance` and `sweep`."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.fills import TradedBars
from rxtrading.backtesting.position import Floats
from rxtrading.backtesting.totals import ROUNDING, TOTALS, TRADE
from rxtrading.core.joining import floats_of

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
_NO_QUOTES = np.empty(0)


class Tally:
    """Running totals over a strategy's rows, which arrive in time order and are not kept."""

    def __init__(
        self, capital: float, benchmark_price: float | None = None, *, lists_trades: bool = False
    ) -> None:
        """`benchmark_price` is that before the first bar: NaN if unknown, `None` if none at all."""
        from rxtrading.backtesting import _tally_kernel  # loads numba

        self._kernel, self._lists_trades = _tally_kernel, lists_trades
        self._has_benchmark = benchmark_price is not None
        self._trades = self._closed = np.zeros(0, TRADE)
        self._totals = np.zeros(1, TOTALS)
        self._begin(capital)
        self._totals["paired_price"], self._totals["paired_equity"] = benchmark_price or 0, capital

    def _begin(self, capital: float) -> None:
        for name in "capital", "peak", "daily_peak", "yesterday":
            self._totals[name] = capital

    @property
    def equity(self) -> float:
        return float(self._totals["capital"][0] + self._totals["pnl"][0])

    def new_period(self) -> "Tally":
        """Return a tally with fresh totals, to which the equity and the open trades carry over."""
        later, total = copy.copy(self), self._totals
        later._totals, later._closed = np.zeros(1, TOTALS), self._closed[:0].copy()
        later._begin(self.equity)
        for name in "rows", "gross", "quote", "paired_price", "paired_equity":
            later._totals[name] = total[name]
        later._totals["ruined"] = (total["rows"] > 0) & (self.equity <= ROUNDING * total["peak"])
        later._totals["paired_day"] = total["paired_day"] - total["days"]
        later._trades = self._trades.copy()
        later._trades["number"] = -1
        return later

    def add(self, rows: TradedBars, marks: NDArray[np.int8], quotes: Floats | None = None) -> None:
        """Add rows, with the period marks and the benchmark's prices of the bars that gave them."""
        if rows.origins is not None:  # a window ends with the last of the rows that were added
            is_last = np.diff(rows.origins, append=-1) != 0
            marks = marks[rows.origins] * is_last
            quotes = None if quotes is None else quotes[rows.origins]
        if len(rows.symbols) > (known := len(self._trades)):
            self._trades = _grown(self._trades, len(rows.symbols))
            self._trades["number"][known:] = self._trades["first"][known:] = -1
        if self._lists_trades:
            # A trade may also end where a later operator has dropped the row of its exit.
            most = self._totals["trades"][0] + len(rows.fills) + len(rows)
            self._closed = _grown(self._closed, most)
        columns = (floats_of(rows, name) for name in ("close", "units", "cost", "pnl"))
        given = *columns, marks, _NO_QUOTES if quotes is None else quotes, rows.fills
        slots = np.ascontiguousarray(rows.codes).view(np.uint32)
        self._kernel.tally(slots, *given, self._totals, self._trades, self._closed)

    def closed_trades(self) -> NDArray[Any]:
        """Return them as `TRADE`, in the order of their ends, if this tally lists them."""
        return self._closed[: self._totals["trades"][0]]

    def open_trades(self) -> NDArray[Any]:
        trades: NDArray[Any] = self._trades[self._trades["held"] != 0]
        trades["pnl"][abs(trades["pnl"]) <= ROUNDING * trades["absolute_pnl"]] = 0.0
        trades["exits_at_close"] = True
        return trades

    def stats(self, days_per_year: float) -> Stats:
        total = dict(zip(TOTALS.names or (), self._totals[0].item(), strict=True))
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


def _grown(records: NDArray[Any], length: int) -> NDArray[Any]:
    if length <= len(records):
        return records
    grown = np.zeros(max(length, 2 * len(records)), records.dtype)
    grown[: len(records)] = records
    return grown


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
