"""`rxtrading inspect`: how a file will be read."""

import argparse
import shlex
from collections.abc import Iterator
from typing import Any

from rxtrading.cli.options.common import add_timezone_option
from rxtrading.cli.options.readers import add_reader_options, reader_options
from rxtrading.core.errors import InputError
from rxtrading.core.text import printable
from rxtrading.core.time import TIME_FIELDS, format_time
from rxtrading.core.timetable import format_width
from rxtrading.io.market.preview import Preview, preview
from rxtrading.io.sinks.formats import zone_written
from rxtrading.io.tables.paths import name_of

_CELL_WIDTH, _MOST_COLUMNS = 40, 40


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="of several, the first is shown")
    add_timezone_option(parser)
    add_reader_options(parser)


def main(args: argparse.Namespace) -> None:
    seen = preview(args.files, kind=args.read_as, **reader_options(args))
    for title, text in _facts(seen):
        print(f"{title:10}{printable(text)}")
    if rows := _first_rows(seen):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        print("", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), sep="\n")
    if seen.problem:
        if seen.candidates:
            print("\nTry:")
        for layout in seen.candidates:
            call = shlex.join(["rxtrading", "inspect", seen.files[0], "--layout", layout.name])
            print(f"  {printable(call)}  # {layout.about}")
        raise InputError(seen.problem)


def _facts(seen: Preview) -> Iterator[tuple[str, str]]:
    more = len(seen.files) - 1
    yield "file", name_of(seen.files[0]) + f", and {more:,} more" * bool(more)
    yield "kind", seen.kind or "not known"
    layout, schema = seen.layout, seen.schema
    yield "layout", layout.name + f" ({layout.about})" * bool(layout.about) or "none"
    if seen.symbol:
        yield "symbol", f"{seen.symbol}, for every row"
    if seen.columns:
        yield "columns", ", ".join(f"{field}={name!r}" for field, name in seen.columns.items())
    if seen.has_header:
        yield "unused", ", ".join(map(repr, seen.unused)) or "none"
    if schema.events:
        zone = zone_written(None, schema, ())
        yield "zone", zone or "none given, so the times are taken as they stand: see --timezone"
    if schema.events == "bars" and "end" in seen.columns:
        yield "bar width", "each bar's own, from its start and end"
    elif schema.width:
        yield "bar width", f"{format_width(schema.width)}, stamped at the {seen.label}"


def _first_rows(seen: Preview) -> list[list[str]]:
    """Return the first rows as events, or as they stand in the file if they cannot be read."""
    rows, zone = [seen.header, *seen.rows], zone_written(None, seen.schema, ())

    def text_of(name: str, value: Any) -> str:
        shown = format_time(value, zone) if name in TIME_FIELDS else value
        return "" if shown is None else str(shown)

    if seen.events:
        names = ["symbol", *seen.events.arrays]
        if "end" in names and "known" not in seen.columns:
            names.remove("time")
        columns = [[text_of(name, it) for it in seen.events.values(name)] for name in names]
        rows = [names, *map(list, zip(*columns, strict=True))]
    return [[printable(cell)[:_CELL_WIDTH] for cell in row[:_MOST_COLUMNS]] for row in rows]
