"""The options of the commands that read corporate actions."""

import argparse
from collections.abc import Mapping
from typing import Literal

from reactivex import Observable

from rxtrading.apps.corporate.reader import COLUMNS, read_corporate_actions
from rxtrading.apps.corporate.records import CorporateRecord
from rxtrading.cli.options.common import add_text_options, number_list


def add_corporate_options(parser: argparse.ArgumentParser, rules: Mapping[int, str]) -> None:
    parser.add_argument("file", metavar="FILE", help="corporate actions; - is standard input")
    listed = "; ".join(f"{number}: {text}" for number, text in rules.items())
    parser.add_argument(
        "--rules",
        metavar="N,N",
        type=number_list,
        help=f"the rules to apply (default: all). {listed}",
    )
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--column",
        metavar="FIELD=NAME",
        type=_field_and_column,
        action="append",
        default=[],
        help=f"a column with another name, or none; repeatable. Fields: {', '.join(COLUMNS)}",
    )
    group.add_argument("--symbol-name", metavar="NAME", help="for a file with no symbol column")
    group.add_argument("--sheet", metavar="NAME", help="of a workbook that has several tables")
    add_text_options(group)


def records_from(
    args: argparse.Namespace, needs: Literal["dividends", "earnings"]
) -> Observable[CorporateRecord]:
    """Return the records in the command's file."""
    return read_corporate_actions(
        args.file,
        columns=dict(args.column),
        needs=needs,
        date_order=args.date_order,
        decimal=args.decimal,
        encoding=args.encoding,
        sheet=args.sheet,
        symbol_name=args.symbol_name,
    )


def _field_and_column(text: str) -> tuple[str, str]:
    field, equals, name = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write it as in symbol=Ticker, not {text!r}")
    return field.strip().replace("-", "_"), name.strip()
