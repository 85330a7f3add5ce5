"""A table's header: where it is in a file, and where the wanted columns are in it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import texts, to_arrow
from rxtrading.io.tables.cells import quoted
from rxtrading.io.tables.rows import Rows

HEAD_LINES = 100
WIDE = 1000
"""A line with more cells is no title, so the search for the header ends there."""
VERBATIM = "+"
"""The prefix of a field that may hold anything, and so is no evidence of the decimal mark."""
WATCHED = f"{VERBATIM} watched "
"""The prefix of a field that is read only to check that it can still be ignored."""
_DELIMITERS = ",;\t|"

# For each field, the name of its column, or the names that it may have, the likeliest first.
Names = Mapping[str, str | Sequence[str]]
# A function that reads a table's first rows by a header, and finds their decimal mark.
Sampler = Callable[["Header"], tuple[Rows, str | None]]


class Wanted(NamedTuple):
    """The columns to read from a table."""

    required: Names
    optional: Names
    hint: str | Callable[["Header"], str] = ""
    """The end of the error for a missing column."""
    numbers: Collection[str] = ()
    times: Collection[str] = ()
    """The fields that a parser may convert to numbers and to times at once, to save time."""
    review: Callable[["Header", str, Sampler], "Header"] | None = None
    """A hook that completes a header from the table's path and first rows, or refuses it."""
    allows_extra_field: bool = False
    """Whether a row may have one more field than the header, even with something in it."""
    rare_columns: Sequence[str] = ()
    """Columns that JSON lines may have even though their first objects lack them."""

    def match(self, names: Sequence[str]) -> "Header":
        """Find each field's column, ignoring case, spaces, `_`, `<>` and a leading `#`."""
        keys = list(map(key_of, names))
        places = {}
        for field, choices in {**self.optional, **self.required}.items():
            exact = (names.index(name) for name in _each(choices)[:1] if name in names)
            alike = (keys.index(key) for key in map(key_of, _each(choices)) if key in keys)
            if (place := next(exact, next(alike, None))) is not None:
                places[field] = place
        return Header(self, tuple(names), places)


class Header(NamedTuple):
    """The names of a table's columns, and the place of each wanted field among them."""

    wanted: Wanted
    names: tuple[str, ...]
    places: dict[str, int]
    delimiter: str = ","
    line: int = 0
    """The last line above the rows."""
    symbols: tuple[str, ...] = ()
    """Each column's symbol, if every symbol has its own columns. A shared column has `""`."""
    constants: Mapping[str, str] = MappingProxyType({})
    """The fields that the table's path gives, with their values."""

    def gives(self, field: str) -> bool:
        """Return whether the table has this field, as a column or as a constant."""
        return field in self.places or field in self.constants

    def with_places(self, places: Iterable[int]) -> "Header":
        """Return the header with these columns as further fields, named `+0`, `+1` and so on."""
        return self._replace(places=self.places | {f"{VERBATIM}{at}": at for at in places})

    def reviewed(self, source: str, path: str, sample: Sampler) -> "Header":
        """Return the header as `wanted.review` completes it."""
        try:
            return self.wanted.review(self, path, sample) if self.wanted.review else self
        except InputError as error:
            raise InputError(f"{self.where(source)}: {error}") from None

    def where(self, source: str) -> str:
        return f"{source}, line {self.line}" if self.line else source

    def missing(self) -> list[str]:
        return [field for field in self.wanted.required if not self.gives(field)]

    def name(self, field: str) -> str:
        return self.names[self.places[field]]

    def is_named(self, field: str, *names: str) -> bool:
        """Return whether the column that was found for `field` has one of these names."""
        return field in self.places and key_of(self.name(field)) in map(key_of, names)

    def has(self, *names: str) -> bool:
        """Return whether there is a column of each of these names."""
        return set(map(key_of, names)) <= set(map(key_of, self.names))

    def unused(self) -> list[str]:
        """Return the names of the columns that no field is read from."""
        used = {self.name(field) for field in self.places if not field.startswith(WATCHED)}
        return [name for name in dict.fromkeys(self.names) if name and name not in used]

    def listed(self) -> str:
        """Return the names of the columns as an error lists them."""
        names = list(dict.fromkeys(self.names))
        return ", ".join(map(quoted, names[:20])) + ", ..." * (len(names) > 20) or "none"

    def is_a_row(self) -> bool:
        """Return whether the line that was taken for the header seems to be a row of values."""
        return len(self.names) > 1 and 2 * _numbers_in(self.names) >= len(self.names)

    def cells(self) -> dict[str, int]:
        """Return the place of each column to read. A symbol's own is named `field/symbol`."""
        if not self.symbols:
            return self.places
        return {
            f"{field}/{symbol}" if symbol else field: place
            for field in self.places
            for place, symbol in enumerate(self.symbols)
            if self.names[place] == self.name(field)
        }

    def unstack(self, rows: Rows) -> Rows:
        """Return a row for each symbol, where a line has a set of columns for each."""
        if not self.symbols or not rows.columns:
            return rows
        symbols, count = list(dict.fromkeys(filter(None, self.symbols))), len(rows.lines)
        order = to_arrow(np.arange(count * len(symbols)).reshape(len(symbols), count).T.ravel())
        columns = {"symbol": texts(symbols).take(to_arrow(np.tile(np.arange(len(symbols)), count)))}
        for field in self.places:
            parts = [rows.columns.get(f"{field}/{s}", rows.columns.get(field)) for s in symbols]
            types = {part.type for part in parts if part is not None}
            kind = types.pop() if len(types) == 1 else pa.string()
            parts = [pa.nulls(count, kind) if part is None else part.cast(kind) for part in parts]
            columns[field] = pa.concat_arrays(parts).take(order)
        return rows._replace(columns=columns, lines=rows.lines.repeat(len(symbols)))

    def check(self, source: str) -> "Header":
        """Refuse a header that lacks required columns, or has a wanted one twice."""
        where = self.where(source)
        if missing := self.missing():
            hint = self.wanted.hint
            hint = hint(self) if callable(hint) else hint
            lacking = " or ".join(repr(_each(self.wanted.required[f])[0]) for f in missing)
            problem = f"{where}: no column {lacking} among {self.listed()}"
            if re.search("[\0\ufffd]", "".join(self.names)):
                problem = f"{source} is not UTF-8 text"
                hint = "if it is text, name its encoding with encoding="
            elif self.is_a_row():
                problem = f"{source} has no header"
            raise InputError(f"{problem}: {hint}" if hint else problem)
        columns = list(zip(self.names, self.symbols or self.names, strict=True))
        counts = Counter(columns)
        for place in self.cells().values():
            if counts[columns[place]] > 1:
                raise InputError(f"{where}: two columns are named {quoted(self.names[place])}")
        return self


Matcher = Callable[[Sequence[str]], Header]


def find_table(head: bytes, match: Matcher) -> Header | None:
    """Return the first line of `head` that has the required columns, or else the closest match.

    Titles and comments above the header are thus passed over, and the delimiter is the one that
    makes the line a header.
    """
    candidates: list[Header] = []
    lines: list[str] = []
    for number, delimiter, cells in _rows(_lines(head)):
        candidates.append(match(cells)._replace(delimiter=delimiter, line=number))
        is_whole = not candidates[-1].missing()
        if is_whole and len(set(cells)) == len(cells):
            return candidates[-1]
        lines = lines or list(_lines(head))
        if stacked := _stacked(lines[number - 1 : number + 2], delimiter, match):
            return stacked._replace(delimiter=delimiter, line=number + 2)
        if is_whole or len(cells) > WIDE:
            return candidates[-1]
    return max(candidates, key=_nearness, default=None)


def find_rows(head: bytes, header: Header) -> Header | None:
    """Find the delimiter and first row of a table with no header, skipping any lines of words."""
    named = max(at for at, name in enumerate(header.names, 1) if name)
    rows = []
    for row in _rows(_lines(head)):
        rows += [row] if _numbers_in(row[2]) else []
        if rows and named <= len(rows[-1][2]) <= len(header.names) + 1:
            break
    if not rows:
        return None
    delimiter = max(rows, key=lambda row: len(row[2]))[1]
    split = (number for number, by, cells in rows if by == delimiter and len(cells) > 1)
    return header._replace(delimiter=delimiter, line=next(split, rows[0][0]) - 1)


def match_levels(upper: Sequence[str], lower: Sequence[str], match: Matcher) -> Header | None:
    """Match a header of two levels, fields and symbols in either order, as pandas writes it.

    A column that all symbols share has its name in `upper`, and nothing in `lower`.
    """
    found = []
    for fields, symbols in (upper, lower), (lower, upper):
        columns = [
            (field, symbol) if below else (above, "")
            for field, symbol, above, below in zip(fields, symbols, upper, lower, strict=True)
        ]
        names, owners = zip(*columns, strict=True)
        if not (header := match(names)).missing():
            found.append(header._replace(symbols=owners))
    return max(found, key=_nearness, default=None)


@lru_cache(maxsize=4096)
def key_of(name: str) -> str:
    """Return the form in which the names of columns are compared."""
    return "".join(name.casefold().lstrip("#").replace("_", "").split()).strip("<>.")


def _stacked(lines: list[str], delimiter: str, match: Matcher) -> Header | None:
    """Match two lines of names followed by a line that names only the first column."""
    if len(lines) < 3 or not lines[2].rstrip(' "').endswith(delimiter):
        return None
    upper, lower, index = (_cells(line, delimiter) for line in lines)
    if any(index[1:]) or not len(upper) == len(lower) == len(index) or _numbers_in(upper[:1]):
        return None
    return match_levels([index[0], *upper[1:]], ["", *lower[1:]], match)


def _lines(head: bytes) -> Iterator[str]:
    """Yield the first lines lazily, since the very first is mostly enough."""
    for line in islice(io.BytesIO(head), HEAD_LINES):
        yield line.decode().strip("\ufeff\n")


def _rows(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each line's number and cells, once for each possible delimiter."""
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS if line.strip() else ():
            yield number, delimiter, _cells(line, delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # one cell is longer than any name
        return [line[:100]]
    return [cell.strip() for cell in cells]


def _nearness(header: Header) -> tuple[int, int]:
    return len(header.places), len(header.names)


def _numbers_in(cells: Sequence[str]) -> int:
    return sum(bool(re.fullmatch(r"[-+$]?\d[-+\d.,:/ TZeE]*", cell)) for cell in cells)


def _each(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
