"""`rxtrading pattern`: the matches of a pattern file in files of ticks, quotes or bars."""

import argparse

from rxtrading.cli.drive import drive
from rxtrading.cli.options import common, readers
from rxtrading.core.time import parse_zone
from rxtrading.io.pattern_text import read_pattern_text
from rxtrading.operators.pattern_query import pattern_query


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", metavar="PATTERN.toml", help="the pattern to find")
    readers.add_files_argument(parser)
    common.add_flush_option(parser)
    common.add_timezone_option(parser)
    common.add_symbols_option(parser)
    common.add_output_options(parser)
    common.add_checkpoint_options(parser)
    readers.add_reader_options(parser)


def main(args: argparse.Namespace) -> None:
    parse_zone(args.timezone)  # or the pattern file would be blamed for a wrong zone
    text = read_pattern_text(args.pattern)
    query = pattern_query(text, name=args.pattern, timezone=args.timezone, flush=args.flush)
    args.timezone = query.timezone
    matches = query(readers.market_from(args))
    drive(matches, args, query.columns, inputs=[args.pattern, *args.files])
