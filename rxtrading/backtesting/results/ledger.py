"""The rows of a finished strategy, and the statistics and tables derived from them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.results.benchmark import SymbolBenchmark
from rxtrading.backtesting.results.implied_fills import earlier_rows
from rxtrading.backtesting.results.row_fills import Recording, with_fills
from rxtrading.backtesting.results.sorted_rows import SortedRows
from rxtrading.backtesting.results.stats_options import StatsOptions, trading_dates
from rxtrading.backtesting.results.tally import Stats, Tally
from rxtrading.backtesting.results.totals import DAY_ENDS, NO_REASON
from rxtrading.backtesting.simulation.accounts import ROUNDING
from rxtrading.backtesting.simulation.fills import FILL, REASONS, RETURNED, TradedBars
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.joining import floats_of
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days
from rxtrading.io.sinks.formats import zone_written

Arrays = dict[str, NDArray[Any]]

_OF_A_CURVE = (
    *("pnl", "total_return", "sharpe", "sortino", "max_drawdown"),
    *("cagr", "volatility", "calmar"),
)
_REASON_NAMES = np.array([*REASONS, *[None] * (NO_REASON + 1 - len(REASONS))], object)


class Ledger:
    """The rows of a finished strategy, sorted by their ends, with their `stats`."""

    def __init__(
        self,
        bursts: Sequence[Burst],
        schema: Schema,
        options: StatsOptions,
        recording: Recording | None = None,
    ) -> None:
        """`recording` has the fills, in case an operator after the strategy has dropped them."""
        self.schema, self.benchmark = schema, options.benchmark
        self._sorted = rows = SortedRows(bursts, schema, options.timezone, recording or Recording())
        self.strategy, self._marks, days = rows.strategy, rows.outline.marks, rows.outline.days
        self.timezone = days.timezone if days.daily else zone_written(days.timezone, schema, ())
        """The zone in which to write times. It is `None` for dates and for naive times."""
        self._first_quote = None
        if self.benchmark:
            self.benchmark.check(rows.names, days)
            self._first_quote = self.benchmark.price_before(days)
        tally = Tally(self._capital(options), self._first_quote)
        for part, marks in rows.marked_parts():
            tally.add(part, marks, self._quotes(part, marks) if self.benchmark else None)
        self.stats = tally.stats(options.days_per_year_for(days, schema.width))
        if self.stats["ruined"]:
            is_shared = "equity" in rows.parts[0].arrays
            advice = "all was closed" if is_shared else "raise capital=, or hold less"
            log.warning("the equity fell to zero or less: %s", advice)

    def _capital(self, options: StatsOptions) -> float:
        if merged := self._sorted.merged:
            return options.capital or sum(options.capital_for(*each) for each in merged)
        funding, rows = self.strategy and self.strategy.funding, self._sorted.parts[0]
        if (funding or not self.strategy) and "equity" in rows.arrays:
            # A portfolio's rows may begin late, as after a checkpoint or a filter.
            equity, pnl = floats_of(rows, "equity"), floats_of(rows, "pnl")
            first = float(equity[0] - pnl[: np.argmax(equity != equity[0]) or None].sum())
            if funding and first > 0 and not math.isclose(first, funding.cash):
                return options.portfolio_capital(first)
            if not funding and first > 0 and math.isclose(first + pnl.sum(), equity[-1]):
                return options.portfolio_capital(first)
        if self.strategy:
            return options.capital_for(self.strategy, len(self._sorted.names))
        if options.capital is None:
            raise ParameterError(
                "performance cannot see the size of a backtest in this pipeline: "
                "end it with backtest(position), or give capital="
            )
        return options.capital

    def _quotes(self, rows: TradedBars, marks: NDArray[np.int8]) -> Floats:
        """Return the benchmark's price at each row that tells it."""
        assert self.benchmark is not None
        quotes = self.benchmark.prices(rows, self._sorted.days_of(rows), marks)
        if isinstance(self.benchmark, SymbolBenchmark):
            quotes[_added(rows)] = np.nan  # such a row repeats an old close
        return quotes

    @property
    def _rows(self) -> TradedBars:
        return self._sorted.whole

    @cached_property
    def _trades(self) -> NDArray[Any]:
        tally = Tally(self.stats["capital"], lists_trades=True)
        tally.add(self._rows, self._marks)
        still_open = tally.open_trades()
        by_symbol = np.argsort(self._symbols(still_open["first"]), kind="stable")
        return np.concatenate([tally.closed_trades(), still_open[by_symbol]])

    @cached_property
    def days(self) -> Days:
        return self._sorted.days_of(self._rows)

    @cached_property
    def is_last(self) -> NDArray[np.bool_]:
        """Which rows are the last of their end time. The equity table has a row for each."""
        return self._marks > 0

    def rows(self) -> Columns:
        """Return the rows with all their fields, in the order of their ends."""
        return self._sorted.with_all_fields()

    def added_rows(self) -> NDArray[np.int64]:
        """Return the rows that are no bars, but close a symbol that had none."""
        return _added(self._rows)

    def levels(self) -> Floats | None:
        """Return each row's stop or trail and its take, if the strategy has any."""
        return self._sorted.levels()

    def equity(self) -> Arrays:
        """Return the equity and drawdown at each end time. Daily bars go by their own date."""
        capital, equity = self.stats["capital"], self._equity()[self.is_last]
        peaks = np.maximum(np.maximum.accumulate(equity), capital)
        return {"time": self._moments(), "equity": equity, "drawdown": (peaks - equity) / peaks}

    def returns(self) -> Arrays:
        """Return each day's return. A day that begins with no equity has none."""
        is_last = self._marks == DAY_ENDS
        equity = self._equity()[is_last]
        before = np.append(self.stats["capital"], equity)[:-1]
        has_equity = before > ROUNDING * np.maximum.accumulate(before)
        dates = trading_dates(self.days)[is_last].astype("datetime64[D]")
        return {"date": dates, "return": equity / np.where(has_equity, before, np.nan) - 1}

    def ruin_time(self) -> int | None:
        """Return the time at which the equity first was zero or less, if it ever was."""
        if not self.stats["ruined"]:
            return None
        equity = self._equity()[self.is_last]
        return int(self._moments()[np.argmax(equity <= max(equity.min(), 0))])

    def exposure(self) -> Arrays:
        """Return long plus short and long less short at each end time, over the equity."""
        rows, equity = self._rows, self._equity()[self.is_last]
        values = floats_of(rows, "units") * floats_of(rows, "close")
        before = np.append(values, 0)[earlier_rows(rows)]
        is_held = np.cumsum((values != 0).astype(int) - (before != 0))[self.is_last] > 0
        changes = {"gross": abs(values) - abs(before), "net": values - before}
        divisor = np.where(equity > 0, equity, np.nan)
        return {"time": self._moments()} | {
            name: np.where(is_held, change.cumsum()[self.is_last], 0) / divisor
            for name, change in changes.items()
        }

    def trades(self) -> Arrays:
        """Return the closed trades, followed by those that are still open."""
        trades, (firsts, lasts) = self._trades, self.trade_rows()
        is_open = np.arange(len(trades)) >= self.stats["trades"]
        return {
            "symbol": self._symbols(firsts),
            "side": np.where(trades["units"] > 0, "long", "short").astype(object),
            "status": np.where(is_open, "open", "closed").astype(object),
            "start": self._times(firsts, trades["enters_at_close"]),
            "end": self._times(lasts, trades["exits_at_close"]),
            **{it: trades[it] for it in ("entry_price", "exit_price", "units", "costs", "pnl")},
            "reason": _REASON_NAMES[trades["reason"]],
        }

    def trade_rows(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return the first and the last row of each of the `trades`."""
        return self._trades["first"], self._trades["last"]

    def fill_records(self) -> NDArray[Any]:
        """Return every fill as the simulator made it."""
        return self._rows.fills

    def fills(self) -> Arrays:
        """Return every fill, with its change of `units` and those `held` after it."""
        fills = self._rows.fills[self._rows.fills["reason"] != RETURNED]
        return {
            "row": fills["row"],
            "symbol": self._symbols(fills["row"]),
            "time": self._times(fills["row"], fills["at_close"]),
            "price": fills["price"],
            "units": fills["units"] - fills["before"],
            "held": fills["units"],
            "cost": fills["cost"],
            "reason": _REASON_NAMES[fills["reason"]],
        }

    def pnl_by_symbol(self) -> Arrays:
        """Return each symbol's pnl, costs and closed trades, in alphabetical order."""
        rows, names = self._rows, np.array(sorted(self._sorted.names), object)
        places = names.searchsorted(np.array(rows.symbols.names, object))[rows.codes]
        closed = places[self._trades["first"][: self.stats["trades"]]]
        return {
            "symbol": names,
            "pnl": np.bincount(places, floats_of(rows, "pnl")),
            "costs": np.bincount(places, floats_of(rows, "cost")),
            "trades": np.bincount(closed, minlength=len(names)),
        }

    def benchmark_equity(self) -> Floats:
        """Return what the capital is worth in the benchmark at each end time, while it lasts."""
        quotes = self._quotes(self._rows, self._marks)
        known, lasts = np.flatnonzero(quotes > 0), np.flatnonzero(self.is_last)
        prices = np.append(self._first_quote or np.nan, quotes[known])
        first = prices[0] if prices[0] > 0 else prices[min(1, len(known))]
        curve: Floats = self.stats["capital"] * prices[known.searchsorted(lasts, "right")] / first
        curve[lasts.searchsorted(known[-1]) + 1 if len(known) else 0 :] = np.nan
        return curve

    def benchmark_stats(self) -> Stats:
        """Return the statistics of `benchmark_equity`."""
        capital, curve = self.stats["capital"], self.benchmark_equity()
        marks = self._marks[self.is_last][curve > 0]
        marks[-1:] = DAY_ENDS
        nothing = np.zeros(len(marks))
        results = dict.fromkeys(("close", "units", "cost"), nothing)
        results["pnl"] = np.diff(curve[curve > 0], prepend=capital)
        rows = Columns(Row, Symbols([""]), nothing.astype(np.int32), results)
        tally = Tally(capital)
        tally.add(with_fills(rows, np.empty(0, FILL)), marks)
        stats = tally.stats(self.stats["days_per_year"])
        return {name: stats[name] for name in _OF_A_CURVE}

    def _equity(self) -> Floats:
        equity: Floats = self.stats["capital"] + floats_of(self._rows, "pnl").cumsum()
        return equity

    def _moments(self) -> Times:
        """Return each end time. A daily bar has its own date."""
        times = self.days.starts if self.days.daily else self.days.ends
        return np.maximum.accumulate(times)[self.is_last]

    def _times(self, rows: NDArray[np.int64], at_close: NDArray[Any]) -> Times:
        """Return these rows' starts, or else their ends. A daily bar has its own date for both."""
        days = self.days
        return np.where((at_close > 0) & (not days.daily), days.ends[rows], days.starts[rows])

    def _symbols(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return np.array(self._rows.symbols.names, object)[self._rows.codes[rows]]


def _added(rows: TradedBars) -> NDArray[np.int64]:
    found: NDArray[np.int64] = rows.fills["row"][rows.fills["has_bar"] == 0]
    return found
