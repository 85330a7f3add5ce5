"""The options that make bars of a command's input, and add indicators to them."""

import argparse
from collections.abc import Iterable
from typing import Any

from reactivex import compose

from rxtrading.cli.options.common import add_flush_option, add_nonpositive_option
from rxtrading.core.errors import ParameterError
from rxtrading.core.hours import zone_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator
from rxtrading.core.timetable import format_width
from rxtrading.engine.expression import Indicator
from rxtrading.engine.fields import check_free, column_names
from rxtrading.indicators.formula import parse_column
from rxtrading.operators.bars.time_bars import bars
from rxtrading.operators.event_time.zones import default_window
from rxtrading.operators.reorder import reorder

_WINDOW_OPTIONS = ("hours", "carry", "watermark", "idle", "max_jump")


def add_bar_options(parser: argparse.ArgumentParser) -> None:
    """Add the window options. Call `default_zone_from_hours` before reading `--timezone`."""
    group = parser.add_argument_group("windows")
    group.add_argument(
        "--window",
        metavar="TIME",
        help="such as 700ms, 30s, 1h, 1d, 1w, 1mo (default: 5min, or a file's longer bars)",
    )
    group.add_argument(
        "--hours", help="the session, as 09:30-16:00 or an exchange's code such as XNYS"
    )
    add_flush_option(group)
    group.add_argument("--carry", action="store_true", help="fill gaps within a day with flat bars")
    add_nonpositive_option(group)
    for flag, text in {
        "--watermark": "close a window once any symbol is this far past its end",
        "--idle": "close the open windows after this long a silence",
        "--max-jump": "drop a tick that is more than this ahead",
        "--reorder": "first put each symbol's ticks in time order, waiting this long",
    }.items():
        group.add_argument(flag, metavar="TIME", help=text)


def default_zone_from_hours(args: argparse.Namespace) -> None:
    """If `--hours` names an exchange, make its zone the default of `--timezone`."""
    if args.timezone is None and args.hours:
        args.timezone = zone_of(args.hours)


def bar_settings(args: argparse.Namespace, given: Schema) -> dict[str, Any] | None:
    """Return the arguments of `bars`, or `None` if the input is bars that stay as they are."""
    windowing = {name: value for name in _WINDOW_OPTIONS if (value := getattr(args, name))}
    window = args.window or default_window(given)
    if window is None:
        if not windowing:
            return None
        if given.width is None:
            flag = next(iter(windowing)).replace("_", "-")
            raise ParameterError(f"the bars have no one width, so --{flag} needs --window")
        window = format_width(given.width)
    shared = {name: getattr(args, name) for name in ("timezone", "flush", "allow_nonpositive")}
    return {"window": window, **shared, **windowing}


def shapes_bars(args: argparse.Namespace) -> bool:
    """Return whether any flag says how bars are to be made."""
    given = any(getattr(args, name) for name in ("window", "allow_nonpositive", *_WINDOW_OPTIONS))
    return given or args.flush is not None


def in_time_order(args: argparse.Namespace) -> Operator[Any]:
    """Return the operator for `--reorder`. Without that flag it does nothing."""
    if not args.reorder:
        return lambda events: events
    return reorder(args.reorder, flush=args.flush, idle=args.idle, max_jump=args.max_jump)


def to_bars(args: argparse.Namespace, given: Schema, challenge: bool = False) -> Operator[Any]:
    """Return the operator from input of the `given` schema to the bars that `args` ask for."""
    settings, ordered = bar_settings(args, given), in_time_order(args)
    return ordered if settings is None else compose(ordered, bars(**settings, challenge=challenge))


def add_indicator_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--indicator",
        action="append",
        metavar="[COLUMN=]NAME[:N,...]",
        help="a further column on bars, such as rsi:14 or 'risk=2 * atr(14)'; repeatable",
    )


def named_indicators(args: argparse.Namespace, taken: Iterable[str] = ()) -> dict[str, Indicator]:
    """Return the indicators of `--indicator` by column. Refuse a column that is `taken`."""
    specs = [parse_column(spec, args.timezone) for spec in args.indicator or ()]
    try:
        check_free((column for spec in specs for column in column_names(dict([spec]))), taken)
        check_free((name for name, _ in specs), ())
    except ParameterError as error:
        raise ParameterError(f"{error}, as in --indicator name=ema:38") from None
    return dict(specs)
