"""The reader of a table in a file or pipe: CSV, JSON lines, Parquet or Excel."""

import codecs
import os
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.io.tables.archives import members_of
from rxtrading.io.tables.arrays import plain
from rxtrading.io.tables.blocks import TextBlock, line_too_long, parse_in_parallel, split_blocks
from rxtrading.io.tables.cells import find_decimal_mark, quoted
from rxtrading.io.tables.decoding import BINARY_FORMATS, decode, format_of
from rxtrading.io.tables.delimited import CsvParser
from rxtrading.io.tables.header import (
    HEAD_LINES,
    VERBATIM,
    WIDE,
    Header,
    Matcher,
    Sampler,
    find_rows,
    find_table,
)
from rxtrading.io.tables.input_file import FileFingerprint, InputFile
from rxtrading.io.tables.json_lines import JsonLinesParser, first_objects, is_other_json, names_of
from rxtrading.io.tables.paths import Path, date_in_name, name_of
from rxtrading.io.tables.rows import Rows, no_rows
from rxtrading.io.tables.sheets import sheets_of

BATCH_ROWS = 1 << 15
_SAMPLE_ROWS = 200
REVIEWED_ROWS = 4000


class RowBlock(NamedTuple):
    """Some rows, and how far the file had been read when they were given."""

    rows: Rows
    fingerprint: FileFingerprint
    bytes_done: int


class FileTable:
    """A file's table, of which the columns that `match` finds are read.

    Args:
        columns: The names of its columns, if it has no header.
        whole: Also give every column, as `+0`, `+1` and so on, and require none.
        input_bytes: The size of all the files that are read with this one, which picks the parser.
    """

    header: Header
    """The table's header. It is set before any row is given."""

    def __init__(
        self,
        path: Path,
        match: Matcher,
        encoding: str | None = None,
        decimal: str | None = None,
        *,
        columns: Sequence[str] | None = None,
        sheet: str | None = None,
        follow: bool = False,
        whole: bool = False,
        input_bytes: int = 0,
    ) -> None:
        self.name = name_of(path)
        self.decimal = decimal
        self.first_rows = no_rows(0)
        """The rows of the first block, kept even when reading resumes below them."""
        self._path, self._match, self._encoding = path, match, encoding
        self._columns, self._sheet, self._follow, self._whole = columns, sheet, follow, whole
        self._input_bytes, self._unit, self._row_count = input_bytes, "line", 0

    def where(self, line: int) -> str:
        return f"{self.name}, {self._unit} {line}"

    def read(self, after: int = 0) -> Generator[RowBlock, None, None]:
        """Yield the rows below line `after`. A quiet pipe gives blocks with no rows."""
        with InputFile(self._path, follow=self._follow) as file:
            for _ in file.wait_for_head():
                yield RowBlock(no_rows(after), file.fingerprint(), 0)
            if (kind := format_of(file)) in BINARY_FORMATS:
                if file.size is None:
                    what = "Parquet" if kind == "parquet" else "a zip archive or workbook"
                    raise InputError(
                        f"{self.name}: {what} cannot be read from a pipe; name the file"
                    )
                file.scan(file.size)
                parts = (self._parquet if kind == "parquet" else self._workbook)(file, after)
            else:
                parts = self._text(decode(file, self._encoding), after, file.is_live)
            with closing(parts):
                for rows in parts:
                    rows = self._below(rows, after)
                    seen = file.fingerprint()
                    done = seen.size * rows.end // self._row_count if self._row_count else None
                    yield RowBlock(rows, seen, done or seen.length)

    def _below(self, rows: Rows, after: int) -> Rows:
        """Complete the rows from the header, and drop those up to line `after`."""
        if len(rows.lines):
            rows = self.header.unstack(rows).with_constants(self.header.constants)
            if not len(self.first_rows.lines):
                self.first_rows = rows._replace(columns=dict(rows.columns), faults={})
            if after:
                rows = rows.where(rows.lines > after)
        faults = {line: fault for line, fault in rows.faults.items() if line > after}
        return rows._replace(faults=faults, end=max(rows.end, after))

    def _accept(self, header: Header, sample: Sampler) -> None:
        """Review and check a header, and make it the table's."""
        try:
            header = header.reviewed(self.name, os.fspath(self._path), sample)
        except InputError:
            if not self._whole:
                raise
        if self._whole:
            self.header = header.with_places(range(len(header.names)))._replace(symbols=())
        else:
            self.header = header.check(self.name)

    def _parser(self, header: Header, objects: list[dict[str, Any]]) -> CsvParser | JsonLinesParser:
        return JsonLinesParser(header, objects) if objects else CsvParser(header, self._input_bytes)

    def _sample(
        self, text: bytes, objects: list[dict[str, Any]], header: Header
    ) -> tuple[Rows, str | None]:
        """Return the first rows below the header, without any bad ones, and their decimal mark."""
        parser = self._parser(header, objects)
        *lines, _ = text.split(b"\n", REVIEWED_ROWS)
        pieces = [b"".join(line + b"\n" for line in lines)]
        block = next(split_blocks(pieces, parser.end_of_rows, self.name, header.line))
        rows = parser.parse(block, None) if block.text else no_rows(0)
        rows = rows.where(rows.valid())._replace(faults={})
        return rows, self.decimal or _decimal_mark(rows, header.delimiter)

    def _find_header(self, head: bytes) -> Header | None:
        if objects := first_objects(head):
            header = self._match(names_of(objects))
            unseen = [name for name in header.wanted.rare_columns if not header.has(name)]
            return self._match([*header.names, *unseen]) if unseen else header
        if self._columns:
            return find_rows(head, self._match(self._columns))
        return find_table(head, self._match)

    def _read_head(self, pieces: Iterator[bytes]) -> Generator[Rows, None, tuple[bytes, Header]]:
        """Read until the header is known. Return the text that was read, and the header."""
        head, has_ended = b"", False
        for piece in pieces:
            head += piece
            lines = head[: head.rfind(b"\n") + 1]
            if len(head) - len(lines) > MAX_LINE_BYTES:
                raise line_too_long(self.name, lines.count(b"\n") + 1)
            found = self._find_header(lines) if b"\n" in piece else None
            count = lines.count(b"\n")
            if count >= HEAD_LINES or (found and _is_enough(found, count, self.name)):
                break
            yield no_rows(0)
        else:
            found, has_ended = self._find_header(head), True
        if found is None:
            lack = "no row has a number" if self._columns else "it has no header"
            raise InputError(f"{self.name} is empty: {lack}")
        if found.missing() and is_other_json(head):
            raise InputError(
                f"{self.name} is JSON, but not one object on each line: save it as JSON lines"
            )
        is_unfinished = has_ended and not head.endswith(b"\n")
        return head + b"\n" * is_unfinished, found

    def _text(self, pieces: Iterator[bytes], after: int, live: bool) -> Generator[Rows, None, None]:
        """Parse the text. Unless it is `live`, threads take over after the first rows."""
        head, found = yield from self._read_head(pieces)
        if objects := first_objects(head):
            self.decimal = self.decimal or "."
        below = b"".join(head.removeprefix(codecs.BOM_UTF8).split(b"\n", found.line)[found.line :])
        self._accept(found, partial(self._sample, below, objects))

        parser = self._parser(self.header, objects)
        sampled = False

        def parse(block: TextBlock) -> Rows:
            if not block.text or (sampled and block.last <= after):
                return no_rows(block.last)
            has_point = not (sampled or _may_have_decimal_comma(block.text, found.delimiter))
            return parser.parse(block, self.decimal or ("." if has_point else None))

        blocks = split_blocks(chain([below], pieces), parser.end_of_rows, self.name, found.line)
        for rows in map(parse, blocks):
            if len(rows.lines) and not sampled:
                self.decimal, sampled = self.decimal or _decimal_mark(rows, found.delimiter), True
            yield rows
            if sampled and not live:
                break
        yield from parse_in_parallel(parse, blocks)

    def _workbook(self, file: InputFile, after: int) -> Generator[Rows, None, None]:
        if members_of(os.fspath(self._path)) is not None:
            raise InputError(f"{self.name} is a zip archive: unpack it")
        self._unit = "row"
        with file.reopen() as raw, sheets_of(raw, self.name) as sheets:
            titles = ", ".join(map(quoted, sheets))
            if self._sheet is not None and self._sheet not in sheets:
                raise InputError(f"{self.name} has no sheet {self._sheet!r}, only {titles}")
            heads = {t: next(sheets[t], b"") for t in sheets if self._sheet in (None, t)}
            fitting = [
                t for t in heads if (found := self._find_header(heads[t])) and not found.missing()
            ]
            if len(fitting) > 1:
                raise InputError(f"{self.name} has the sheets {titles}: say which with sheet=")
            for title in fitting or list(heads)[:1]:
                yield from self._text(chain([heads[title]], sheets[title]), after, live=True)

    def _parquet(self, file: InputFile, after: int) -> Generator[Rows, None, None]:
        from pyarrow import parquet

        self._unit, self.decimal = "row", self.decimal or "."
        try:
            # As nanoseconds, Spark's INT96 times would wrap round: 9999 would be read as 1816.
            with (
                file.reopen() as raw,
                parquet.ParquetFile(
                    raw, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
                ) as source,
            ):
                self._accept(self._match(source.schema_arrow.names), partial(_first_batch, source))
                self._row_count = source.metadata.num_rows
                yield no_rows(0)
                yield from _batches(source, self.header, BATCH_ROWS, after)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.name} is cut off or damaged: {error}") from None


def _is_enough(header: Header, lines: int, path: str) -> bool:
    """Return whether so many lines settle the header. Its review may need a row as well."""
    if len(header.names) > WIDE:
        return lines > header.line + 1  # it may have two more levels
    needs_row = bool(header.wanted.review and (header.unused() or date_in_name(path)))
    return not header.missing() and (lines > header.line or not needs_row)


def _batches(source: Any, header: Header, size: int, after: int = 0) -> Iterator[Rows]:
    """Yield a Parquet file's first batch, and those that have rows below row `after`."""
    names, end = {field: header.name(field) for field in header.places}, 0
    for batch in source.iter_batches(size, columns=sorted({*names.values()})):
        start, end = end, end + len(batch)
        if end > after or not start:
            columns = {field: plain(batch[name]) for field, name in names.items()}
            yield Rows(columns, np.arange(start, end) + 1, {}, end)


def _first_batch(source: Any, header: Header) -> tuple[Rows, str]:
    return next(_batches(source, header, REVIEWED_ROWS), no_rows(0)), "."


def _may_have_decimal_comma(text: bytes, delimiter: str) -> bool:
    """Return whether `1.234` in this text could be a number with a thousands separator."""
    return delimiter == ";" or (b'"' if delimiter == "," else b",") in text


def _decimal_mark(rows: Rows, delimiter: str) -> str | None:
    columns = (column for field, column in rows.columns.items() if field[0] != VERBATIM)
    texts = (column for column in columns if column.type == pa.string())
    cells = [cell for text in texts for cell in text.drop_null()[:_SAMPLE_ROWS].to_pylist()]
    if delimiter != ";" and not re.search(r",|\..*\.", "\n".join(cells)):  # a shortcut
        return "."
    return find_decimal_mark(cells, delimiter)
