"""`rxtrading challenger`: run one benchmark against a Challenger service."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from reactivex import Observable, operators

from rxtrading.apps.challenge.answers import answers
from rxtrading.apps.challenge.breakouts import breakouts, ema_names
from rxtrading.apps.challenge.literal import literal_breakouts
from rxtrading.apps.challenge.records import Answer
from rxtrading.cli.drive import drive
from rxtrading.cli.options import common
from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row, Signal
from rxtrading.core.schema import SIGNALS, SYMBOL, TIME, Field, Schema
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Stream, bursts_of

_CAVEAT = "The service's score differs: it also counts the network, both ways, and any queue."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--address", metavar="HOST:PORT", required=True, help="the service")
    parser.add_argument("--token", help="default: the variable RXTRADING_TOKEN")
    parser.add_argument(
        "--type", choices=["test", "evaluation"], default="test", help="default: test"
    )
    parser.add_argument("--name", default="rxtrading", help="the benchmark's name")
    parser.add_argument(
        "--prefetch",
        metavar="N",
        type=int,
        nargs="?",
        const=1,
        default=0,
        help="fetch N batches ahead (1 with no N): more throughput, and more latency",
    )
    parser.add_argument(
        "--timeout",
        metavar="TIME",
        default="10s",
        help="how long the service may take to come up, and to reply (default: 10s)",
    )
    parser.add_argument(
        "--emit",
        choices=["signals", "emas"],
        default="signals",
        help="write every symbol's signals (the default), or each batch's answer to Query 1",
    )
    common.add_literal_option(parser)
    common.add_symbols_option(parser)
    common.add_timezone_option(parser)
    common.add_live_option(parser)
    common.add_query_options(parser)
    common.add_output_options(parser)
    common.add_metrics_options(parser)


def main(args: argparse.Namespace) -> None:
    from rxtrading.challenger import challenge  # loads gRPC and numba, which --help does not need
    from rxtrading.console.client_timing import ClientTiming

    token = os.environ.get("RXTRADING_TOKEN") if args.token is None else args.token
    if token is None:
        raise ParameterError("give a token, by --token or RXTRADING_TOKEN")
    query = literal_breakouts if args.literal else breakouts
    answered = challenge(
        args.address,
        answers(query(**common.query_options(args), timezone=args.timezone)),
        token=token,
        name=args.name,
        type=args.type,
        prefetch=args.prefetch,
        timeout=args.timeout,
    )
    timing = ClientTiming()
    try:
        _write(answered.pipe(operator(lambda: timing)), args)
    except SystemExit:  # a run that a signal has stopped has its figures too
        _print_timing(timing.summary())
        raise
    _print_timing(timing.summary())


def _print_timing(summary: str | None) -> None:
    if summary:
        print(summary, _CAVEAT, sep="\n", file=sys.stderr)


def _write(answered: Observable[Answer], args: argparse.Namespace) -> None:
    if args.emit == "signals":
        drive(new_signals(answered), args, Signal._fields)
        return
    columns = ["symbol", "time", *ema_names(args.fast, args.slow)]

    def ema_rows(answer: Answer) -> Iterable[Row]:
        for symbol, *emas in answer.emas:
            yield Row(dict(zip(columns, (symbol, answer.time, *emas), strict=True)))

    fields = SYMBOL, TIME, *(Field(name, role="price") for name in columns[2:])
    drive(_rows(answered, ema_rows, Schema("other", fields)), args, columns)


def new_signals(answered: Observable[Answer]) -> Observable[Signal]:
    """Return the signals that each batch caused."""
    return _rows(answered, lambda answer: answer.new_signals, SIGNALS)


def _rows(
    answered: Observable[Answer], rows_of: Callable[[Answer], Iterable[Any]], schema: Schema
) -> Observable[Any]:
    """Flatten answers to rows. A batch's rows stay one burst, so they are written together."""

    def flatten(burst: Burst) -> Burst:
        return [row for answer in burst for row in rows_of(answer)]

    rows: Observable[Burst] = bursts_of(answered).pipe(
        operators.map(flatten), operators.filter(bool)
    )
    # The challenge's times are an exchange's clock times, so they are written with no offset.
    return Stream(rows, replace(schema, read_in=""))
