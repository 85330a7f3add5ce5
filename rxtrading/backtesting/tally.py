"""The stats of a backtest, kept as running totals. `performance` and `sweep` both read them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.model.clock import clock_of
from rxtrading.model.columns import Columns
from rxtrading.model.joining import times_of
from rxtrading.model.schema import Schema
from rxtrading.model.time import DAY, parse_zone
from rxtrading.streams.scope import log
from rxtrading.system.errors import check_positive

Stats = dict[str, Any]

STATS = (
    *("pnl", "costs", "total_return", "sharpe", "sortino", "max_drawdown", "trades"),
    *("win_rate", "profit_factor", "exposure", "capital", "peak_gross"),
)

_BARS_A_YEAR: dict[object, int] = {"1w": 52, "1mo": 12}


class Basis(NamedTuple):
    """What the stats are measured against."""

    capital: float | None
    days_per_year: float
    timezone: str | None

    @classmethod
    def checked(
        cls, capital: float | None, days_per_year: float, timezone: str | None, schema: Schema
    ) -> "Basis":
        parse_zone(timezone)
        if days_per_year == 252 and (usual := _BARS_A_YEAR.get(schema.width)):
            log.warning(
                "these bars are of %s, so days_per_year=252 overstates sharpe and sortino: give %d",
                schema.width,
                usual,
            )
        return cls(
            None if capital is None else check_positive("capital", capital),
            check_positive("days_per_year", days_per_year),
            timezone or schema.timezone,
        )

    def capital_for(self, rows: Columns, size: float) -> float:
        return self.capital or size * int(np.count_nonzero(np.bincount(rows.codes)))


def by_end(rows: Columns) -> Columns:
    """The rows in the order of their ends. Symbols may lag each other, or come one by one."""
    ends = times_of(rows, "end")
    return rows if (ends[1:] >= ends[:-1]).all() else rows.take(np.argsort(ends, kind="stable"))


def marks_of(rows: Columns, timezone: str | None) -> NDArray[np.int8]:
    """For rows in order: 1 on the last of each moment, 2 on the last of each day, else 0."""
    starts, ends = times_of(rows, "start"), times_of(rows, "end")
    if timezone is not None:
        starts = starts + clock_of(timezone).offsets_at(starts)
    days = starts // DAY
    marks = np.full(len(rows), 2, np.int8)
    marks[:-1] = ends[1:] != ends[:-1]
    if (days[1:] < days[:-1]).any():  # bars of several widths: a long one counts when it ends
        days = np.maximum.accumulate(days)
    firsts = np.flatnonzero(days[1:] != days[:-1]) + 1
    before = np.searchsorted(ends, ends[firsts]) - 1
    marks[before[before >= 0]] = 2
    return marks


class Tally:
    """Takes a backtest's rows in time order, and holds none of them."""

    def __init__(self, capital: float, symbol_count: int) -> None:
        from rxtrading.backtesting import _tally_kernel  # loads numba

        self._kernel = _tally_kernel
        self.holdings = np.zeros(symbol_count, _tally_kernel.TRADE)
        """Each symbol's open trade, if it has units."""
        self._begin(capital, 0.0)

    def begin_anew(self) -> None:
        """Count from here on. The equity and the open trades carry over."""
        (total,) = self._totals
        self._begin(total["capital"] + total["pnl"], total["gross"])

    def _begin(self, capital: float, gross: float) -> None:
        self._totals = np.zeros(1, self._kernel.TOTALS)
        for name in "capital", "peak", "yesterday":
            self._totals[name] = capital
        self._totals["gross"] = gross

    def add(self, *columns: NDArray[Any], listing: int = 0) -> NDArray[Any]:
        """Count rows: their symbols' codes, close, units, fill price, cost, pnl and marks.

        Gives the first `listing` trades that closed.
        """
        closed = np.zeros(listing, self._kernel.TRADE)
        self._kernel.tally(*columns, self._totals, self.holdings, closed)
        return closed

    def stats(self, days_per_year: float) -> Stats:
        total = dict(zip(self._kernel.TOTALS.names or (), self._totals[0].item(), strict=True))
        days = 0 if total["ruined"] else total["days"]  # a return on no equity has no meaning
        yearly = total["mean"] * math.sqrt(days_per_year)
        deviation = math.sqrt(total["squares"] / (days - 1)) if days > 1 else 0.0
        derived = {
            "total_return": _ratio(total["pnl"], total["capital"]),
            "sharpe": _ratio(yearly, deviation),
            "sortino": _ratio(yearly, math.sqrt(total["downside"] / days) if days else 0.0),
            "win_rate": _ratio(total["wins"], total["trades"]),
            "profit_factor": _ratio(total["won"], total["lost"]),
            "exposure": _ratio(total["held"], total["bars"]),
        }
        return {name: derived[name] if name in derived else total[name] for name in STATS}


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 and math.isfinite(part / whole) else None
