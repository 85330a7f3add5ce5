"""A table's rows as dicts of text, for readers that take one record at a time."""

from collections.abc import Callable, Generator
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.io.tables.decoding import check_encoding
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.header import VERBATIM, Header, Names, Wanted
from rxtrading.io.tables.paths import Path


class TextRow(NamedTuple):
    """One row of a table, as text."""

    line: int
    cells: dict[str, str]
    """The trimmed text of each field. An optional column that the file lacks is left out."""
    decimal: str | None
    """The file's decimal mark, for `parse_decimal` and `parse_number`."""
    where: str
    """The file and line, to begin an error with."""
    header: Header


def read_table(
    path: Path, required: Names, optional: Names | None = None, **options: Any
) -> Generator[TextRow, None, None]:
    """Yield the rows of `read_text_blocks`, one by one."""
    with closing(read_text_blocks(path, required, optional, **options)) as blocks:
        yield from chain.from_iterable(blocks)


def read_text_blocks(
    path: Path,
    required: Names,
    optional: Names | None = None,
    *,
    hint: str | Callable[[Header], str] = "",
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> Generator[list[TextRow], None, None]:
    """Yield a table's rows in lists. A quiet pipe gives empty ones. `Wanted` explains `hint`."""
    check_encoding(encoding)
    match = Wanted(required, optional or {}, hint).match
    table = FileTable(path, match, encoding, decimal, sheet=sheet)
    with closing(table.read()) as blocks:
        for rows, *_ in blocks:
            fault = min(rows.faults, default=rows.end + 1)
            columns = [cells_as_text(column, table.name) for column in rows.columns.values()]
            yield [
                TextRow(
                    line,
                    dict(zip(rows.columns, cells, strict=True)),
                    table.decimal,
                    table.where(line),
                    table.header,
                )
                for line, *cells in zip(rows.lines.tolist(), *columns, strict=True)
                if line < fault
            ]
            if rows.faults:
                raise InputError(f"{table.where(fault)}: {rows.faults[fault]}")


def first_rows(table: FileTable, count: int) -> list[list[str]]:
    """Return the first rows of a table that is read `whole`, as text to show."""
    with closing(table.read()) as blocks:
        top = next((block.rows.columns for block in blocks if len(block.rows.lines)), {})
    numbered = {f"{VERBATIM}{place}" for place in range(len(table.header.names))}
    columns = (_shown(top[name][:count]) for name in top if name in numbered)
    return [list(row) for row in zip(*columns, strict=True)]


def _shown(column: pa.Array) -> list[str]:
    try:
        return cells_as_text(column, "")
    except InputError:
        return list(map(str, column.to_pylist()))


def cells_as_text(column: pa.Array, name: str) -> list[str]:
    try:
        return [cell or "" for cell in column.cast(pa.string()).to_pylist()]
    except pa.ArrowException:
        raise InputError(f"{name}: a column of type {column.type} cannot be read") from None
