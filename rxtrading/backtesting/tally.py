"""The statistics of a backtest, kept as running totals for both `performance` and `sweep`."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Stats = dict[str, Any]

STATS = (
    *("pnl", "costs", "total_return", "sharpe", "sortino", "max_drawdown", "trades"),
    *("win_rate", "profit_factor", "exposure", "capital", "peak_gross"),
    *("cagr", "volatility", "calmar", "days_per_year"),
)

_LEAST_RETURN = 1e-14  # a ratio of two equities is not known more closely
_LEAST_SPREAD = 1e-8  # relative to the mean return: the noise in prices of ten digits


class Tally:
    """Running totals over a backtest's rows, which arrive in time order and are not kept."""

    def __init__(self, capital: float, symbol_count: int) -> None:
        from rxtrading.backtesting import _tally_kernel  # loads numba

        self._kernel = _tally_kernel
        self._holdings = np.zeros(symbol_count, _tally_kernel.TRADE)
        self._begin(capital, 0.0)

    def start_new_period(self) -> None:
        """Reset the totals. The equity and the open trades carry over."""
        (total,) = self._totals
        self._begin(total["capital"] + total["pnl"], total["gross"])

    def _begin(self, capital: float, gross: float) -> None:
        self._totals = np.zeros(1, self._kernel.TOTALS)
        for name in "capital", "peak", "daily_peak", "yesterday":
            self._totals[name] = capital
        self._totals["gross"] = gross

    def add(self, *columns: NDArray[Any], listing: int = 0) -> NDArray[Any]:
        """Add rows, given as symbol codes, close, units, fill price, cost, pnl and period marks.

        Return the first `listing` trades that closed.
        """
        closed = np.zeros(listing, self._kernel.TRADE)
        self._kernel.tally(*columns, self._totals, self._holdings, closed)
        return closed

    def open_trades(self) -> NDArray[Any]:
        trades: NDArray[Any] = self._holdings[self._holdings["units"] != 0]
        trades["pnl"][abs(trades["pnl"]) <= self._kernel.ROUNDING * trades["absolute_pnl"]] = 0.0
        return trades

    def stats(self, days_per_year: float) -> Stats:
        total = dict(zip(self._kernel.TOTALS.names or (), self._totals[0].item(), strict=True))
        if abs(total["pnl"]) <= self._kernel.ROUNDING * total["absolute_pnl"]:
            total["pnl"] = 0.0
        total |= {
            "total_return": _ratio(total["pnl"], total["capital"]),
            "win_rate": _ratio(total["wins"], total["trades"]),
            "profit_factor": _ratio(total["won"], total["lost"]),
            "exposure": _ratio(total["held"], total["bars"]),
            "days_per_year": days_per_year,
        }
        if not total["ruined"]:  # a return on no equity has no meaning
            total |= _yearly(total, days_per_year)
        return {name: total.get(name) for name in STATS}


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
        rounding = max(_LEAST_RETURN, _LEAST_SPREAD * abs(mean))
        deviation, downside = (each if each > rounding else 0.0 for each in spreads)
        stats["volatility"] = deviation * root
        stats["sharpe"] = _ratio(mean * root, deviation)
        stats["sortino"] = _ratio(mean * root, downside)
    return stats


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 and math.isfinite(part / whole) else None
