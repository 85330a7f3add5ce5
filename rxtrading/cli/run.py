"""`rxtrading run`: the EMA query or the user's own, over files or a Kafka topic."""

import argparse
import inspect
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from reactivex import Observable, compose

from rxtrading.apps.challenge.breakouts import ema_names
from rxtrading.cli import options
from rxtrading.cli.bar_options import in_time_order
from rxtrading.cli.drive import drive, metrics_of
from rxtrading.cli.ema_query import (
    add_ema_query_options,
    ema_query,
    settle_options,
    under_challenge,
)
from rxtrading.cli.scale_options import add_scale_options, kafka_sink, kafka_ticks, spark_results
from rxtrading.cli.tick_options import (
    add_tick_options,
    describe_input,
    likely_cause,
    market_from,
    say_if_no_prices,
)
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.io.user_code import UserCode, user_code
from rxtrading.operators.pace import paced


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="ticks, bars or quotes; - is standard input"
    )
    parser.add_argument(
        "--query",
        metavar="FILE.py:NAME",
        help="your own operator, in place of the EMA query; also module:NAME",
    )
    parser.add_argument("--follow", action="store_true", help="keep reading the file as it grows")
    parser.add_argument("--speed", type=float, metavar="N", help="replay at N times real time")
    options.add_symbols_option(parser)
    options.add_timezone_option(parser)
    options.add_live_option(parser)
    add_ema_query_options(parser)
    add_tick_options(parser)
    options.add_output_options(parser)
    options.add_delivery_options(parser)
    options.add_checkpoint_options(parser)
    options.add_metrics_options(parser)
    add_scale_options(parser)


def main(args: argparse.Namespace) -> None:
    settle_options(args)
    with ExitStack() as stack:
        code = stack.enter_context(user_code(args.query, "--query")) if args.query else None
        own = code and _own_query(args, code)
        health = stack.enter_context(metrics_of(args))  # now, since a pipe's header may be late
        market = _input(args)
        given = schema_of(market)
        query, columns = (own, None) if own else ema_query(args, given)
        if args.spark:
            results = spark_results(args, query, code)
        else:
            results = query(market if args.speed is None else paced(args.speed)(market))
        args.lines = () if own else ema_names(args.fast, args.slow)
        inputs, sink = [*args.files, *(code.files if code else ())], kafka_sink(args, columns)
        rules = ", under the challenge's rules" * under_challenge(args, given)
        drive(results, args, columns, inputs, sink, describe_input(given) + rules, health)
    say_if_no_prices(health, args)
    if cause := likely_cause(health, args):
        print(cause, file=sys.stderr)


def _input(args: argparse.Namespace) -> Observable[Any]:
    ticks = kafka_ticks(args)
    if ticks is None and not args.files:
        raise ParameterError("name at least one file of ticks, or - for standard input")
    return market_from(args) if ticks is None else ticks


def _own_query(args: argparse.Namespace, code: UserCode) -> Operator[Any]:
    """Refuses what is often given in an operator's place."""
    name, value = args.query.rpartition(":")[2], code.value
    wanted = f'--query needs an operator, such as {name} = compose(bars("1h"), crossovers(...))'
    if isinstance(mistake := getattr(value, "_not_an_operator", None), str):
        raise ParameterError(f"--query {args.query}: {mistake}")
    if not callable(value):
        raise ParameterError(f"{wanted}, but {name} is of type {type(value).__name__}")
    if not _takes_one_argument(value):
        raise ParameterError(f"{wanted}, or a function with one parameter, the input's observable")

    def query(source: Observable[Any]) -> Observable[Any]:
        results = source.pipe(value)
        if not isinstance(results, Observable):
            given = "None" if results is None else f"a {type(results).__name__}"
            raise ParameterError(f"{name} must return an observable, not {given}")
        return results

    return compose(in_time_order(args), query)


def _takes_one_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except (TypeError, ValueError):
        return False
    return True
