"""The query that `run` has built in: bars, two EMAs, and where they cross."""

import argparse
from typing import Any

from reactivex import compose

from rxtrading.apps.challenge.breakouts import EmaStart, ema_names
from rxtrading.apps.challenge.literal import literal_crossovers, literal_emas
from rxtrading.cli import bar_options, options
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Bar, Signal
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator
from rxtrading.engine.naming import column_names
from rxtrading.indicators.library.averages import ema
from rxtrading.operators.crossovers import crossovers
from rxtrading.operators.with_indicators import with_indicators

_BAR_COLUMNS = ("symbol", "start", "open", "high", "low", "close", "volume")
_FUSED_ONLY = ("carry", "watermark", "idle", "max_jump", "checkpoint", "spark")
_OWN = (
    *("emit", "indicator", "literal", "fast", "slow", "ema_start", "window", "hours", "flush"),
    *("carry", "allow_nonpositive", "watermark", "idle", "max_jump", "challenge"),
)


def add_ema_query_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the built-in query")
    group.add_argument(
        "--emit", choices=["signals", "bars"], default="signals", help="the rows (default: signals)"
    )
    group.add_argument(
        "--challenge",
        action=argparse.BooleanOptionalAction,
        help="the DEBS 2022 rules: EMAs start at 0, open and close go by arrival, and the last "
        "window stays open (default: for DEBS files, and with --literal)",
    )
    options.add_ema_options(group, None)
    bar_options.add_indicator_option(parser)
    options.add_literal_option(parser)
    bar_options.add_bar_options(parser)
    # So that a flag which was given shows, even with its default value.
    defaults = {name: parser.get_default(name) for name in _OWN}
    parser.set_defaults(**dict.fromkeys(_OWN), ema_defaults=defaults)


def settle_options(args: argparse.Namespace) -> None:
    """Fill in the defaults. Beside `--query`, a flag that would do nothing is refused."""
    for name, default in args.ema_defaults.items():
        if getattr(args, name) is None:
            setattr(args, name, default)
        elif args.query and not (args.reorder and name in ("flush", "idle", "max_jump")):
            raise ParameterError(
                f"--{name.replace('_', '-')} is for the built-in query, and does not go with "
                "--query: set it in your own"
            )
    if args.query:
        args.flags.withdraw(*_OWN)  # advice on these is for the user's own code
    if args.literal and (flag := next((name for name in _FUSED_ONLY if getattr(args, name)), None)):
        raise ParameterError(f"--literal does not go with --{flag.replace('_', '-')}")
    if args.indicator and args.emit != "bars" and not args.live:
        raise ParameterError("--indicator adds a column to bars, so it needs --emit bars")
    if args.literal:
        if args.challenge is False:
            raise ParameterError("--literal does not go with --no-challenge")
        args.challenge = True
    bar_options.settle_zone(args)


def under_challenge(args: argparse.Namespace, given: Schema) -> bool:
    """Whether the built-in query runs under the challenge's rules."""
    return not args.query and (given.challenge if args.challenge is None else args.challenge)


def ema_query(args: argparse.Namespace, given: Schema) -> tuple[Operator[Any], list[str]]:
    """The function from events of the `given` schema to rows, and the rows' columns."""
    lines, lengths = ema_names(args.fast, args.slow), (args.fast, args.slow)
    settings = bar_options.bar_settings(args, given)
    challenge = under_challenge(args, given)
    start: EmaStart = args.ema_start or ("zero" if challenge else "mean")
    if not args.literal:
        emas = {name: ema(n, start=start) for name, n in zip(lines, lengths, strict=True)}
        steps = [bar_options.to_bars(args, given, challenge), with_indicators(**emas)]
    elif settings and given.events == "ticks":
        literal = literal_emas(fast=args.fast, slow=args.slow, start=start, **settings)
        steps = [bar_options.in_time_order(args), literal]
    else:
        raise ParameterError(f"--literal takes ticks, and the input is {given.events}")

    kept = [] if settings else [name for name in given.names or () if name not in Bar._fields]
    named = bar_options.named_indicators(args, [*Bar._fields, *lines, *kept])
    if named:
        steps.append(with_indicators(**named))

    if args.emit == "bars":
        added = column_names(named) if named else []
        return compose(*steps), [*_BAR_COLUMNS, *lines, *added, *kept]
    signals = literal_crossovers if args.literal else crossovers
    steps.append(signals(*lines, from_zero=start == "zero"))
    return compose(*steps), list(Signal._fields)
