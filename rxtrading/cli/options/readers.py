"""The options of every command that reads files of ticks, bars or quotes."""

import argparse
import sys
from typing import Any

from reactivex import Observable

from rxtrading.cli.options.common import add_text_options
from rxtrading.core.errors import ParameterError
from rxtrading.core.health import Health
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.timetable import format_width
from rxtrading.io.market.events.converter import UNREADABLE
from rxtrading.io.market.events.row_parser import NO_PRICES
from rxtrading.io.market.formats.fields import FIELDS
from rxtrading.io.market.options import CHOICES, THREE_WAY, MarketOptions
from rxtrading.io.market.read import read_market
from rxtrading.operators.base.trades import BAD_PRICE


def add_files_argument(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "files", nargs=nargs, metavar="FILE", help="ticks, quotes or bars; - is standard input"
    )


def add_reader_options(parser: argparse.ArgumentParser) -> None:
    """Add the readers' options. The command itself adds `--timezone` and `--follow`."""
    group = parser.add_argument_group("reading files (rxtrading inspect FILE shows the result)")
    add = group.add_argument
    add("--read-as", choices=CHOICES["kind"], help="default: told from the header")
    add("--layout", metavar="NAME", help="a vendor's layout, or a TOML file with your own")
    add(
        "--columns",
        metavar="A,B",
        help="the fields of a file with no header, as time,price,,volume",
    )
    add("--keep", metavar="A,B", help="further columns, as fields of the events")
    add("--ignore", metavar="A,B", help="columns to pass over, whatever they seem to hold")
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several tables")
    add("--merge", action="store_true", help="read all files at once, in time order")
    add("--symbol-from-file", action="store_true", help="each file's name is its symbol")
    add("--symbol-pattern", metavar="REGEX", help="the part of a file's name that is its symbol")
    add("--symbol-name", metavar="S", help="every row's symbol, for files with no symbol column")
    add("--bar-width", metavar="TIME", help="how long a file's bars are (default: from the stamps)")
    add("--label", choices=CHOICES["label"], help="what a bar's stamp is (default: start)")
    add(
        "--adjusted",
        action=argparse.BooleanOptionalAction,
        help="scale bars by their adjusted close, or not (default: a split is refused)",
    )
    for field in FIELDS:
        about = f"the {field.replace('_', ' ')} column, if its name is unusual"
        add(f"--{field.replace('_', '-')}-column", metavar="NAME", help=about)
    add_text_options(group)
    add(
        "--epoch-unit",
        choices=CHOICES["epoch_unit"],
        help="the unit of numeric times (default: told from their size)",
    )
    add("--skip-bad-rows", action="store_true", help="count unreadable rows and go on")


def reader_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the readers' keyword arguments for the flags that were given."""
    flags = {**vars(args), "width": vars(args).get("bar_width")}
    return {
        name: value
        for name in MarketOptions.__annotations__
        if (value := flags.get(name)) or (value is False and name in THREE_WAY)
    }


def market_from(args: argparse.Namespace) -> Observable[Any]:
    """Return the ticks, bars or quotes in the command's files. The schema says which."""
    return read_market(args.files, kind=args.read_as, **reader_options(args))


def ticks_from(args: argparse.Namespace) -> Observable[Tick]:
    """Return the command's files as ticks, whatever they hold."""
    if args.read_as not in (None, "ticks"):
        raise ParameterError(f"this command reads ticks, and not {args.read_as}")
    return read_market(args.files, kind="ticks", **reader_options(args))


def describe_input(schema: Schema) -> str:
    """Return what was read, for the closing counts: `ticks`, `quotes` or `bars of 1min`."""
    return f"bars of {format_width(schema.width)}" if schema.width else str(schema.events)


def report_likely_cause(health: Health, args: argparse.Namespace) -> None:
    """If a run has dropped most of its rows, tell the user why, and which option would help."""
    drops = health.drops
    unread = (count for reason, count in drops.items() if reason in (UNREADABLE, NO_PRICES))
    if not drops or 2 * drops.total() <= health.counts["events"] + sum(unread):
        return
    ((reason, _),) = drops.most_common(1)
    if reason == "late" and not vars(args).get("merge"):
        cause = "the input is not in time order"
        remedy = "--merge puts it in order"
        if len(vars(args).get("files", ())) > 1 and vars(args).get("symbol_name"):
            remedy += ", and --symbol-from-file tells files of several symbols apart"
    elif reason in (BAD_PRICE, NO_PRICES):
        cause = "their prices are empty, zero or negative"
        remedy = "name another column, as with --price-column, or say --allow-nonpositive"
    elif reason == UNREADABLE:
        cause, remedy = "they cannot be read", "rxtrading inspect FILE shows why"
    elif "hours" in reason or "session" in reason:
        cause = "they are outside --hours"
        remedy = "if their times are on another clock, name it with --timezone"
    elif "jump" in reason:
        cause, remedy = "they are far ahead of the first", "raise --max-jump"
    else:
        return
    print(f"most rows were dropped, since {cause}: {remedy}", file=sys.stderr)


def report_if_no_prices(health: Health, args: argparse.Namespace) -> None:
    """Tell the user if a run has ended without one usable tick."""
    if health.counts["events"] == health.drops[BAD_PRICE]:
        print(f"found no {'new ' * bool(args.checkpoint)}prices in the input", file=sys.stderr)
