"""`rxtrading publish`: replay tick files into a Kafka topic."""

import argparse

from rxtrading.cli.drive import run_to_end
from rxtrading.cli.options.common import add_timezone_option
from rxtrading.cli.options.kafka import add_broker_options, kafka_sink
from rxtrading.cli.options.readers import add_reader_options, ticks_from
from rxtrading.operators.pace import paced


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="tick files; - is standard input")
    parser.add_argument(
        "--speed", metavar="N", type=float, help="times real time (default: as fast as possible)"
    )
    add_timezone_option(parser)
    add_broker_options(parser, required=True)
    add_reader_options(parser)


def main(args: argparse.Namespace) -> None:
    steps = [None if args.speed is None else paced(args.speed), kafka_sink(args, None)]
    run_to_end(ticks_from(args).pipe(*filter(None, steps)))
