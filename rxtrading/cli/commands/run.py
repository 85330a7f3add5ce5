"""`rxtrading run`: the built-in EMA query or the user's own, over files or a Kafka topic."""

import argparse
import inspect
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from reactivex import Observable, compose

from rxtrading.apps.challenge.breakouts import default_start, ema_lines, ema_names
from rxtrading.apps.challenge.literal import literal_crossovers, literal_emas
from rxtrading.cli.drive import drive, metrics_of
from rxtrading.cli.options import bars, common, kafka, readers
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Bar, Signal
from rxtrading.core.schema import Schema
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.engine.fields import column_names
from rxtrading.io.user_code import UserCode, user_code
from rxtrading.operators.crossovers import crossovers
from rxtrading.operators.pace import paced
from rxtrading.operators.with_indicators import with_indicators

_BAR_COLUMNS = ("symbol", "start", "open", "high", "low", "close", "volume")
_NOT_WITH_LITERAL = ("carry", "watermark", "idle", "max_jump", "checkpoint", "spark")
_EMA_QUERY_OPTIONS = (
    *("emit", "indicator", "literal", "fast", "slow", "ema_start", "window", "hours", "flush"),
    *("carry", "allow_nonpositive", "watermark", "idle", "max_jump", "challenge"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    readers.add_files_argument(parser, "*")
    parser.add_argument(
        "--query",
        metavar="FILE.py:NAME",
        help="your own operator, in place of the EMA query; also module:NAME",
    )
    parser.add_argument("--follow", action="store_true", help="keep reading the file as it grows")
    parser.add_argument("--speed", type=float, metavar="N", help="replay at N times real time")
    common.add_symbols_option(parser)
    common.add_timezone_option(parser)
    common.add_live_option(parser)
    _add_ema_query_options(parser)
    readers.add_reader_options(parser)
    common.add_output_options(parser)
    common.add_delivery_options(parser)
    common.add_checkpoint_options(parser)
    common.add_metrics_options(parser)
    kafka.add_kafka_options(parser)
    parser.add_argument_group("Spark").add_argument(
        "--spark", metavar="MASTER", help="run on that Spark master, such as 'local[4]'"
    )


def main(args: argparse.Namespace) -> None:
    _resolve_options(args)
    with ExitStack() as stack:
        code = stack.enter_context(user_code(args.query, "--query")) if args.query else None
        own = code and _own_query(args, code)
        health = stack.enter_context(metrics_of(args))  # now, since a pipe's header may be late
        market = _input(args)
        given = schema_of(market)
        challenge = not own and (given.challenge if args.challenge is None else args.challenge)
        query, columns = (own, None) if own else _ema_query(args, given, challenge)
        if args.spark:
            results = _spark_results(args, query, code)
        else:
            results = query(market if args.speed is None else paced(args.speed)(market))
        lines = () if own else ema_names(args.fast, args.slow)
        inputs, sink = [*args.files, *(code.files if code else ())], kafka.kafka_sink(args, columns)
        read_as = readers.describe_input(given) + ", under the challenge's rules" * challenge
        drive(results, args, columns, inputs, sink, read_as, health, lines=lines)
    readers.report_if_no_prices(health, args)
    readers.report_likely_cause(health, args)


def _input(args: argparse.Namespace) -> Observable[Any]:
    if args.spark and (args.follow or args.speed is not None):
        raise ParameterError(f"--{'follow' if args.follow else 'speed'} does not go with --spark")
    if args.spark and "-" in args.files:
        raise ParameterError("Spark's executors read the files, and cannot read standard input")
    if args.spark and args.from_topic:
        raise ParameterError("--spark reads files: for a topic, see examples/kafka_spark_kafka.py")
    ticks = kafka.kafka_ticks(args)
    if ticks is None and not args.files:
        raise ParameterError("name at least one file of ticks, or - for standard input")
    return readers.market_from(args) if ticks is None else ticks


def _own_query(args: argparse.Namespace, code: UserCode) -> Operator[Any]:
    """Return the user's operator. Refuse the things that are often given in place of one."""
    name, value = args.query.rpartition(":")[2], code.value
    wanted = f'--query needs an operator, such as {name} = compose(bars("1h"), crossovers(...))'
    if isinstance(mistake := getattr(value, "_not_an_operator", None), str):
        raise ParameterError(f"--query {args.query}: {mistake}")
    if not callable(value):
        raise ParameterError(f"{wanted}, but {name} is of type {type(value).__name__}")
    try:
        inspect.signature(value).bind(None)
    except (TypeError, ValueError):
        raise ParameterError(
            f"{wanted}, or a function with one parameter, the input's observable"
        ) from None

    def query(source: Observable[Any]) -> Observable[Any]:
        results = source.pipe(value)
        if not isinstance(results, Observable):
            given = "None" if results is None else f"a {type(results).__name__}"
            raise ParameterError(f"{name} must return an observable, not {given}")
        return results

    return compose(bars.in_time_order(args), query)


def _spark_results(
    args: argparse.Namespace, query: Operator[Any], code: UserCode | None
) -> Observable[Any]:
    """Run `query` over the files on Spark. `code` is the user's, if the query comes from it."""
    from rxtrading.io.market.inference import infer_spec
    from rxtrading.spark.files import files_on_spark

    plan = infer_spec(args.files, args.read_as, readers.reader_options(args))
    folder = Path(args.checkpoint, "spark") if args.checkpoint else None
    return files_on_spark(args.spark, plan, query, code, folder=folder)


def _add_ema_query_options(parser: argparse.ArgumentParser) -> None:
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
    common.add_ema_options(group, None)
    bars.add_indicator_option(parser)
    common.add_literal_option(parser)
    bars.add_bar_options(parser)
    # The defaults are filled in later, so that a flag given with its default value is noticed.
    defaults = {name: parser.get_default(name) for name in _EMA_QUERY_OPTIONS}
    parser.set_defaults(**dict.fromkeys(_EMA_QUERY_OPTIONS), ema_defaults=defaults)


def _resolve_options(args: argparse.Namespace) -> None:
    """Fill in the defaults. With `--query`, refuse the flags that would have no effect."""
    for name, default in args.ema_defaults.items():
        if getattr(args, name) is None:
            setattr(args, name, default)
        elif args.query and not (args.reorder and name in ("flush", "idle", "max_jump")):
            raise ParameterError(
                f"--{name.replace('_', '-')} is for the built-in query, and does not go with "
                "--query: set it in your own"
            )
    if args.query:
        args.flags.withdraw(*_EMA_QUERY_OPTIONS)  # a message about these means the user's own code
    if args.indicator and args.emit != "bars" and not args.live:
        raise ParameterError("--indicator adds a column to bars, so it needs --emit bars")
    if args.literal:
        if flag := next((name for name in _NOT_WITH_LITERAL if getattr(args, name)), None):
            raise ParameterError(f"--literal does not go with --{flag.replace('_', '-')}")
        if args.challenge is False:
            raise ParameterError("--literal does not go with --no-challenge")
        args.challenge = True
    bars.default_zone_from_hours(args)


def _ema_query(
    args: argparse.Namespace, given: Schema, challenge: bool
) -> tuple[Operator[Any], list[str]]:
    """Return the built-in query for input of the `given` schema, and its rows' columns."""
    settings = bars.bar_settings(args, given)
    start = args.ema_start or default_start(challenge)
    lines = ema_lines(args.fast, args.slow, start)
    if not args.literal:
        steps = [bars.to_bars(args, given, challenge), with_indicators(**lines)]
    elif settings and given.events == "ticks":
        literal = literal_emas(fast=args.fast, slow=args.slow, start=start, **settings)
        steps = [bars.in_time_order(args), literal]
    else:
        raise ParameterError(f"--literal takes ticks, and the input is {given.events}")

    kept = [] if settings else [name for name in given.names or () if name not in Bar._fields]
    named = bars.named_indicators(args, [*Bar._fields, *lines, *kept])
    if named:
        steps.append(with_indicators(**named))

    if args.emit == "bars":
        added = column_names(named) if named else []
        return compose(*steps), [*_BAR_COLUMNS, *lines, *added, *kept]
    signals = literal_crossovers if args.literal else crossovers
    steps.append(signals(*lines, from_zero=start == "zero"))
    return compose(*steps), list(Signal._fields)
