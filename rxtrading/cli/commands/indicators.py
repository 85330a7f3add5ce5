"""`rxtrading indicators`: what `run --indicator` can add."""

import argparse
import inspect
import shutil
import sys
import textwrap

import reactivex

from rxtrading.cli.options.common import add_output_options
from rxtrading.indicators.catalog import GROUPS, CatalogEntry, built_ins, entries
from rxtrading.io.sinks.rows import write_rows

_NAME_WIDTH = 22


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help="list only those that have it in their name, group or description",
    )
    add_output_options(parser)


def main(args: argparse.Namespace) -> None:
    rows = entries(*args.words)
    if not args.format and not args.output and sys.stdout.isatty():
        print(_for_reading(rows, " ".join(args.words).lower()))
        return
    if args.format == "table":
        # A table takes its widths from its first row.
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows[0] = CatalogEntry(*map(str.ljust, rows[0], widths))
    reactivex.from_iterable(rows).pipe(write_rows(args.output, format=args.format)).subscribe()


def _for_reading(rows: list[CatalogEntry], wanted: str) -> str:
    """Return the names by group, followed by the full description of the one asked for."""
    width = max(shutil.get_terminal_size().columns, 2 * _NAME_WIDTH)
    chosen = [row for row in rows if row.name == wanted or len(rows) == 1]
    parts = []
    for group in GROUPS:
        lines = [
            _hanging(f"  {row.name}".ljust(_NAME_WIDTH) + row.description, _NAME_WIDTH, width)
            for row in rows
            if row.group == group and row not in chosen
        ]
        if lines:
            parts.append("\n".join([group.capitalize(), *lines]))
    for row in chosen:
        parts.append(_hanging(f"{row.name}({row.parameters.replace(' ', ', ')})", 4, width))
        paragraphs = (inspect.getdoc(built_ins()[row.name]) or "").split("\n\n")
        parts += [_hanging(f"  {each}", 2, width) for each in paragraphs]
    if not chosen:
        parts.append("`rxtrading indicators NAME` shows one's parameters, inputs and outputs.")
    return "\n\n".join(parts)


def _hanging(text: str, indent: int, width: int) -> str:
    return textwrap.fill(text, width, subsequent_indent=" " * indent)
