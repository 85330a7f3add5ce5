"""The options of `backtest` and `portfolio`, as flags."""

import argparse
from typing import Any

from rxtrading.backtesting.backtest import backtest, portfolio
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row
from rxtrading.core.streams.stream import Operator
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.formula import parse_formula

_TERMS = {
    "size": "what a position of 1 buys: money (default: 10000), or with --cash a share of the "
    "equity (default: 1)",
    "stop": "the loss in price from the entry at which a trade ends",
    "take": "the gain in price at which it ends",
    "trail": "the distance from its best price at which it ends",
    "limit": "the worst price at which to enter",
    "trigger": "a price that must be reached before entering",
    "cost_bps": "the cost of a fill, in hundredths of a percent (default: 0)",
}
_FUNDING = {
    "cash": "the equity at the start; it makes all symbols share one account",
    "max_gross": "how far orders may raise longs plus shorts, over the equity (default: 1)",
    "rebalance": "how often to trade back to the weights, such as 1w or 1mo",
    "lot": "hold only whole multiples of this many units",
    "borrow_bps": "a year's charge on shorts and on negative cash (default: 0)",
}
TRADING_OPTIONS = (*_TERMS, "fill", "flat_at_close", *_FUNDING)
_PHRASES = {
    "its cost_bps": "its --cost-bps",
    "a limit or a trigger, not": "--limit or --trigger, not",
    "use portfolio$": "give --cash",
    "(?<=needs trading hours): put bars.*": ": give --hours, such as XNYS or 09:30-16:00",
    "give bars a --timezone": "give --timezone",
    "give the portfolio --cash": "give --cash",
}


def add_trading_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags. One that is not given is `None`, so that the library's default holds."""
    group = parser.add_argument_group(
        "orders (X is a number, a column, or an expression such as '2 * atr(14)')"
    )
    for name, text in _TERMS.items():
        group.add_argument(flag_of(name), metavar="X", help=text)
    group.add_argument("--fill", choices=["next_open", "close"], help="default: next_open")
    group.add_argument(
        "--flat-at-close",
        action="store_true",
        default=None,
        help="hold nothing from one session to the next; needs --hours",
    )
    group = parser.add_argument_group("a portfolio")
    for name, text in _FUNDING.items():
        metavar, kind = ("TIME", str) if name == "rebalance" else ("N", float)
        group.add_argument(flag_of(name), metavar=metavar, type=kind, help=text)


def trading_operator(args: argparse.Namespace, position: Any) -> Operator[Row]:
    """Return the `backtest` that the flags ask for, or with `--cash` the `portfolio`."""
    subjects = {f"^{it}(?= (must|is|needs|leaves|goes) )": flag_of(it) for it in TRADING_OPTIONS}
    args.flags.rephrase(subjects | _PHRASES)
    options = {name: it for name in TRADING_OPTIONS if (it := getattr(args, name)) is not None}
    options |= {name: formula_of(args, name) for name in _TERMS if name in options}
    if "cash" in options:
        return portfolio(position, **options)
    if name := next((name for name in _FUNDING if name in options), None):
        raise ParameterError(
            f"{flag_of(name)} is for a portfolio, whose symbols share one account: "
            "add --cash, as in --cash 100000"
        )
    return backtest(position, **options)


def formula_of(args: argparse.Namespace, name: str) -> Indicator | float:
    try:
        return parse_formula(getattr(args, name), args.timezone)
    except ParameterError as error:
        raise ParameterError(f"{flag_of(name)}: {error}") from None


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"
