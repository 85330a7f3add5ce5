"""`rxtrading rolling`: each tick, or each bar's close, with its rolling average."""

import argparse

from rxtrading.cli.drive import drive, metrics_of
from rxtrading.cli.options import common, readers
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.stream import schema_of
from rxtrading.engine.expression import close
from rxtrading.operators.rolling import rolling
from rxtrading.operators.with_indicators import with_indicators

_COLUMNS = ("symbol", "time", "price", "average", "difference")


def configure(parser: argparse.ArgumentParser) -> None:
    readers.add_files_argument(parser)
    parser.add_argument(
        "--size", metavar="N", type=int, required=True, help="how many prices a symbol's mean is of"
    )
    common.add_nonpositive_option(parser)
    common.add_symbols_option(parser)
    common.add_timezone_option(parser)
    readers.add_reader_options(parser)
    common.add_output_options(parser)
    common.add_checkpoint_options(parser)
    common.add_metrics_options(parser)


def main(args: argparse.Namespace) -> None:
    query = rolling(args.size, allow_nonpositive=args.allow_nonpositive)
    with metrics_of(args) as health:  # now, since a pipe's header may be late
        market = readers.market_from(args)
        given = schema_of(market)
        if given.events == "quotes":
            raise ParameterError("these are quotes: say which to average, as in --price-column bid")
        rows = query(market)
        if given.events == "bars":
            rows = with_indicators(price=close)(rows)
        drive(
            rows, args, _COLUMNS, args.files, read_as=readers.describe_input(given), served=health
        )
    readers.report_if_no_prices(health, args)
