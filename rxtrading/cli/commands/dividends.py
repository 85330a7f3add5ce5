"""`rxtrading dividends`: the findings of the dividend rules, or the cleaned records."""

import argparse

from rxtrading.apps.corporate.dividends import DIVIDEND_RULES, cleaned_table, dividend_findings
from rxtrading.apps.corporate.reader import COLUMNS
from rxtrading.apps.corporate.records import Finding
from rxtrading.cli.drive import drive
from rxtrading.cli.options.common import add_output_options
from rxtrading.cli.options.corporate import add_corporate_options, records_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_corporate_options(parser, DIVIDEND_RULES)
    parser.add_argument(
        "--emit",
        choices=["findings", "cleaned"],
        default="findings",
        help="cleaned: the records without those that rules 1 and 3 remove (default: findings)",
    )
    add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    records = records_from(args, "dividends")
    if args.emit == "findings":
        drive(records.pipe(dividend_findings(rules=args.rules)), args, Finding._fields)
    else:
        drive(records.pipe(cleaned_table(rules=args.rules)), args, [*COLUMNS.values()])
