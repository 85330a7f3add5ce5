"""Delimited text as Arrow columns, block by block, with the line that each row came from."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.core.text import GUARDED
from rxtrading.io.tables.arrays import nulls, to_arrow, to_numpy, trimmed
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.header import Header
from rxtrading.io.tables.rows import Rows, no_rows
from rxtrading.io.tables.tidy import tidy_columns

_NEWLINE = ord("\n")
_SURPLUS = "surplus field"
_OTHER_HEADER = Ambiguous("a second header has the columns in other places: split the file here")
_OPEN_QUOTE = "a quote is opened and never closed"
_COMMENT = rb"^#(?![A-Za-z0-9])"  # some brokers' symbols look like #IBM


class Lines(NamedTuple):
    """The text of some whole rows, and the numbers of its first and last line."""

    text: bytes
    first: int
    last: int

    @staticmethod
    def joined(blocks: list["Lines"]) -> "Lines":
        return Lines(b"".join(block.text for block in blocks), blocks[0].first, blocks[-1].last)


class Delimited:
    """The parser of one table's text."""

    def __init__(self, name: str, header: Header) -> None:
        self._name, self._header, self._places = name, header, header.cells()
        self._delimiter = header.delimiter.encode()
        named = max((at for at, column in enumerate(header.names, 1) if column), default=1)
        self._widths = range(named, len(header.names) + 2)  # many exports end a row with a comma
        self._width = len(header.names)
        self._quoted = re.compile(
            rb'%b.*|(?<![^%b\n])"(?:[^"]++|"")*+"?' % (_COMMENT, re.escape(self._delimiter)),
            re.MULTILINE,
        )

    def blocks(self, pieces: Iterable[bytes]) -> Iterator[Lines]:
        """The text below the header, in blocks."""
        rest, line = b"", self._header.line
        for piece in pieces:
            text = rest + piece
            cut = self._end_of_rows(text) if piece else 0
            if (text.find(b"\n") if cut else len(text)) > MAX_LINE_BYTES:
                raise self._unended(text, line + 1)
            block, rest = text[:cut], text[cut:]
            count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == _NEWLINE))
            yield Lines(block, line + 1, line + count)
            line += count
        if rest:
            if self._end_of_rows(rest + b"\n") <= len(rest):
                raise self._unended(rest, line + 1)
            yield Lines(rest + b"\n", line + 1, line + 1 + rest.count(b"\n"))

    def parse(self, block: bytes, first: int, last: int, decimal: str | None) -> Rows:
        """The rows of a block, without comments, empty rows and repeats of the header."""
        if decimal == "." and (columns := tidy_columns(block, last + 1 - first, self._header)):
            return Rows(columns, np.arange(first, last + 1), {}, last)
        is_ascii = block.isascii()
        if not is_ascii:  # an accent may be saved with its letter or apart from it
            block = unicodedata.normalize("NFC", block.decode()).encode()
        if b'"' in block:
            block = block.replace(self._delimiter + b' "', self._delimiter + b'"')
        rows = self._even(block, first, last) or self._uneven(block, first, last)
        rows.faults.update(self._other_headers(block, first))
        for field, text in rows.columns.items():
            rows.columns[field] = trimmed(text)
        if b"'" in block:
            for field, text in rows.columns.items():
                rows.columns[field] = pc.replace_substring_regex(text, f"^'({GUARDED})", r"\1")
        if _SURPLUS in rows.columns:
            surplus = rows.columns.pop(_SURPLUS)
            if not self._header.wanted.has_surplus:
                rows.blame(~nulls(surplus), self._misfit(len(self._header.names) + 1))
        if not is_ascii and "\ufffd".encode() in block:
            error = InputError("the text is in another encoding: name it with encoding=")
            for text in rows.columns.values():
                rows.blame(to_numpy(pc.match_substring(text, "\ufffd"), bool), error)
        if all(text.null_count for text in rows.columns.values()):
            rows = rows.where(~np.all([nulls(text) for text in rows.columns.values()], axis=0))
        return self._without_headers(rows)

    def _other_headers(self, block: bytes, first: int) -> Iterator[tuple[int, InputError]]:
        """Were such a line skipped as a bad row, the values below it would change places."""
        names = {place: self._header.names[place].encode() for place in self._places.values()}
        names = {place: name for place, name in names.items() if name}
        if len(names) < 2 or not self._header.line:
            return
        name, end = re.escape(max(names.values(), key=len)), re.escape(self._delimiter)
        for found in re.finditer(rb'%b[ "]*[%b\n]' % (name, end), block):
            start = block.rfind(b"\n", 0, found.start()) + 1
            line = block[start : block.find(b"\n", found.start())]
            cells = [cell.strip(b' "\xef\xbb\xbf') for cell in line.split(self._delimiter)]
            moved = any(cells[place : place + 1] != [name] for place, name in names.items())
            if moved and set(names.values()) <= set(cells) and not re.match(_COMMENT, line):
                yield first + block.count(b"\n", 0, start), _OTHER_HEADER
                return

    def _without_headers(self, rows: Rows) -> Rows:
        """Files that have been joined repeat their header."""
        names = {field: self._header.names[place] for field, place in self._places.items()}
        repeats = np.ones(len(rows.lines), bool)
        for field, text in rows.columns.items():
            # Lengths are quick to compare, and seldom all agree.
            repeats &= to_numpy(pc.binary_length(text), np.int32) == len(names[field].encode())
            if not repeats.any():
                return rows
        for field, text in rows.columns.items():
            repeats &= to_numpy(pc.starts_with(text, names[field]), bool)
        return rows.where(~repeats)

    def _even(self, block: bytes, first: int, last: int) -> Rows | None:
        """The usual block: a row on each line, and all of one width."""
        if b"#" in block and re.search(_COMMENT, block, re.MULTILINE):
            return None
        try:
            table = self._read(block, self._width)
        except pa.ArrowInvalid:
            return None
        if len(table) != last + 1 - first:
            return None
        return Rows(_columns(table), np.arange(first, last + 1), {}, last)

    def _uneven(self, block: bytes, first: int, last: int) -> Rows:
        """Sort the rows by width, since pyarrow takes only one, and put them back in order."""
        data = np.frombuffer(block, np.uint8)
        bare = np.frombuffer(self._unquoted(block), np.uint8)
        ends = np.flatnonzero(bare == _NEWLINE) + 1
        starts = np.concatenate([[0], ends[:-1]])
        lines = first + np.searchsorted(np.flatnonzero(data == _NEWLINE), starts)
        widths = np.add.reduceat(bare == ord(self._delimiter), starts, dtype=np.int32) + 1
        for row in np.flatnonzero(data[starts] == ord("#")).tolist():
            if re.match(_COMMENT, block[starts[row] : ends[row]]):
                widths[row] = 0

        faults: dict[int, InputError] = {}
        fitting = (widths >= self._widths.start) & (widths < self._widths.stop)
        for row in np.flatnonzero(~fitting).tolist():
            text = block[starts[row] : ends[row]].strip(b' \t\n\0\x1a"' + self._delimiter)
            if text and not text.startswith(b"#"):
                faults[int(lines[row])] = self._misfit(widths[row])
        if len(lines) <= last - first and (at := self._stray_quote(block)) is not None:
            faults[int(lines[np.searchsorted(ends, at, side="right")])] = Ambiguous(_OPEN_QUOTE)
        if not fitting.any():
            return no_rows(last)._replace(faults=faults)

        groups = {width: widths == width for width in np.unique(widths[fitting]).tolist()}
        self._width = max(groups, key=lambda width: groups[width].sum())
        tables = [
            self._read(data[np.repeat(group, ends - starts)].tobytes(), width)
            for width, group in groups.items()
        ]
        order = np.argsort(np.concatenate([lines[group] for group in groups.values()]))
        table = pa.concat_tables(tables).take(to_arrow(order))
        return Rows(_columns(table), lines[fitting], faults, last)

    def _read(self, block: bytes, width: int) -> pa.Table:
        places = {**self._places, _SURPLUS: len(self._header.names)}
        read = sorted({str(place) for place in places.values()})
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=False,
                block_size=len(block) + 1,
            ),
            csv.ParseOptions(delimiter=self._header.delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(read, pa.string()),
                include_columns=read,
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table.select(list(map(str, places.values()))).rename_columns(list(places))

    def _unquoted(self, text: bytes) -> bytes:
        """`text` with its quoted fields blotted out, so that delimiters can be counted."""
        return self._quoted.sub(lambda match: b"x" * len(match[0]), text) if b'"' in text else text

    def _stray_quote(self, block: bytes) -> int | None:
        """Where a quote takes in whole rows, up to a mark that does not end a field."""
        ending = re.compile(rb" *[%b\n]" % re.escape(self._delimiter))
        for field in self._quoted.finditer(block):
            if b"\n" in field[0] and not ending.match(block, field.end()):
                return field.start()
        return None

    def _end_of_rows(self, text: bytes) -> int:
        cut = text.rfind(b"\n") + 1
        if b'"' in text and text.count(b'"', 0, cut) % 2:
            return self._unquoted(text[:cut]).rfind(b"\n") + 1
        return cut

    def _misfit(self, width: int) -> InputError:
        return InputError(
            f"the row has {width} field{'s' * bool(width != 1)} "
            f"where the header has {len(self._header.names)}"
        )

    def _unended(self, text: bytes, line: int) -> InputError:
        if len(text.partition(b"\n")[0]) > MAX_LINE_BYTES:
            return too_long(self._name, line)
        return InputError(f"{self._name}, line {line}: {_OPEN_QUOTE}")


def too_long(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: the line is longer than {MAX_LINE_BYTES:,} bytes, which is the limit"
    )


def _columns(table: pa.Table) -> dict[str, pa.Array]:
    return {
        field: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for field, column in zip(table.column_names, table.columns, strict=True)
    }
