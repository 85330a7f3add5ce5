"""`rxtrading backtest`: what a position would have earned."""

import argparse
import os
import re
from typing import Any

import reactivex
from reactivex import Observable

from rxtrading.apps.challenge.breakouts import ema_lines
from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.reports.report import report_page
from rxtrading.backtesting.results.ledger import Ledger
from rxtrading.backtesting.results.row_fills import Recording
from rxtrading.backtesting.results.stats_options import StatsOptions
from rxtrading.charts import pages
from rxtrading.cli.options import common, readers
from rxtrading.cli.options.bars import (
    add_bar_options,
    add_indicator_option,
    in_time_order,
    named_indicators,
    shapes_bars,
)
from rxtrading.cli.options.trading import (
    add_trading_options,
    flag_of,
    formula_of,
)
from rxtrading.cli.trading_query import TradingQuery
from rxtrading.cli.whole_run import WholeRun
from rxtrading.core.columns import python_values
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import Stream, schema_of
from rxtrading.io.sinks.frames import run_to_end, to_frame
from rxtrading.io.sinks.output_file import check_not_an_input
from rxtrading.io.sinks.rows import write_rows
from rxtrading.io.user_code import user_code
from rxtrading.operators.with_indicators import with_indicators

_EMA_OPTIONS = ("fast", "slow", "ema_start")
_STATS_PHRASES = {
    "^capital must": "--capital must",
    "^days_per_year must": "--days-per-year must",
    "give a pandas Series of prices by date": "a file of prices",
}


def configure(parser: argparse.ArgumentParser) -> None:
    readers.add_files_argument(parser)
    parser.add_argument(
        "--emit", choices=["stats", "trades", "equity"], default="stats", help="the rows"
    )
    parser.add_argument("--report", metavar="PAGE.html", help="also write a page with charts")
    common.add_symbols_option(parser)
    common.add_timezone_option(parser)
    group = parser.add_argument_group(
        "strategy (default: long while the fast EMA is above the slow)"
    )
    either = group.add_mutually_exclusive_group()
    either.add_argument("--position", metavar="X", help="an expression, such as 'close > sma(50)'")
    either.add_argument(
        "--strategy", metavar="FILE.py:NAME", help="a position, or a whole backtest or portfolio"
    )
    common.add_ema_options(group, ema_start="mean")
    # The defaults are filled in later, so that a flag given with its default value is noticed.
    defaults = {name: parser.get_default(name) for name in _EMA_OPTIONS}
    parser.set_defaults(**dict.fromkeys(_EMA_OPTIONS), ema_defaults=defaults)
    add_indicator_option(parser)
    add_trading_options(parser)
    group = parser.add_argument_group("statistics")
    for flag, text in (
        ("--capital", "the equity at the start (default: the size for each symbol, or --cash)"),
        ("--days-per-year", "for the yearly stats (default: as the bars show, such as 252)"),
    ):
        group.add_argument(flag, metavar="N", type=float, help=text)
    group.add_argument(
        "--benchmark",
        metavar="SYMBOL|FILE",
        help="a symbol of the run, or a file that is not traded",
    )
    add_bar_options(parser)
    readers.add_reader_options(parser)
    common.add_output_options(parser)
    parser.add_argument("--append", action="store_true", help="add to --output, and keep its rows")


def main(args: argparse.Namespace) -> None:
    emas = {name: it for name in _EMA_OPTIONS if (it := getattr(args, name)) is not None}
    if args.strategy is None and args.position is None:
        vars(args).update(args.ema_defaults | emas)
        fast, slow = ema_lines(args.fast, args.slow, args.ema_start).values()
        _run(args, fast > slow, [])
    elif emas:
        own = "--position" if args.strategy is None else "--strategy"
        flag = flag_of(next(iter(emas)))
        raise ParameterError(f"{flag} is for the default strategy, and does not go with {own}")
    elif args.strategy is None:
        _run(args, formula_of(args, "position"), [])
    else:
        with user_code(args.strategy, "--strategy") as code:
            _run(args, code.value, code.files)


def _run(args: argparse.Namespace, strategy: Any, code_files: list[str]) -> None:
    benchmark_files = [args.benchmark] if os.path.isfile(args.benchmark or "") else []
    _check_outputs(args, [*args.files, *code_files, *benchmark_files])
    query = TradingQuery.of(strategy, args)
    if query.needs_time_order:
        args.merge, args.reorder = True, None  # a merge leaves nothing out of order
    run = WholeRun(args, args.symbols)
    results = query.operator(_input_of(query, run, args))

    args.flags.rephrase(_STATS_PHRASES)
    benchmark = _prices_in(args.benchmark, args) if benchmark_files else args.benchmark
    basis = StatsOptions.checked(args.capital, args.days_per_year, args.timezone, benchmark)
    if isinstance(schema := schema_of(results), BacktestSchema):
        basis.capital_for(schema.strategy, 1)  # refuse now, since the run may be long

    recording = Recording()
    bursts = run.bursts_of(recording.of(results), args.output, args.report)
    ledger = Ledger(bursts, schema, basis, recording)
    if not ledger.stats["exposure"]:
        slow = f": the slow EMA needs {args.slow} bars of a symbol" * bool(args.slow)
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
    elif args.emit != "stats":
        if args.days_per_year is not None:
            log.warning("--days-per-year shows only in the stats and the report")
        if args.benchmark is not None and args.emit == "trades":
            log.warning("--benchmark shows only in the stats, the equity and the report")


def _input_of(query: TradingQuery, run: WholeRun, args: argparse.Namespace) -> Observable[Any]:
    """Return what the query takes: the bars, or the files' events if it makes its own bars."""
    if query.makes_bars and args.indicator:
        raise ParameterError(
            f"--indicator does not go with {args.strategy}, which makes its own bars: add it there"
        )
    if query.makes_bars and not shapes_bars(args):
        args.flags.withdraw("watermark", "hours")
        return in_time_order(args)(run.events)
    if query.needs_time_order and schema_of(run.events).events != "bars":
        args.watermark = args.watermark or "0s"  # merged ticks are never late
    named = named_indicators(args, schema_of(run.bars).names or ())
    return with_indicators(**named)(run.bars) if named else run.bars


def _prices_in(path: str, args: argparse.Namespace) -> Any:
    """Return the closes of a file, which is read as the others are, as a series by time."""
    own = argparse.Namespace(**vars(args) | {"files": [path], "keep": None})
    try:
        bars = to_frame(WholeRun(own, None).bars)
    except InputError as error:  # a flag that names a column would hold for the other files too
        advice = "name the benchmark's column of prices close, in the file"
        raise InputError(re.sub("name the (price|close) column .*", advice, str(error))) from None
    return bars.set_index("start").close.rename(next(iter(bars.symbol), None))


def _write(ledger: Ledger, args: argparse.Namespace) -> None:
    if args.emit == "stats":
        table = {name: [value] for name, value in ledger.stats.items()}
    else:
        arrays = ledger.trades() if args.emit == "trades" else ledger.equity()
        if args.emit == "equity" and ledger.benchmark:
            arrays = arrays | {"benchmark": ledger.benchmark_equity()}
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
