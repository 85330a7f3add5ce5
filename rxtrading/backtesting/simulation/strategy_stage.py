"""The stage that runs strategies: one for `backtest` or `portfolio`, and many for a sweep."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.market import Market
from rxtrading.backtesting.simulation.position import Floats, numbers_of
from rxtrading.backtesting.simulation.simulator import Simulator
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError, RxTradingError
from rxtrading.core.joining import field_of
from rxtrading.core.streams.scope import Silence, log
from rxtrading.engine.columnar import Column
from rxtrading.engine.merging import Graph, column_root
from rxtrading.operators.base.indicator_stage import IndicatorStage

if TYPE_CHECKING:
    from rxtrading.engine.runner import GraphRunner

_SLOW_WINDOWS = 50_000  # in Python, they take over a second

Trading = Callable[[], tuple[TradedBars, RxTradingError | None]]
"""It gives a strategy's rows, and any error that cut them short."""


class StrategyStage(IndicatorStage):
    """A stage that runs whatever needs no account as one graph, and then trades each strategy."""

    def __init__(self, strategies: Sequence[Strategy]) -> None:
        super().__init__(it for strategy in strategies for it in strategy.indicators.values())
        self.strategies = strategies
        names = (it for each in strategies for it in each.values.values() if isinstance(it, str))
        self.reads = {*self.reads, *names, "close"}
        if any(strategy.funding for strategy in strategies):
            self.wait_for_windows("portfolio", "shares one account among all symbols")
        self._needs_opens = any(strategy.fill == "next_open" for strategy in strategies)
        self._windows_in_python = 0

    @cached_property
    def runner(self) -> "GraphRunner":
        from rxtrading.engine.runner import GraphRunner  # it loads the compiler

        roots = [
            [root]
            for graph in (strategy.graph for strategy in self.strategies)
            for root in (*map(column_root, graph.outer.values()), *graph.inputs.values())
        ]
        return GraphRunner(Graph(roots, self.given), self.given)

    @cached_property
    def simulators(self) -> list[Simulator]:
        return [Simulator(strategy, self.given, self.scope) for strategy in self.strategies]

    def open(self) -> None:
        super().open()
        for simulator in self.simulators if self.scope.run.eager else ():
            if simulator.feedback is not None:
                simulator.feedback.runner.compile()

    def still_needs(self, silence: Silence) -> Iterable[str]:
        slots = (slot for each in self.simulators for slot in each.accounts.holding())
        return [*super().still_needs(silence), *map(self.symbols.names.__getitem__, slots)]

    def keep(self, slots: NDArray[Any]) -> None:
        super().keep(slots)
        for simulator in self.simulators:
            simulator.keep(slots)

    def trade(self, bars: Columns) -> tuple[TradedBars, RxTradingError | None]:
        """Return the rows of its only strategy, and any error that cut them short."""
        market, (simulator,) = self.market_of(bars), self.simulators
        sound, columns, step_error = self.evaluate(bars)
        traded, error = self.prepare(simulator, market, iter(columns), len(sound))()
        return traded, error or step_error

    def market_of(self, bars: Columns) -> Market:
        """Take bars with this stage's codes. If it waits for windows, they must be whole ones."""
        market = Market(bars, self.given, self.windows.due_times(bars) if self.windows else None)
        reason = self._needs_opens and self.scope.run.lacking.get("open")
        if reason and np.isnan(market.prices("open")).all():  # a stock `map` may supply them
            raise InputError(f'orders fill at the open, unless given fill="close", but {reason}')
        return market

    def prepare(
        self, simulator: Simulator, market: Market, computed: Iterator[Column], sound: int
    ) -> Trading:
        """Take a strategy's columns from those `computed`, and return what trades on them."""
        values, known, error = _values(simulator.strategy, market.bars, computed, sound)
        inputs = {name: next(computed)[:known] for name in simulator.strategy.graph.inputs}

        def trade() -> tuple[TradedBars, RxTradingError | None]:
            traded, refusal = simulator.trade(market, values, inputs, known)
            if simulator.windows_in_python:
                self._note_speed(simulator)
            return traded, refusal or error

        return trade

    def _note_speed(self, simulator: Simulator) -> None:
        before = self._windows_in_python
        self._windows_in_python += simulator.windows_in_python * (not self.scope.is_live)
        if before < _SLOW_WINDOWS <= self._windows_in_python:
            log.warning(
                "%s runs window by window from Python, which is slow: what depends on the account, "
                "or on a hold that a stop ends, goes through across or a step that explain shows "
                "in Python",
                simulator.strategy.name,
            )


def _values(
    strategy: Strategy, bars: Columns, computed: Iterator[Column], known: int
) -> tuple[dict[str, Floats], int, InputError | None]:
    """Return the options that need no account, how many bars have them, and why no more do."""
    values, first_error = {}, None
    for name, value in strategy.values.items():
        if isinstance(value, float):
            values[name] = np.array([value])
        elif name not in strategy.graph.inner:
            column = field_of(bars, value) if isinstance(value, str) else next(computed)
            values[name], error = numbers_of(name, column, bars)
            if len(values[name]) < known:
                known, first_error = len(values[name]), error
    return values, known, first_error
