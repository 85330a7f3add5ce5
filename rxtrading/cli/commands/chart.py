"""`rxtrading chart`: one symbol's candles, EMAs, signals and indicators, as a picture or a page."""

import argparse

from rxtrading.apps.challenge.breakouts import ema_lines
from rxtrading.charts import pages
from rxtrading.charts.chart import IN_A_PICTURE, MOST_IN_A_PICTURE, Chart
from rxtrading.charts.layout import SIDE, ChartLayout, Marks, panels_of
from rxtrading.cli.options import common, readers
from rxtrading.cli.options.bars import add_bar_options, add_indicator_option, named_indicators
from rxtrading.cli.whole_run import WholeRun
from rxtrading.core.errors import check_count
from rxtrading.core.joining import floats_of, joined
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.trading_days import days_of
from rxtrading.engine.conditions import crosses
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.operators.with_indicators import with_indicators


def configure(parser: argparse.ArgumentParser) -> None:
    readers.add_files_argument(parser)
    parser.add_argument("--symbol", metavar="S", required=True, help="the symbol to draw")
    parser.add_argument(
        "--output", metavar="FILE", required=True, help="a .png or .svg picture, or a .html page"
    )
    parser.add_argument(
        "--bars",
        metavar="N",
        type=int,
        help=f"draw the last N bars (default: {IN_A_PICTURE} in a picture, and all in a page)",
    )
    add_indicator_option(parser)
    common.add_timezone_option(parser)
    common.add_ema_options(parser.add_argument_group("query"), ema_start="mean")
    add_bar_options(parser)
    readers.add_reader_options(parser)


def main(args: argparse.Namespace) -> None:
    format = pages.format_of(args.output, "--output", "html", "png", "svg")
    check_not_an_input(args.output, args.files)
    if args.bars is not None:
        check_count("--bars", args.bars, 1, None if format == "html" else MOST_IN_A_PICTURE)

    lines = ema_lines(args.fast, args.slow, args.ema_start)
    run = WholeRun(args, [args.symbol])
    bars = run.bars
    named = named_indicators(args, [*(schema_of(bars).names or ()), *lines])
    lines |= {SIDE: crosses(*lines.values())} | named
    drawn = with_indicators(**lines)(bars)

    rows, given = joined(run.bursts_of(drawn, args.output), Symbols()), schema_of(bars)
    panels = panels_of(rows, schema_of(drawn))
    marks = Marks.of_signals(floats_of(rows, SIDE))
    days = days_of(rows, given, args.timezone, "chart")
    Chart(ChartLayout(rows, panels, days, given, args.bars, marks)).save(args.output)
