"""The stage behind `sweep` and `walk_forward`, which runs each combination through the bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from reactivex import Observable

from rxtrading.backtesting.results.row_fills import Recording, places_after, with_fills
from rxtrading.backtesting.results.stats_options import StatsOptions
from rxtrading.backtesting.results.tally import BENCHMARK_STATS, STAT_TYPES, STATS, Stats, Tally
from rxtrading.backtesting.search.chunks import Chunk, PeriodOf, chunks_of
from rxtrading.backtesting.search.grid import (
    Combination,
    Grid,
    StrategyMaker,
    combinations_of,
    in_combination,
)
from rxtrading.backtesting.search.spool import BarSpool
from rxtrading.backtesting.simulation.fills import TradedBars
from rxtrading.backtesting.simulation.market import Market
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.backtesting.simulation.simulator import Simulator
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.backtesting.simulation.strategy_stage import StrategyStage, Trading
from rxtrading.charts.chart import bars_of
from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, StepError, require_extra
from rxtrading.core.joining import joined
from rxtrading.core.limits import MAX_TIME
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.system.progress import ProgressBar
from rxtrading.core.system.threads import in_threads
from rxtrading.core.trading_days import Days
from rxtrading.engine.events import HAS_PRICES, PRICE_FIELDS
from rxtrading.engine.fields import check_free
from rxtrading.io.sinks.frames import run_to_end

_T = TypeVar("_T")

FEWEST_SHARED_BARS = 1 << 14  # with fewer, threads would mostly wait for Python's lock

_VALUES_AT_ONCE = 1 << 22  # bars times the columns in use: it bounds the memory
_FEWEST_BARS_AT_ONCE, _MOST_BARS_AT_ONCE = 256, 1 << 16
_OUTPUTS_OF_A_LOOP = 32  # about the most
_BARS_A_WRITE = 1 << 14


def stat_names(options: StatsOptions) -> tuple[str, ...]:
    return STATS + BENCHMARK_STATS * bool(options.benchmark)


def stats_frame(rows: Sequence[Stats], options: StatsOptions, prefix: str) -> Any:
    """Return a frame of stats, in which `None` is NaN. A row may be empty."""
    frame = require_extra("pandas").DataFrame(rows, columns=stat_names(options), dtype=float)
    return (frame.astype(STAT_TYPES) if all(rows) else frame).add_prefix(prefix)


def run_grid(
    caller: str,
    bars: Any,
    strategy: StrategyMaker,
    grid: Grid,
    rules: dict[str, Any],
    options: StatsOptions,
    columns: Sequence[str],
    evaluate: Callable[["GridStage"], _T],
    split_in: Callable[[str | None], int | None] = lambda _: None,
) -> _T:
    """Read the bars, and return what `evaluate` finds by running the combinations through them.

    `rules` are for bare positions. No parameter may be named as one of the result's `columns`.
    `split_in` gives the time of any split, from the zone of the bars.
    """
    require_extra("pandas")
    with closing(ProgressBar()) as progress:
        combinations = combinations_of(strategy, grid, rules, progress)
        check_free(grid, columns)
        if not isinstance(bars, Observable):
            bars = bars_of(bars, any(it.strategy.links_symbols for it in combinations), caller)
        schema = schema_of(bars)
        split = split_in(options.timezone or schema.timezone)
        for done, each in enumerate(combinations):
            progress.show(done / len(combinations), "Checking strategies")
            each.strategy.check_input(schema, caller)
            try:
                options.capital_for(each.strategy, 1)
            except ParameterError as error:
                raise in_combination(error, each.parameters) from None
        stage = GridStage(caller, combinations, options, split, evaluate, progress)
        ((result,),), _ = run_to_end(operator(lambda: stage)(bars))
    return result  # type: ignore[no-any-return]


class GridStage(StrategyStage):
    """A stage that spools the bars, since the capital and the length of a year depend on them all.

    When they end it calls `evaluate`, which takes their `chunks` and has each one traded.
    """

    def __init__(
        self,
        caller: str,
        combinations: Sequence[Combination],
        options: StatsOptions,
        split: int | None,
        evaluate: Callable[["GridStage"], Any],
        progress: ProgressBar,
    ) -> None:
        super().__init__([each.strategy for each in combinations])
        self.signature = self._caller = caller
        self.combinations, self.options, self.split = combinations, options, split
        self._evaluate, self._progress = evaluate, progress
        prices = {name for each in self.strategies for name in each.prices}
        prices.update(PRICE_FIELDS if HAS_PRICES in self.reads else ["open"])
        self._spooled_fields = {*self.reads, *prices, "start", "end", "time", "bid", "ask"}
        self._bursts: list[Burst] = []
        self._read = self._traded = 0

    @cached_property
    def spool(self) -> BarSpool:
        spool = BarSpool(self.symbols, self.given, self.options.timezone, self._caller, self.split)
        self.scope.on_close(spool.close)
        return spool

    @cached_property
    def outline(self) -> Days:
        """A bar for each date, once all are read."""
        return self.spool.outline()

    def days_per_year(self, last_date: int = MAX_TIME) -> float:
        """Return the length of a year, as the bars up to that date show it."""
        known = self.outline.take(slice(self.outline.dates.searchsorted(last_date, "right")))
        return self.options.days_per_year_for(known, self.given.width)

    @cached_property
    def _idle(self) -> Simulator:
        """It refuses a symbol's bars out of order, as `backtest` does, before a sort hides that."""
        flat = Strategy.checked(0, size=1, cost_bps=0, fill="close")
        return Simulator(flat, self.given, self.scope)

    def open(self) -> None:
        super().open()
        self.scope.between_batches.append(self._show_reading)

    def take(self, burst: Burst) -> Iterable[Burst]:
        self._bursts.append(burst)
        self._read += len(burst)
        if self._read - self.spool.count >= _BARS_A_WRITE:
            self._write()
        self._show_reading()
        return ()

    def still_needs(self, silence: Silence) -> Iterable[str]:
        return silence.symbols  # its results are of all symbols that there have been

    def finish(self) -> Iterator[Burst]:
        yield from super().finish()
        self._write()
        result = self._evaluate(self)
        max(self.simulators, key=lambda it: it.accounts.book["put_off"]).warn_if_nothing_fits()
        yield [result]

    def _show_reading(self) -> None:
        self._progress.show(self.scope.health.progress, f"Reading: {self._read:,} bars")

    def _write(self) -> None:
        bars, self._bursts = joined(self._bursts, self.symbols, self._spooled_fields), []
        for first in range(0, len(bars), _BARS_A_WRITE):
            some = bars.take(slice(first, first + _BARS_A_WRITE))
            if self.windows is None:
                market = Market(some, self.given, None)
                _, refusal = self._idle.trade(market, {"position": np.zeros(1)}, {}, len(some))
                if refusal is not None:
                    raise refusal
            self.spool.add(some, self.windows.due_times(some) if self.windows else None)

    def new_tallies(self) -> list[Tally]:
        """Return a tally for each combination, as it is before the first bar."""
        names, price = [self.symbols.names[code] for code in self.spool.firsts], None
        if benchmark := self.options.benchmark:
            benchmark.check(names, self.outline)
            price = benchmark.price_before(self.outline)
        return [Tally(self.options.capital_for(it, len(names)), price) for it in self.strategies]

    def chunks(self, period_of: PeriodOf) -> Iterator[Chunk]:
        size = _VALUES_AT_ONCE // (self.runner.graph.shared_count() + _OUTPUTS_OF_A_LOOP)
        size = min(max(size, _FEWEST_BARS_AT_ONCE), _MOST_BARS_AT_ONCE)
        return chunks_of(self.spool, size, period_of)

    def benchmark_prices(self, chunk: Chunk) -> Floats | None:
        """Return the benchmark's prices, if there is one."""
        if (benchmark := self.options.benchmark) is None:
            return None
        bars = chunk.bars if chunk.order is None else chunk.bars.take(chunk.order)
        return benchmark.prices(bars, self.spool.days_of(bars), chunk.marks)

    def trade_chunk(self, chunk: Chunk, take: Callable[[int, TradedBars], None]) -> None:
        """Give `take` each combination's place, and its rows in the order of their ends.

        Threads share the combinations, so it may be called for several at once.
        """
        from rxtrading.engine.interpreter import Fault

        bars, count = chunk.bars, len(self.combinations)
        description = f"{self._caller}: {count:,} combination{'s' * (count != 1)}"
        market = self.market_of(bars)
        computed = self.runner.outputs_in_turn(self.fields_of(bars), bars.codes, self.symbols.names)

        def prepared(place: int) -> tuple[int, Trading]:
            self._progress.show(self._traded / (count * self.spool.count), description)
            self._traded += len(bars)
            try:
                return place, self.prepare(self.simulators[place], market, computed, len(bars))
            except Fault as fault:
                raise fault.on(*bars.take(slice(fault.row, fault.row + 1))) from fault.error

        def trade(job: tuple[int, Trading]) -> None:
            traded, error = job[1]()
            # All combinations run as one graph, so a step's error belongs to none in particular.
            if isinstance(error, StepError):
                raise error
            if error is not None:
                raise in_combination(error, self.combinations[job[0]].parameters)
            take(job[0], traded if chunk.order is None else _by_ends(traded, chunk.order))

        # A step in Python would hold the others up, and may not expect another thread.
        runners = self.runner, *(it.feedback.runner for it in self.simulators if it.feedback)
        pays = len(bars) >= FEWEST_SHARED_BARS and all(each.is_compiled for each in runners)
        in_threads(trade, map(prepared, range(count)), count if pays else 1)


def _by_ends(traded: TradedBars, order: Any) -> TradedBars:
    """Put rows in the `order` of their bars. One that was added stays after the one before it."""
    origins = None
    if traded.origins is not None:
        origins = places_after(order)[traded.origins]
        order = np.argsort(origins, kind="stable")
    result = with_fills(traded.take(order), Recording([traded]).fills(places_after(order)))
    result.origins = None if origins is None else origins[order]
    return result
