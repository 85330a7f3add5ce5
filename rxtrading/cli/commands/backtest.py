"""`rxtrading backtest`: what a position would have earned."""

import argparse
import inspect
import os
from typing import Any

import reactivex
from reactivex import Observable

from rxtrading.apps.challenge.breakouts import ema_lines
from rxtrading.backtesting.backtest import BacktestSchema, backtest
from rxtrading.backtesting.ledger import Ledger
from rxtrading.backtesting.report import report_page
from rxtrading.backtesting.stats_options import StatsOptions
from rxtrading.charts import pages
from rxtrading.cli.options import common, readers
from rxtrading.cli.options.bars import add_bar_options, add_indicator_option, named_indicators
from rxtrading.cli.whole_run import WholeRun
from rxtrading.core.columns import python_values
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import Stream, schema_of
from rxtrading.engine.expression import Indicator
from rxtrading.io.sinks.frames import run_to_end
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.io.sinks.rows import write_rows
from rxtrading.io.user_code import user_code
from rxtrading.operators.with_indicators import with_indicators


def configure(parser: argparse.ArgumentParser) -> None:
    readers.add_files_argument(parser)
    parser.add_argument(
        "--emit", choices=["stats", "trades", "equity"], default="stats", help="the rows"
    )
    parser.add_argument("--report", metavar="PAGE.html", help="also write a page with charts")
    common.add_symbols_option(parser)
    common.add_timezone_option(parser)
    group = parser.add_argument_group("strategy")
    group.add_argument(
        "--strategy",
        metavar="FILE.py:NAME",
        help="a position (default: long while the fast EMA is above the slow)",
    )
    common.add_ema_options(group, ema_start="mean")
    add_indicator_option(parser)
    group = parser.add_argument_group("trading")
    for flag, default, text in (
        ("--size", 10_000, "the money that a position of 1 buys (default: 10000)"),
        ("--cost-bps", 0, "the cost of a fill, in hundredths of a percent (default: 0)"),
        ("--capital", None, "the equity at the start (default: the size for each symbol)"),
        ("--days-per-year", None, "for the yearly stats (default: as the bars show, such as 252)"),
    ):
        group.add_argument(flag, metavar="N", type=float, default=default, help=text)
    group.add_argument(
        "--fill", choices=["next_open", "close"], default="next_open", help="default: next_open"
    )
    add_bar_options(parser)
    readers.add_reader_options(parser)
    common.add_output_options(parser)
    parser.add_argument("--append", action="store_true", help="add to --output, and keep its rows")


def main(args: argparse.Namespace) -> None:
    if args.strategy is None:
        fast, slow = ema_lines(args.fast, args.slow, args.ema_start).values()
        _run(args, fast > slow, [])
    else:
        with user_code(args.strategy, "--strategy") as code:
            _run(args, code.value, code.files)


def _run(args: argparse.Namespace, strategy: Any, code_files: list[str]) -> None:
    run = WholeRun(args, args.symbols)
    bars = run.bars
    _check_outputs(args, [*args.files, *code_files])
    if named := named_indicators(args, schema_of(bars).names or ()):
        bars = with_indicators(**named)(bars)
    bars, position = _apply_strategy(strategy, bars)
    results = backtest(position, size=args.size, cost_bps=args.cost_bps, fill=args.fill)(bars)
    schema = schema_of(results)
    basis = StatsOptions.checked(args.capital, args.days_per_year, args.timezone)

    ledger = Ledger(run.bursts_of(results, args.output, args.report), schema, basis)
    if not ledger.stats["exposure"]:
        slow = f": the slow EMA needs {args.slow} bars of a symbol" * (args.strategy is None)
        log.warning("nothing was ever held%s", slow)
    if args.report:
        pages.save(args.report, report_page(ledger).encode())
    _write(ledger, args)


def _check_outputs(args: argparse.Namespace, inputs: list[str]) -> None:
    """Refuse a wrong output now, since the run may be long."""
    write_rows(args.output, format=args.format, append=args.append)
    check_not_an_input(args.output, inputs)
    if args.report:
        pages.format_of(args.report, "--report", "html")
        check_not_an_input(args.report, inputs)
        if args.output and os.path.realpath(args.output) == os.path.realpath(args.report):
            raise ParameterError("--output and --report must be two files")


def _apply_strategy(strategy: Any, bars: Observable[Any]) -> tuple[Observable[Any], Any]:
    """Return the bars with the strategy applied, and the position to trade.

    A strategy is a position, a function that gives one, or an operator that adds one to bars.
    """
    if isinstance(strategy, Indicator) or not callable(strategy):
        return bars, strategy
    parameters = inspect.signature(strategy).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    if not required:
        return bars, strategy()
    rows = strategy(bars) if len(required) == 1 else None
    if not isinstance(rows, Observable) or isinstance(schema_of(rows), BacktestSchema):
        raise ParameterError(
            "--strategy must name a position, such as ema(10) > ema(30), a function that gives "
            "one with no arguments, or an operator that adds the field position to bars"
        )
    return rows, "position"


def _write(ledger: Ledger, args: argparse.Namespace) -> None:
    if args.emit == "stats":
        table = {name: [value] for name, value in ledger.stats.items()}
    else:
        arrays = ledger.trades() if args.emit == "trades" else ledger.equity()
        table = {name: python_values(array) for name, array in arrays.items()}
    rows = [Row(dict(zip(table, row, strict=True))) for row in zip(*table.values(), strict=True)]
    write = write_rows(
        args.output,
        format=args.format,
        columns=[*table],
        timezone=ledger.timezone,
        append=args.append,
    )
    zoneless = Schema(read_in="")  # unless the ledger has a zone
    run_to_end(write(Stream(reactivex.of(rows) if rows else reactivex.empty(), zoneless)))
