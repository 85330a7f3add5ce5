"""The operator that `rxtrading backtest` runs, made of a user's strategy and the flags."""

import argparse
import inspect
from typing import Any, NamedTuple

from reactivex import Observable

from rxtrading.backtesting.simulation.strategy_stage import StrategyStage
from rxtrading.cli.options.trading import TRADING_OPTIONS, flag_of, trading_operator
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row
from rxtrading.core.streams.feed import parts_of_operator
from rxtrading.core.streams.scope import Part
from rxtrading.core.streams.stream import Operator
from rxtrading.engine.expression import Indicator

_WANTED = (
    "--strategy must name a position, such as ema(10) > ema(30), a backtest or a portfolio, an "
    "operator that ends in one or adds the field position, or a function that gives any of those "
    "with no arguments"
)


class TradingQuery(NamedTuple):
    """An operator that trades, and what it needs of its input."""

    operator: Operator[Row]
    needs_time_order: bool
    makes_bars: bool = False

    @classmethod
    def of(cls, strategy: Any, args: argparse.Namespace) -> "TradingQuery":
        """Take a strategy that trades as it is. Trade any other as the flags say."""
        if _is_function(strategy) and not _required_by(strategy):
            strategy = strategy()
        if not _is_function(strategy):
            trade = trading_operator(args, strategy)
            return cls(trade, _needs_time_order(parts_of_operator(trade)))
        if len(_required_by(strategy)) != 1:
            raise ParameterError(_WANTED)
        parts = parts_of_operator(strategy)
        if any(isinstance(part, StrategyStage) for part in parts):
            _refuse_trading_flags(args)
            return cls(strategy, _needs_time_order(parts), any(it.cuts_windows for it in parts))
        trade = trading_operator(args, "position")

        def add_and_trade(bars: Observable[Any]) -> Observable[Row]:
            if not isinstance(rows := strategy(bars), Observable):
                raise ParameterError(_WANTED)
            return trade(rows)

        return cls(add_and_trade, _needs_time_order([*parts, *parts_of_operator(trade)]))


def _refuse_trading_flags(args: argparse.Namespace) -> None:
    for name in TRADING_OPTIONS:
        if getattr(args, name) is not None:
            raise ParameterError(
                f"{flag_of(name)} does not go with {args.strategy}, which is a whole backtest or "
                "portfolio: set it there, or have --strategy name only the position"
            )
    args.flags.withdraw(*TRADING_OPTIONS)  # a message about these means the user's own code


def _is_function(strategy: Any) -> bool:
    return callable(strategy) and not isinstance(strategy, Indicator)


def _required_by(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.default is each.empty]


def _needs_time_order(parts: list[Part]) -> bool:
    return any(part.needs_time_order for part in parts)
