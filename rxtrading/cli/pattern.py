"""`rxtrading pattern`: the matches of a pattern file in files of ticks, quotes or bars."""

import argparse

from rxtrading.cli.bar_options import settle_zone
from rxtrading.cli.drive import drive
from rxtrading.cli.options import (
    add_checkpoint_options,
    add_flush_option,
    add_output_options,
    add_symbols_option,
    add_timezone_option,
)
from rxtrading.cli.tick_options import add_tick_options, market_from
from rxtrading.core.time import parse_zone
from rxtrading.io.pattern_text import read_pattern_text
from rxtrading.operators.pattern_query import pattern_query
from rxtrading.patterns.file import parse_pattern_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", metavar="PATTERN.toml", help="the pattern to find")
    parser.add_argument(
        "files", metavar="FILE", nargs="+", help="ticks, quotes or bars; - is standard input"
    )
    add_flush_option(parser)
    add_timezone_option(parser)
    add_symbols_option(parser)
    add_output_options(parser)
    add_checkpoint_options(parser)
    add_tick_options(parser)


def main(args: argparse.Namespace) -> None:
    parse_zone(args.timezone)  # a wrong zone is no mistake of the file's
    text = read_pattern_text(args.pattern)
    args.hours = parse_pattern_file(text, args.pattern, args.timezone).hours
    settle_zone(args)
    query = pattern_query(text, name=args.pattern, timezone=args.timezone, flush=args.flush)
    drive(market_from(args).pipe(query), args, query.columns, inputs=[args.pattern, *args.files])
