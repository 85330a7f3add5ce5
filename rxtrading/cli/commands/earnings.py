"""`rxtrading earnings`: twelve months' earnings and P/E for each End Of Day."""

import argparse

from rxtrading.apps.corporate.earnings import EARNINGS_RULES, price_earnings
from rxtrading.apps.corporate.records import Valuation
from rxtrading.apps.sectors.gics import LEVELS, GicsMap, read_gics
from rxtrading.cli.drive import drive
from rxtrading.cli.options.common import add_output_options, add_symbols_option
from rxtrading.cli.options.corporate import add_corporate_options, records_from
from rxtrading.core.advice import reworded
from rxtrading.core.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    add_corporate_options(parser, EARNINGS_RULES)
    parser.add_argument("--map", metavar="FILE", help="a GICS map, to compare within industries")
    parser.add_argument("--map-sheet", metavar="NAME", help="of a workbook that has several maps")
    parser.add_argument(
        "--level", choices=LEVELS, help="what counts as the industry (default: the map's finest)"
    )
    add_symbols_option(parser)
    add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    gics = _map_from(args) if args.map else None
    query = price_earnings(gics, level=args.level, rules=args.rules)
    drive(records_from(args, "earnings").pipe(query), args, Valuation._fields, inputs=[args.map])


def _map_from(args: argparse.Namespace) -> GicsMap:
    try:
        return read_gics(args.map, encoding=args.encoding, sheet=args.map_sheet)
    except InputError as error:  # --sheet is that of the corporate actions
        message = reworded(str(error), lambda name, _: "--map-sheet" if name == "sheet" else None)
        raise InputError(message) from None
