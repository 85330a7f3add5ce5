"""How a file would be read. A fault in it is reported with the rest, and not raised."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.schema import Schema
from rxtrading.io.market.columns.by_name import layouts_that_fit
from rxtrading.io.market.events.converter import Converter
from rxtrading.io.market.events.row_parser import EMPTY_SIDE
from rxtrading.io.market.formats.fields import PRICES, Kind
from rxtrading.io.market.formats.layouts import Layout
from rxtrading.io.market.inference import complete
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.header import VERBATIM, WATCHED
from rxtrading.io.tables.input_file import Pipe
from rxtrading.io.tables.paths import Path
from rxtrading.io.tables.text_rows import first_rows


@dataclass(frozen=True)
class Preview:
    """The header, first rows and first events of a file, or of the first of several."""

    files: list[str]
    header: list[str]
    rows: list[list[str]]
    """The first rows, as text."""
    columns: dict[str, str]
    """By field, the name of the column that would be read."""
    unused: list[str]
    kind: Kind | None = None
    """`None` if the header lacks columns that every kind needs."""
    has_header: bool = True
    layout: Layout = field(default_factory=Layout)
    candidates: Sequence[Layout] = ()
    """For a file with no header, the layouts that it may have."""
    schema: Schema = field(default_factory=Schema)
    symbol: str | None = None
    """The symbol of every row, if no column gives it."""
    label: str = "start"
    events: Columns | None = None
    """The events of the first rows, in the order of the file."""
    problem: str | None = None
    """Why the rows cannot be read with these options."""


def preview(
    path: Path | Sequence[Path], rows: int = 5, *, kind: Kind | None = None, **options: Any
) -> Preview:
    """Return how a file would be read. Raise only if it holds no table at all."""
    spec = ReadSpec.from_arguments([path], kind, {**options, "follow": False})
    first, matcher = spec.paths[0], spec.matcher()
    table = spec.table(first, matcher, whole=True)
    assert isinstance(table, FileTable)
    if isinstance(first, Pipe):
        first.is_recording = True
    texts = first_rows(table, rows)
    numbered = {f"{VERBATIM}{place}" for place in range(len(table.header.names))}
    places = table.header.places.items()
    read = {it: at for it, at in places if it not in numbered and not it.startswith(WATCHED)}
    header = table.header._replace(places=read)
    columns = {name.lstrip(VERBATIM).strip(): header.name(name) for name in header.places}
    seen = Preview(spec.paths, list(header.names), texts, columns, header.unused())
    if not header.missing():
        found = matcher.match(header.names)
        seen = replace(seen, kind=found.kind, layout=found.layout)
    elif header.is_a_row():
        seen = replace(seen, has_header=False, candidates=layouts_that_fit(header.names))
    try:
        return _with_events(seen, complete(spec), rows)
    except InputError as error:
        return replace(seen, problem=str(error))


def _with_events(seen: Preview, spec: ReadSpec, count: int) -> Preview:
    converter = Converter(spec, Health())
    table = spec.table(spec.paths[0], converter.matcher)
    with closing(table.read()) as blocks:
        rows = next((it for it, *_ in blocks if len(it.lines) or it.faults), None)
    converter.begin(spec.paths[0], table)
    parser = converter.parser
    seen = replace(seen, schema=spec.schema, symbol=parser.naming.symbol, label=parser.label)
    try:
        for events, *_ in converter.convert(rows) if rows else ():
            seen = replace(seen, events=_first(events, count) if len(events) else None)
    except InputError as error:
        return replace(seen, problem=str(error))
    return seen


def _first(events: Columns, count: int) -> Columns:
    first = events.take(slice(count))
    for side in first.arrays.keys() & PRICES["quotes"]:
        first.arrays[side] = np.where(first.arrays[side] == EMPTY_SIDE, np.nan, first.arrays[side])
    return first
