"""A grid of parameters, and the strategy that a user's function makes of each combination."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from rxtrading.backtesting.backtest import backtest, strategy_of
from rxtrading.backtesting.simulation.position import Value
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.errors import ParameterError, RxTradingError
from rxtrading.core.streams.described import DescribedOperator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.progress import ProgressBar
from rxtrading.core.text import describe_call
from rxtrading.engine.expression import Indicator

Grid = Mapping[str, Iterable[Any]]
StrategyMaker = Callable[..., Value | Operator[Any] | None]

MAX_COMBINATIONS = 100_000

_OF_THE_STATS = {"capital", "days_per_year"}
_OF_THE_FILLS = {"cost_bps", "fill"}  # `size` may be a window's size


class Combination(NamedTuple):
    parameters: dict[str, Any]
    strategy: Strategy


def combinations_of(
    make: StrategyMaker, grid: Grid, options: dict[str, Any], progress: ProgressBar
) -> list[Combination]:
    """Return those that `make` does not skip. `options` are `backtest`'s, for a bare position."""
    options = {name: value for name, value in options.items() if value is not None}
    backtest(0, **options)  # a wrong option is no combination's fault
    every = _parameters_of(grid)
    _check_maker(make, every[0])
    found = []
    for done, parameters in enumerate(every):
        progress.show(done / len(every), "Making strategies")
        try:
            if (made := make(**parameters)) is not None:
                found.append(Combination(parameters, _strategy(made, parameters, options)))
        except ParameterError as error:
            raise in_combination(error, parameters) from None
    if not found:
        raise ParameterError(
            "strategy gave None, which skips a combination, for all of them: it must return a "
            "position, or a backtest or portfolio"
        )
    return found


def in_combination(error: RxTradingError, parameters: dict[str, Any]) -> RxTradingError:
    """Return the error with the parameters that led to it."""
    return type(error)(f"{describe_call('strategy', **parameters)}: {error}")


def _parameters_of(grid: Grid) -> list[dict[str, Any]]:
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


def _check_maker(make: StrategyMaker, parameters: dict[str, Any]) -> None:
    if name := min(parameters.keys() & _OF_THE_STATS, default=None):
        raise ParameterError(f"{name} is one for the whole sweep, and cannot be in its grid")
    try:
        if isinstance(make, Indicator | DescribedOperator):
            raise TypeError(f"{make!r} takes no parameters")
        inspect.signature(make).bind(**parameters)
    except TypeError as error:
        raise ParameterError(
            "strategy must be a function from the grid's parameters to a position, a backtest or "
            f"a portfolio, as in lambda fast, slow: ema(fast) > ema(slow): {error}"
        ) from None


def _strategy(made: Any, parameters: dict[str, Any], options: dict[str, Any]) -> Strategy:
    if (strategy := strategy_of(made)) is None:
        if name := min(parameters.keys() & _OF_THE_FILLS, default=None):
            raise ParameterError(
                f"for a bare position, {name} is one for the whole sweep: to vary it, return "
                f"backtest(position, {name}={name})"
            )
        strategy = strategy_of(backtest(made, **options))
        assert strategy is not None
    elif name := min(options, default=None):
        raise ParameterError(
            f"{name}= is for a strategy that gives a bare position, and this gives a "
            f"{strategy.name}, which has its own: move it into {strategy.name}(..., {name}=...)"
        )
    return strategy
