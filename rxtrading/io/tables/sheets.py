"""An Excel workbook's sheets as CSV text, so that they are read as any other table is."""

import csv
import io
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import IO, Any

from rxtrading.core.errors import InputError, require_extra
from rxtrading.io.tables.archives import ZIP_MAGIC

_ROWS_AT_ONCE = 10_000


@contextmanager
def sheets_of(file: IO[bytes], name: str) -> Iterator[dict[str, Iterator[bytes]]]:
    """Open a workbook, and give each sheet's text in pieces, by title. Each row is one line."""
    openpyxl = require_extra("openpyxl", "excel")
    with _reading(name):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    with closing(book):
        yield {sheet.title: _text(sheet, name) for sheet in book.worksheets}


def titles_in(path: str) -> list[str]:
    """Return the titles of a file's sheets. A file that is no workbook has none."""
    with suppress(InputError), open(path, "rb") as file:
        if file.read(len(ZIP_MAGIC)) == ZIP_MAGIC:
            with sheets_of(file, path) as sheets:
                return list(sheets)
    return []


def _text(sheet: Any, name: str) -> Iterator[bytes]:
    sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
    rows, width = sheet.iter_rows(values_only=True), 0
    while True:
        with _reading(name):
            some = [list(map(_cell, row)) for row in islice(rows, _ROWS_AT_ONCE)]
        if not some:
            return
        width = width or max(map(len, some))
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            (row + [""] * width)[:width] for row in some
        )
        yield text.getvalue().encode(errors="replace")


def _cell(value: object) -> str:
    return "" if value is None else " ".join(str(value).splitlines())


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and the like
            yield
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(f"{name} is no Excel workbook, or a damaged one: {error}") from None
