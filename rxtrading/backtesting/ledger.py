"""The rows of a finished backtest, and the statistics and tables derived from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.stats_options import StatsOptions, end_order, period_marks, trading_dates
from rxtrading.backtesting.tally import Tally
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.trading_days import days_of
from rxtrading.io.sinks.formats import zone_written

Arrays = dict[str, NDArray[Any]]

_TALLIED = ("close", "units", "fill_price", "cost", "pnl")


class Ledger:
    """The rows of a finished backtest, sorted by their ends, with their `stats`."""

    def __init__(self, bursts: Sequence[Burst], schema: Schema, options: StatsOptions) -> None:
        self._bursts, self.schema = bursts, schema
        self.strategy = schema.strategy if isinstance(schema, BacktestSchema) else None
        rows = joined(bursts, Symbols(), ("start", "end", "open", *_TALLIED))
        self._order = end_order(rows, schema, options.timezone, "performance")
        self._rows = rows = rows.take(self._order)
        self.days = days = days_of(rows, schema, options.timezone, "performance")
        self.timezone = days.timezone if days.daily else zone_written(days.timezone, schema, ())
        """The zone in which to write times. It is `None` for dates and for naive times."""
        self._marks = marks = period_marks(self.days)
        self.is_last = marks > 0
        """Which rows are the last of their end time. The equity table has a row for each."""
        columns = [floats_of(rows, name) for name in _TALLIED]
        capital = options.capital_for(rows, self.strategy.terms["size"] if self.strategy else 0.0)
        tally = Tally(capital, len(rows.symbols))
        closed = tally.add(rows.codes, *columns, marks, listing=len(rows))
        self.stats = tally.stats(options.days_per_year_for(days, schema.width))
        self._closed = closed[: self.stats["trades"]].copy()
        self._still_open = tally.open_trades()
        if self.stats["max_drawdown"] >= 1:
            log.warning("the equity fell to zero or less: raise capital=, or hold less")

    def rows(self) -> Columns:
        """Return the rows with all their fields, in the order of their ends."""
        return joined(self._bursts, Symbols()).take(self._order)

    def equity(self) -> Arrays:
        """Return the equity and drawdown at each end time. Daily bars go by their own date."""
        capital, equity = self.stats["capital"], self._equity()[self.is_last]
        peaks = np.maximum(np.maximum.accumulate(equity), capital)
        times = np.maximum.accumulate(self._times("end"))[self.is_last]
        return {"time": times, "equity": equity, "drawdown": (peaks - equity) / peaks}

    def returns(self) -> Arrays:
        """Return each day's return. A day that begins with no equity has none."""
        is_last = self._marks == 2
        equity = self._equity()[is_last]
        before = np.append(self.stats["capital"], equity)[:-1]
        dates = trading_dates(self.days)[is_last].astype("datetime64[D]")
        return {"date": dates, "return": equity / np.where(before > 0, before, np.nan) - 1}

    def trades(self) -> Arrays:
        """Return the closed trades, followed by those that are still open."""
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
        """Return the rows' starts or ends. A daily bar has its own date for both."""
        return self.days.starts if self.days.daily or edge == "start" else self.days.ends

    def _fill_time(self, fills: Columns) -> str:
        """Return the name of the field that holds the time at which an order filled."""
        if self.strategy is not None:
            return "end" if self.strategy.fill == "close" else "start"
        at_open = np.array_equal(floats_of(fills, "fill_price"), floats_of(fills, "open"))
        return "start" if at_open else "end"
