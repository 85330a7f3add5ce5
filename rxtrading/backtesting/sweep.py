"""`sweep`, which backtests one strategy under every combination of its parameters."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice, product
from typing import Any

import numpy as np
from reactivex import Observable

from rxtrading.backtesting.market import Market
from rxtrading.backtesting.position import Value
from rxtrading.backtesting.simulator import Simulator
from rxtrading.backtesting.stats_options import StatsOptions, end_order, period_marks
from rxtrading.backtesting.strategy import Fill, Strategy
from rxtrading.backtesting.strategy_stage import StrategyStage
from rxtrading.backtesting.tally import STATS, Stats, Tally
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import (
    InputError,
    ParameterError,
    RxTradingError,
    StepError,
    require_extra,
)
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.text import describe_call
from rxtrading.core.time import format_time, parse_time
from rxtrading.core.trading_days import Days, days_of
from rxtrading.engine.cross_section import whole_windows
from rxtrading.engine.expression import Indicator
from rxtrading.engine.fields import check_free
from rxtrading.io.sinks.frames import run_to_end

MAX_COMBINATIONS = 100_000

_SHARED_OPTIONS = {"cost_bps", "fill", "capital", "days_per_year"}  # `size` may be a window's size
_VALUES_AT_ONCE = 1 << 22  # bars times combinations: it bounds the memory
_FEWEST_BARS_AT_ONCE = 256


def sweep(
    bars: Observable[Any],
    strategy: Callable[..., Value],
    grid: Mapping[str, Iterable[Any]],
    *,
    split: int | str | date | None = None,
    size: float = 10_000,
    cost_bps: float = 0,
    fill: Fill = "next_open",
    capital: float | None = None,
    days_per_year: float | None = None,
    timezone: str | None = None,
) -> Any:
    """Return a pandas frame with the parameters and statistics of each combination in `grid`.

    The bars are read once. `strategy(**parameters)` gives a position. With `split`, a time, each
    stat comes twice, as `in_sharpe` and `out_sharpe`: bars that start at or after it are out of
    sample. The other options are those of `backtest` and `performance`.

    >>> from rxtrading import bars, synthetic_market
    >>> from rxtrading.indicators import close, sma
    >>> closed = synthetic_market(5000, symbols=2).pipe(bars("1s"))
    >>> table = sweep(closed, lambda period: close > sma(period), {"period": [5, 20]})
    >>> list(table.period), list(table.columns[:3])
    ([5, 20], ['period', 'pnl', 'costs'])
    """
    if not isinstance(bars, Observable):
        raise ParameterError(f"sweep takes bars, as read_bars gives, not {type(bars).__name__}")
    pandas, schema = require_extra("pandas"), schema_of(bars)
    rules = {"size": size, "cost_bps": cost_bps, "fill": fill}
    Strategy.checked(0, **rules)
    options = StatsOptions.checked(capital, days_per_year, timezone)
    split_time = None if split is None else _parse_split(split, timezone or schema.timezone)
    combinations = _combinations(grid)
    names = [
        part + name for part in ([""] if split_time is None else ["in_", "out_"]) for name in STATS
    ]
    check_free(grid, names)
    _check_strategy(strategy, combinations[0])
    strategies = [_strategy(strategy, parameters, rules) for parameters in combinations]
    for each in strategies:
        each.check_input(schema, "sweep")

    swept = operator(lambda: _Sweep(strategies, combinations, options, split_time))(bars)
    (rows,), _ = run_to_end(swept)
    counts = {name for name in names if name.endswith("trades")}
    stats = pandas.DataFrame(rows, columns=names, dtype=float).astype(dict.fromkeys(counts, int))
    return pandas.concat([pandas.DataFrame(combinations), stats], axis=1)


def _parse_split(split: Any, timezone: str | None) -> int:
    if isinstance(split, np.datetime64 | date) and not isinstance(split, datetime):
        split = str(split)
    try:
        return parse_time(split, timezone)
    except InputError as error:
        raise ParameterError(f"split: {error}") from None


def _combinations(grid: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise ParameterError(
            f'grid must be a dict of lists, as {{"fast": [5, 10]}}, not {grid!r:.60}'
        )
    choices = []
    for name, values in grid.items():
        listed = isinstance(values, Iterable) and not isinstance(values, str)
        some = islice(values if listed else (), MAX_COMBINATIONS + 1)  # it may have no end
        choices.append([v.item() if isinstance(v, np.generic) else v for v in some])
        if not choices[-1]:
            raise ParameterError(f"grid must give a list of values for {name}, not {values!r:.60}")
        if math.prod(map(len, choices)) > MAX_COMBINATIONS:
            raise ParameterError(
                f"grid has too many combinations: the limit is {MAX_COMBINATIONS:,}"
            )
    return [dict(zip(grid, values, strict=True)) for values in product(*choices)]


def _check_strategy(strategy: Callable[..., Value], parameters: dict[str, Any]) -> None:
    if name := min(parameters.keys() & _SHARED_OPTIONS, default=None):
        raise ParameterError(f"{name} is one for the whole sweep, and cannot be in its grid")
    try:
        if isinstance(strategy, Indicator):
            raise TypeError(f"{strategy!r} is a position itself")
        inspect.signature(strategy).bind(**parameters)
    except TypeError as error:
        raise ParameterError(
            "strategy must be a function from the grid's parameters to a position, "
            f"as in lambda fast, slow: ema(fast) > ema(slow): {error}"
        ) from None


def _strategy(strategy: Callable[..., Value], parameters: dict[str, Any], rules: Any) -> Strategy:
    try:
        return Strategy.checked(strategy(**parameters), **rules)
    except ParameterError as error:
        raise _in_combination(error, parameters) from None


def _in_combination(error: RxTradingError, parameters: dict[str, Any]) -> RxTradingError:
    return type(error)(f"{describe_call('strategy', **parameters)}: {error}")


@dataclass(eq=False)
class _Sweep(StrategyStage):
    """The stage of `sweep`. It holds all bars, to sort them, but only totals per combination."""

    strategies: Sequence[Strategy]
    combinations: list[dict[str, Any]]
    options: StatsOptions
    split_time: int | None

    def __post_init__(self) -> None:
        super().__init__(self.strategies)
        self.signature = "sweep"
        self._bursts: list[Burst] = []

    def take(self, burst: Burst) -> Iterable[Burst]:
        self._bursts.append(burst)
        return ()

    def finish(self) -> Iterator[Burst]:
        yield from super().finish()
        bars, self._bursts = joined(self._bursts, self.symbols), []
        timezone = self.options.timezone
        if len(bars):  # refuse bars out of order, as `backtest` does, before they are sorted
            flat = Strategy.checked(0, size=1, cost_bps=0, fill="close")
            simulator = Simulator(flat, self.given, self.scope)
            market = Market(bars, self.given, None)
            _, refusal = simulator.trade(market, {"position": np.zeros(1)}, {}, len(bars))
            if refusal is not None:
                raise refusal
        bars = bars.take(end_order(bars, self.given, timezone, "sweep"))
        days = days_of(bars, self.given, timezone, "sweep")
        capital = self.options.capital_for(bars, self.strategies[0].terms["size"])
        days_per_year = self.options.days_per_year_for(days, self.given.width)
        books = [Tally(capital, len(self.symbols)) for _ in self.strategies]
        stats: list[list[Stats]] = [[] for _ in books]
        for chosen in self._samples(days):
            part, marks = bars.take(chosen), period_marks(days.take(chosen))
            step = max(_VALUES_AT_ONCE // len(books), _FEWEST_BARS_AT_ONCE)
            keys = self.windows.due_times(part) if self.windows else np.arange(len(part))
            for rows in whole_windows(keys, step):
                self._trade(part.take(rows), marks[rows], books)
            for found, tally in zip(stats, books, strict=True):
                found.append(tally.stats(days_per_year))
                tally.start_new_period()
        yield [[value for part in parts for value in part.values()] for parts in stats]

    def _samples(self, days: Days) -> list[Any]:
        """Return the rows of each sample: all bars, or those before and after the split."""
        if self.split_time is None:
            return [slice(None)]
        out = days.starts >= self.split_time
        if len(out) and (out.all() or not out.any()):
            times = days.starts.min(), days.starts.max(), self.split_time
            first, last, split = (format_time(time, days.timezone) for time in times)
            raise ParameterError(
                f"the bars start from {first} to {last}, so a split at {split} leaves none on one "
                "side: give split= a time between those"
            )
        return [~out, out]

    def _trade(self, bars: Columns, marks: Any, books: list[Tally]) -> None:
        for (traded, error), tally, parameters in zip(
            self.trade(bars), books, self.combinations, strict=True
        ):
            # All combinations run as one graph, so a step's error belongs to none in particular.
            if error is not None:
                raise error if isinstance(error, StepError) else _in_combination(error, parameters)
            names = ("close", "units", "fill_price", "cost", "pnl")
            tally.add(bars.codes, *(floats_of(traded, name) for name in names), marks)
