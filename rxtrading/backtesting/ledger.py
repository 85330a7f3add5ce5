"""A backtest's rows, and the stats and tables that follow from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.stats_options import StatsOptions, counted_on, marks_of, order_of
from rxtrading.backtesting.tally import Tally
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.io.sinks.formats import zone_written
from rxtrading.operators.event_time.trading_days import days_of

Table = dict[str, NDArray[Any]]

_TALLIED = ("close", "units", "fill_price", "cost", "pnl")


class Ledger:
    def __init__(self, bursts: Sequence[Burst], schema: Schema, basis: StatsOptions) -> None:
        self._bursts, self.schema = bursts, schema
        self.terms = schema.terms if isinstance(schema, BacktestSchema) else None
        rows = joined(bursts, Symbols(), ("start", "end", "open", *_TALLIED))
        days = days_of(rows, schema, basis.timezone, "performance")
        self._order = order_of(days)
        self._rows = rows = rows.take(self._order)
        self.days = days.take(self._order)
        self.timezone = days.timezone if days.daily else zone_written(days.timezone, schema, ())
        """The zone in which times are written. Dates, and times that came with none, have none."""
        self._marks = marks = marks_of(self.days)
        self.lasts = marks > 0
        """Which rows are the last of their moment. The equity has a row for each."""
        columns = [floats_of(rows, name) for name in _TALLIED]
        capital = basis.capital_for(rows, self.terms.size if self.terms else 0.0)
        tally = Tally(capital, len(rows.symbols))
        closed = tally.add(rows.codes, *columns, marks, listing=len(rows))
        self.stats = tally.stats(basis.days_per_year_for(days, schema.width))
        self._closed = closed[: self.stats["trades"]].copy()
        self._still_open = tally.open_trades()
        if self.stats["max_drawdown"] >= 1:
            log.warning("the equity fell to zero or less: raise capital=, or hold less")

    def rows(self) -> Columns:
        """With all their fields, in the order of their ends."""
        return joined(self._bursts, Symbols()).take(self._order)

    def equity(self) -> Table:
        """At each moment's end. With bars of whole days, its time is their own date."""
        capital, equity = self.stats["capital"], self._equity()[self.lasts]
        peaks = np.maximum(np.maximum.accumulate(equity), capital)
        times = np.maximum.accumulate(self._times("end"))[self.lasts]
        return {"time": times, "equity": equity, "drawdown": (peaks - equity) / peaks}

    def returns(self) -> Table:
        """Of each day. One that begins with no equity has none."""
        lasts = self._marks == 2
        equity = self._equity()[lasts]
        before = np.append(self.stats["capital"], equity)[:-1]
        dates = counted_on(self.days)[lasts].astype("datetime64[D]")
        return {"date": dates, "return": equity / np.where(before > 0, before, np.nan) - 1}

    def trades(self) -> Table:
        trades = np.concatenate([self._closed, self._still_open])
        is_open = np.arange(len(trades)) >= len(self._closed)
        firsts, lasts = trades["first"], trades["last"]
        entries, exits = self._rows.take(firsts), self._rows.take(lasts)
        units, filled = floats_of(entries, "units"), self._times(self._fill_time(entries))
        return {
            "symbol": np.array(entries.values("symbol"), object),
            "side": np.where(units > 0, "long", "short").astype(object),
            "status": np.where(is_open, "open", "closed").astype(object),
            "start": filled[firsts],
            "end": np.where(is_open, self._times("end")[lasts], filled[lasts]),
            "entry_price": floats_of(entries, "fill_price"),
            "exit_price": np.where(is_open, trades["close"], floats_of(exits, "fill_price")),
            "units": units,
            "costs": trades["costs"],
            "pnl": trades["pnl"],
        }

    def _equity(self) -> NDArray[np.float64]:
        equity: NDArray[np.float64] = self.stats["capital"] + floats_of(self._rows, "pnl").cumsum()
        return equity

    def _times(self, edge: str) -> NDArray[np.int64]:
        """The rows' starts or ends. A daily bar has its own date for both."""
        return self.days.starts if self.days.daily or edge == "start" else self.days.ends

    def _fill_time(self, fills: Columns) -> str:
        """The field that tells when an order filled."""
        if self.terms is not None:
            return "end" if self.terms.fill == "close" else "start"
        at_open = np.array_equal(floats_of(fills, "fill_price"), floats_of(fills, "open"))
        return "start" if at_open else "end"
