"""What a strategy holds and has earned, as the console knows it from its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of, times_of
from rxtrading.core.limits import MIN_TIME

Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]

_MOST_POINTS = 1024  # of the equity curve


class Holdings:
    """Each symbol's account, by the console's index for it, and a portfolio's equity."""

    def __init__(self, symbol_count: int) -> None:
        # The extra cell is index -1, which takes the symbols that are left out.
        self.units, self.closes, self.pnl = np.zeros((3, symbol_count + 1))
        self.ends = np.full(symbol_count + 1, MIN_TIME)
        """The end of each symbol's latest bar."""
        self.equity = self.first_equity = np.nan
        self._curve = np.empty((0, 2))
        self._latest = self._curve
        self._windows, self._stride = 0, 1

    def resume(self, indices: Indices, saved: Mapping[str, Any], strategy: Strategy) -> None:
        """Go on from what a simulator has `saved`, since a symbol's next row may never come."""
        accounts = saved["accounts"]
        self.units[indices], self.closes[indices] = accounts["units"], accounts["mark"]
        self.ends[indices] = accounts["end"]
        np.add.at(self.pnl, indices, accounts["earned"])
        if strategy.funding:
            self.equity, self.first_equity = saved["book"]["equity"], strategy.funding.cash

    def add(self, indices: Indices, rows: Columns, strategy: Strategy) -> None:
        """Record a strategy's rows. Those that a later operator shows again count once."""
        ends, known = times_of(rows, "end"), self.ends[indices]
        is_new = ends > known
        if isinstance(rows, TradedBars):  # bars of trades may share one instant
            is_new |= times_of(rows, "start") >= known
        if not is_new.all():
            rows, indices, ends = rows.take(is_new), indices[is_new], ends[is_new]
        if not len(rows):
            return
        self.units[indices], self.ends[indices] = floats_of(rows, "units"), ends
        self.closes[indices] = floats_of(rows, "close")
        np.add.at(self.pnl, indices, floats_of(rows, "pnl"))
        if strategy.funding:
            self.first_equity = strategy.funding.cash
            self._add_equity(times_of(rows, "start"), floats_of(rows, "equity"))

    def held(self) -> Indices:
        """Return the symbols that hold units, largest value first."""
        indices = np.flatnonzero(self.units[:-1])
        return indices[np.argsort(-abs(self.values(indices)), kind="stable")]

    def values(self, indices: Indices | int) -> Any:
        """Return the value of these symbols' units at their last closes, as the equity has it."""
        return self.units[indices] * self.closes[indices]

    def shares(self, values: Any) -> Any:
        """Return values as shares of the equity."""
        return values / (self.equity if self.equity > 0 else np.nan)

    def curve(self) -> Floats:
        """Return the start and the equity of this run's windows, evenly thinned, and the latest."""
        is_kept = (self._windows - 1) % self._stride == 0
        return self._curve if is_kept else np.concatenate([self._curve, self._latest])

    def _add_equity(self, starts: NDArray[np.int64], equities: Floats) -> None:
        lasts = np.append(np.flatnonzero(starts[1:] != starts[:-1]), len(starts) - 1)
        points = np.column_stack([starts[lasts], equities[lasts]])
        kept = points[-self._windows % self._stride :: self._stride]
        self._curve, self._latest = np.concatenate([self._curve, kept]), points[-1:]
        self._windows += len(points)
        while len(self._curve) > _MOST_POINTS:
            self._curve, self._stride = self._curve[::2], 2 * self._stride
        self.equity = float(equities[-1])
