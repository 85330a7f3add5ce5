"""The simulator of one strategy: it keeps the accounts, and drives the compiled loop."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.simulation.accounts import Accounts
from rxtrading.backtesting.simulation.faults import problem_of
from rxtrading.backtesting.simulation.feedback import EXPOSED, BoundLoop, Feedback
from rxtrading.backtesting.simulation.fills import FILL, TradedBars, traded_bars
from rxtrading.backtesting.simulation.market import NO_VALUE, Market
from rxtrading.backtesting.simulation.position import FILL_SUFFIXES, Floats
from rxtrading.backtesting.simulation.strategy import (
    DISTANCES,
    NEEDS_HOURS,
    ZONES_AT_CLOSE,
    Strategy,
)
from rxtrading.core.errors import InputError, ParameterError, RxTradingError, StateError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Scope, log
from rxtrading.core.time import DAY, format_time
from rxtrading.engine.columnar import Column
from rxtrading.engine.cross_section import alphabetical_places

LATE_EXITS = "trades closed at the next open, for want of the session's last bar"
PUT_OFF = "orders put off, for want of room under max_gross or of a whole lot"

_COUNTED = {"late_exits": LATE_EXITS, "put_off": PUT_OFF}
_MOST_PUT_OFF = 10  # for each order that was made
_YEAR = 365 * DAY
_ENTRY_SIDES = {None: 0, "limit": -1, "trigger": 1}  # the way that a long's price must move
_counting = threading.Lock()  # a sweep's simulators run in threads
_NO_TABLE, _NO_FILLS, _NO_LOOP = np.empty((0, 0)), np.empty(0, FILL), BoundLoop.absent()


class Simulator:
    """One strategy's accounts, which each burst of bars takes further."""

    def __init__(self, strategy: Strategy, given: Schema, scope: Scope) -> None:
        from rxtrading.backtesting.simulation import _simulator_kernel  # loads numba

        if strategy.flat_at_close and not given.hours:
            raise ParameterError(NEEDS_HOURS)
        self.strategy, self._given, self._scope = strategy, given, scope
        self._kernel, self._missing = _simulator_kernel, strategy.position.missing
        self.feedback = Feedback(strategy.graph, given) if strategy.graph.inner else None
        self.accounts = Accounts(**_options_of(strategy))
        self._by_windows, self._has_levels = strategy.takes_windows, strategy.has_levels
        self._result_names = [field.name for field in strategy.results]
        self._terms = ("position", "size", "cost_bps", *DISTANCES, strategy.entry_kind or "limit")
        self._alphabet = np.empty(0, np.int64)
        self._counted = dict.fromkeys(_COUNTED, 0)
        self.windows_in_python = 0
        """How many windows of the latest burst the compiled loop had to leave."""

    def trade(
        self, market: Market, values: dict[str, Floats], inputs: dict[str, Column], known: int
    ) -> tuple[TradedBars, RxTradingError | None]:
        """Trade the whole windows among the first `known` bars, up to any error, which it returns.

        `values` has the options that do not depend on the account, and `inputs` what the others
        read. A column of length 1 is a constant.
        """
        bars, book, strategy = market.bars, self.accounts.book, self.strategy
        self._grow(bars.symbols.names)
        error: RxTradingError | None = None
        if strategy.needs_one_zone and not self._given.hours:
            row = market.first_of_another_zone
            if row is not None and row < known:
                problem = f"others of its date are stamped in another zone, so {ZONES_AT_CLOSE}"
                known, error = row, self._refusal(market, row, bars.codes[row], problem)
        count = market.bounds.searchsorted(known, "right") - 1 if self._by_windows else known
        book["window"], book["window_count"], book["fill_count"] = 0, count, 0
        if strategy.funding:
            book["is_daily"] = market.calendar.daily

        exposed = _NO_TABLE
        if self.feedback is not None:
            exposed = np.empty((len(EXPOSED), known))
            sound = bars if known == len(bars) else bars.take(slice(known))
            values = values | self.feedback.begin(sound, inputs, exposed)
        results = np.empty((len(self._result_names), known))
        levels = np.full((2, known), np.nan) if self._has_levels else _NO_TABLE
        columns = market.columns(strategy) + [values.get(name, NO_VALUE) for name in self._terms]
        fills, error_within = self._run(columns, results, levels, exposed)

        for name, label in _COUNTED.items():
            if more := int(book[name]) - self._counted[name]:
                with _counting:
                    self._scope.health.counts[label] += more
                self._counted[name] += more
        done = int(market.bounds[book["window"]] if self._by_windows else book["window"])
        if done < len(bars):
            error = error_within or (self._fault(market) if book["fault"] else error)
            bars, fills = bars.take(slice(done)), fills[fills["row"] < done]
            results, levels = results[:, :done], levels[:, :done]
        added = {name: results[at] for at, name in enumerate(self._result_names)}
        return traded_bars(bars, added, fills, levels if self._has_levels else None), error

    def _run(
        self, columns: list[Any], results: Floats, levels: Floats, exposed: Floats
    ) -> tuple[Any, RxTradingError | None]:
        """Call the loop until it is done. Return the fills, and any error of the strategy's."""
        accounts, feedback, kernel = self.accounts, self.feedback, self._kernel
        room = results.shape[1] // 8 + kernel.MOST_FILLS_OF_A_BAR + len(self._alphabet)
        fills, error, self.windows_in_python = np.empty(room, FILL), None, 0
        columns += self._alphabet, accounts.of_symbols, accounts.books, results, levels, exposed
        while error is None:
            loop = feedback.loop if feedback else _NO_LOOP
            row = kernel.simulate(*columns, fills, *loop)
            if row == kernel.DONE:
                break
            if row == kernel.NEEDS_ROOM:
                fills = np.concatenate([fills, np.empty_like(fills)])
            elif feedback is not None:
                self.windows_in_python += 1
                error = feedback.run(slice(row, int(loop.rows[1])))
        count = accounts.book["fill_count"]
        # NumPy copies records field by field, and bytes at once.
        return fills[:count].view(np.uint8).copy().view(FILL) if count else _NO_FILLS, error

    def warn_if_nothing_fits(self) -> None:
        """Say why a portfolio hardly traded. A few orders are put off in any that is full."""
        book = self.accounts.book
        if book["put_off"] > _MOST_PUT_OFF * book["placed"]:
            count = max(len(self._alphabet), 2)
            log.warning(
                "portfolio made %s entries or increases, and put one off %s times, as under a "
                "tenth of it, or less than a lot, fitted. size is a share of the equity: for %d "
                "symbols give size=1/%d, or put a position that varies in across.scale",
                *(f"{book[name]:,}" for name in ("placed", "put_off")),
                *(count, count),
            )

    def keep(self, slots: NDArray[Any]) -> None:
        """Keep the accounts of these slots alone, numbered anew from 0."""
        self.accounts.keep(slots)
        self._alphabet = np.empty(0, np.int64)
        if self.feedback is not None:
            self.feedback.runner.keep(slots)

    def _grow(self, names: list[str]) -> None:
        self.accounts.grow(len(names))
        if self.strategy.funding and len(names) > len(self._alphabet):
            self._alphabet = np.argsort(alphabetical_places(names))

    def _fault(self, market: Market) -> InputError:
        book = self.accounts.book
        row, slot = book["last_row"] if book["bad_row"] < 0 else book["bad_row"], book["bad_slot"]
        (bar,) = market.bars.take(slice(row, row + 1))
        account, lacking = self.accounts.of_symbols[slot], self._scope.run.lacking
        problem = problem_of(book, account, bar, self._given.timezone, lacking)
        return self._refusal(market, row, slot, problem)

    def _refusal(self, market: Market, row: int, slot: int, problem: str) -> InputError:
        symbol = market.bars.symbols.names[slot]
        start = format_time(int(market.starts[row]), self._given.timezone)
        return InputError(
            f"{self.strategy.name} cannot trade the bar of {symbol!r} from {start}: {problem}"
        )

    def save(self, symbol_count: int) -> dict[str, Any]:
        steps = self.feedback.runner.save() if self.feedback else []
        return self.accounts.save(symbol_count) | {"feedback": steps, "missing": self._missing}

    def restore(self, state: dict[str, Any]) -> None:
        if (then := state["missing"]) in FILL_SUFFIXES and then != self._missing:
            raise StateError(
                f"{self.strategy.signature} was saved with {FILL_SUFFIXES[then]}: add that again"
            )
        if (then, self._missing) == ("unclear", "flat"):  # an earlier release kept the target
            self._missing, self.accounts.book["refuses_gaps"] = "unclear", True
        self.accounts.restore(state)
        if self.feedback is not None:
            self.feedback.runner.restore(state["feedback"])


def _options_of(strategy: Strategy) -> dict[str, Any]:
    """Return the strategy's options as fields of the book."""
    funding, graph = strategy.funding, strategy.graph
    rebalances = bool(funding and funding.rebalance)
    options: dict[str, Any] = {
        "by_windows": strategy.takes_windows,
        "fills_at_close": strategy.fill == "close",
        "rebalances": rebalances,
        "has_levels": strategy.has_levels,
        "entry_side": _ENTRY_SIDES[strategy.entry_kind],
        "term_count": len(strategy.terms),
        "forward_fills": strategy.position.missing == "ffill",
        "refuses_gaps": strategy.position.missing == "unclear",
        # A position that cannot know of a stop would enter again at once.
        "blocks": "position" not in graph.inner and not rebalances,
        "has_feedback": bool(graph.inner),
        "may_coast": not (funding or graph.inner or strategy.flat_at_close)
        and isinstance(strategy.terms["cost_bps"], float),
    }
    if funding:
        options |= dict.fromkeys(("equity", "peak"), funding.cash)
        options |= {"is_shared": True, "max_gross": funding.max_gross}
        options |= {"lot": funding.lot or 0, "borrow_rate": funding.borrow_bps / 10_000 / _YEAR}
    return options
