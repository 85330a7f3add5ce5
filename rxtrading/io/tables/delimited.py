"""The parser of CSV and other delimited text. pyarrow splits the cells."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from rxtrading.core.errors import InputError
from rxtrading.core.text import GUARDED
from rxtrading.io.tables.arrays import nulls, to_arrow, to_numpy, trimmed
from rxtrading.io.tables.blocks import OPEN_QUOTE, TextBlock
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.header import Header
from rxtrading.io.tables.rows import Rows, no_rows
from rxtrading.io.tables.time_columns import cast_times

LARGE_BYTES = 128 << 20
"""The size of input from which the compiled parser repays the time that numba takes to load."""
_SOONER_WITH_NUMBA = 32  # where an operator has loaded numba, a cached kernel adds little time
_LARGE_LINES = 1_000_000  # the size of a pipe or a compressed file shows only as it is read
_NEWLINE = ord("\n")
_SURPLUS = "surplus field"
_OTHER_ENCODING = InputError("the text is in another encoding: name it with encoding=")
_OTHER_HEADER = Ambiguous("a second header has the columns in other places: split the file here")
_COMMENT = rb"^#(?![A-Za-z0-9])"  # some brokers' symbols look like #IBM


class CsvParser:
    """The parser of the text below one table's header.

    `input_bytes` is the size of all the files that are read together, as far as it is known.
    """

    def __init__(self, header: Header, input_bytes: int = 0) -> None:
        self._input_bytes = input_bytes
        self._header, self._places = header, header.cells()
        self._delimiter = header.delimiter.encode()
        named = max((at for at, column in enumerate(header.names, 1) if column), default=1)
        self._widths = range(named, len(header.names) + 2)  # many exports end a row with a comma
        self._width = len(header.names)  # that of most rows so far
        uses = Counter(self._places.values())  # another field may need the same column as text
        self._types = {
            place: pa.float64()
            for field, place in self._places.items()
            if field in header.wanted.numbers and uses[place] == 1
        }
        self._quoted = re.compile(
            rb'%b.*|(?<![^%b\n])"(?:[^"]++|"")*+"?' % (_COMMENT, re.escape(self._delimiter)),
            re.MULTILINE,
        )

    def end_of_rows(self, text: bytes) -> int:
        """Return where the last whole row ends. A line end between quotes ends no row."""
        cut = text.rfind(b"\n") + 1
        if b'"' in text and text.count(b'"', 0, cut) % 2:
            return self._unquoted(text[:cut]).rfind(b"\n") + 1
        return cut

    def parse(self, block: TextBlock, decimal: str | None) -> Rows:
        """Return the rows of a block, without comments, empty rows and repeats of the header."""
        if decimal == "." and self._types and self._is_worth_the_kernel(block):
            from rxtrading.io.tables._csv_kernel import parse_plain

            if columns := parse_plain(block.text, block.line_count, self._header):
                return Rows(columns, block.line_numbers(), {}, block.last)
        text, is_ascii = block.text, block.text.isascii()
        if not is_ascii:  # an accent may be saved with its letter or apart from it
            text = unicodedata.normalize("NFC", text.decode()).encode()
        if b'"' in text:
            text = text.replace(self._delimiter + b' "', self._delimiter + b'"')
        block = block._replace(text=text)
        if decimal == "." and self._types and (rows := self._read_even(block, self._types)):
            # No line is a header, since its names would not have been numbers.
            rows = self._clean(rows, text, is_ascii)
            for field in rows.columns.keys() & self._header.wanted.times:
                rows.columns[field] = cast_times(rows.columns[field])
            return rows
        rows = self._read_even(block, {}) or self._read_uneven(block)
        rows.faults.update(self._other_headers(text, block.first))
        return self._without_headers(self._clean(rows, text, is_ascii))

    def _is_worth_the_kernel(self, block: TextBlock) -> bool:
        if self._input_bytes >= LARGE_BYTES or block.first > _LARGE_LINES:
            return True
        if "numba" not in sys.modules or self._input_bytes * _SOONER_WITH_NUMBA < LARGE_BYTES:
            return False
        from rxtrading.io.tables._csv_kernel import is_ready

        return is_ready()

    def _clean(self, rows: Rows, block: bytes, is_ascii: bool) -> Rows:
        """Trim the cells, record the faults in them, and drop the rows that are empty."""
        is_garbled = not is_ascii and "\ufffd".encode() in block
        has_guards = b"'" in block
        for field, column in rows.columns.items():
            if column.type != pa.string():
                continue
            column = trimmed(column)
            if has_guards:
                column = pc.replace_substring_regex(column, f"^'({GUARDED})", r"\1")
            if is_garbled and field != _SURPLUS:
                rows.reject(to_numpy(pc.match_substring(column, "\ufffd"), bool), _OTHER_ENCODING)
            rows.columns[field] = column
        surplus = rows.columns.pop(_SURPLUS, None)
        if surplus is not None and not self._header.wanted.allows_extra_field:
            rows.reject(~nulls(surplus), self._wrong_width(len(self._header.names) + 1))
        if all(column.null_count for column in rows.columns.values()):
            return rows.where(~np.all([nulls(it) for it in rows.columns.values()], axis=0))
        return rows

    def _other_headers(self, block: bytes, first: int) -> Iterator[tuple[int, InputError]]:
        """Find a header whose columns are in other places.

        If it were skipped as a bad row, the values below it would be read as other fields.
        """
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
        """Drop the repeats of the header, which files that were concatenated have."""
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

    def _read_even(self, block: TextBlock, types: dict[int, pa.DataType]) -> Rows | None:
        """Read the usual block, or return `None`: one row a line, of one width and these types."""
        if b"#" in block.text and re.search(_COMMENT, block.text, re.MULTILINE):
            return None
        try:
            table = self._read(block.text, self._width, types)
        except pa.ArrowInvalid:
            return None
        if len(table) != block.line_count:
            return None
        return Rows(_columns(table), block.line_numbers(), {}, block.last)

    def _read_uneven(self, whole: TextBlock) -> Rows:
        """Read the rows of each width apart, as pyarrow needs, and put them back in order."""
        block, first, last = whole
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
                faults[int(lines[row])] = self._wrong_width(widths[row])
        if len(lines) <= last - first and (at := self._stray_quote(block)) is not None:
            faults[int(lines[np.searchsorted(ends, at, side="right")])] = Ambiguous(OPEN_QUOTE)
        if not fitting.any():
            return no_rows(last)._replace(faults=faults)

        groups = {width: widths == width for width in np.unique(widths[fitting]).tolist()}
        self._width = max(groups, key=lambda width: groups[width].sum())
        tables = [
            self._read(data[np.repeat(group, ends - starts)].tobytes(), width, {})
            for width, group in groups.items()
        ]
        order = np.argsort(np.concatenate([lines[group] for group in groups.values()]))
        table = pa.concat_tables(tables).take(to_arrow(order))
        return Rows(_columns(table), lines[fitting], faults, last)

    def _read(self, block: bytes, width: int, types: dict[int, pa.DataType]) -> pa.Table:
        places = {**self._places, _SURPLUS: len(self._header.names)}
        read = {str(place): types.get(place, pa.string()) for place in places.values()}
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=False,
                block_size=len(block) + 1,
            ),
            csv.ParseOptions(delimiter=self._header.delimiter, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=read,
                include_columns=list(read),
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table.select(list(map(str, places.values()))).rename_columns(list(places))

    def _unquoted(self, text: bytes) -> bytes:
        """Return `text` with its quoted fields masked, so that delimiters can be counted."""
        return self._quoted.sub(lambda match: b"x" * len(match[0]), text) if b'"' in text else text

    def _stray_quote(self, block: bytes) -> int | None:
        """Find a quote that spans lines and whose closing quote is not at the end of a field."""
        ending = re.compile(rb" *[%b\n]" % re.escape(self._delimiter))
        for field in self._quoted.finditer(block):
            if b"\n" in field[0] and not ending.match(block, field.end()):
                return field.start()
        return None

    def _wrong_width(self, width: int) -> InputError:
        return InputError(
            f"the row has {width} field{'s' * bool(width != 1)} "
            f"where the header has {len(self._header.names)}"
        )


def _columns(table: pa.Table) -> dict[str, pa.Array]:
    return {
        field: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for field, column in zip(table.column_names, table.columns, strict=True)
    }
