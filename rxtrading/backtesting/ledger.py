"""A backtest's rows, and the stats and tables that follow from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.backtest import Traded
from rxtrading.backtesting.tally import Basis, Tally, by_end, marks_of
from rxtrading.model.columns import Burst, Columns
from rxtrading.model.joining import floats_of, joined, times_of
from rxtrading.model.schema import Schema
from rxtrading.model.symbols import Symbols
from rxtrading.streams.scope import log

Table = dict[str, NDArray[Any]]

_TALLIED = ("close", "units", "fill_price", "cost", "pnl")


class Ledger:
    def __init__(self, bursts: Sequence[Burst], schema: Schema, basis: Basis) -> None:
        self._bursts, self.schema, self.timezone = bursts, schema, basis.timezone
        self.terms = schema.terms if isinstance(schema, Traded) else None
        self._rows = rows = by_end(joined(bursts, Symbols(), ("start", "end", "open", *_TALLIED)))
        marks = marks_of(rows, basis.timezone)
        self.lasts = marks > 0
        """Which rows are the last of their moment. The equity has a row for each."""
        columns = [floats_of(rows, name) for name in _TALLIED]
        capital = basis.capital_for(rows, self.terms.size if self.terms else 0.0)
        tally = Tally(capital, len(rows.symbols))
        closed = tally.add(rows.codes, *columns, marks, listing=len(rows))
        self.stats = tally.stats(basis.days_per_year)
        self._closed = closed[: self.stats["trades"]].copy()
        self._still_open = tally.holdings[tally.holdings["units"] != 0]
        if self.stats["max_drawdown"] >= 1:
            log.warning("the equity fell to zero or less: give more capital, or hold less")

    def rows(self) -> Columns:
        """With all their fields, in the order of their ends."""
        return by_end(joined(self._bursts, Symbols()))

    def equity(self) -> Table:
        capital, lasts = self.stats["capital"], self.lasts
        equity = capital + np.cumsum(floats_of(self._rows, "pnl"))[lasts]
        peaks = np.maximum(np.maximum.accumulate(equity), capital)
        times = times_of(self._rows, "end")[lasts]
        return {"time": times, "equity": equity, "drawdown": (peaks - equity) / peaks}

    def trades(self) -> Table:
        trades = np.concatenate([self._closed, self._still_open])
        is_open = np.arange(len(trades)) >= len(self._closed)
        entries, exits = self._rows.take(trades["first"]), self._rows.take(trades["last"])
        units, filled = floats_of(entries, "units"), self._fill_time(entries)
        return {
            "symbol": np.array(entries.values("symbol"), object),
            "side": np.where(units > 0, "long", "short").astype(object),
            "status": np.where(is_open, "open", "closed").astype(object),
            "start": times_of(entries, filled),
            "end": np.where(is_open, times_of(exits, "end"), times_of(exits, filled)),
            "entry_price": floats_of(entries, "fill_price"),
            "exit_price": np.where(is_open, trades["close"], floats_of(exits, "fill_price")),
            "units": units,
            "costs": trades["costs"],
            "pnl": trades["pnl"],
        }

    def _fill_time(self, fills: Columns) -> str:
        """The field that tells when an order filled."""
        if self.terms is not None:
            return "end" if self.terms.fill == "close" else "start"
        at_open = np.array_equal(floats_of(fills, "fill_price"), floats_of(fills, "open"))
        return "start" if at_open else "end"
