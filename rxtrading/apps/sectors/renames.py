"""Symbols that were renamed on some date, and the file that lists them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import log
from rxtrading.io.tables.cells import Ambiguous, parse_date, quoted
from rxtrading.io.tables.paths import Path, name_of, size_of
from rxtrading.io.tables.text_rows import read_table

_COLUMNS = {
    "date": ("date", "effective date", "effective"),
    "old": ("old", "old symbol", "from"),
    "new": ("new", "new symbol", "to"),
}


class Rename(NamedTuple):
    """A change of symbol: from `date` on, `old` trades as `new`."""

    date: date
    old: str
    new: str


def renamed(names: Mapping[str, str], renames: Iterable[Rename], day: date) -> dict[str, str]:
    """Return `names` under the symbols that were in use on `day`.

    The map may be older or newer than a rename. If it lists both symbols, neither changes.

    >>> java = [Rename(date(2007, 8, 27), "SUNW", "JAVA")]
    >>> renamed({"SUNW": "Technology"}, java, date(2007, 8, 27))
    {'JAVA': 'Technology'}
    >>> renamed({"JAVA": "Technology"}, java, date(2007, 8, 24))
    {'SUNW': 'Technology'}
    """
    in_order = sorted(renames, key=lambda rename: rename.date)
    done = [(old, new) for since, old, new in in_order if since <= day]
    undone = [(new, old) for since, old, new in reversed(in_order) if since > day]
    current = dict(names)
    for listed, in_use in done + undone:
        if listed in current and in_use not in current:
            current[in_use] = current.pop(listed)
    return current


class RenameFile:
    """A table of `date,old,new` that may be edited while a run uses it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._renames: Sequence[Rename] = ()
        self._stamp = self._file_stamp()
        if size_of(path) != 0:
            self._renames = tuple(self._read())

    def latest(self) -> Sequence[Rename]:
        """Return the file's renames now. After a bad edit, warn and keep the earlier ones."""
        stamp = self._file_stamp()
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                if size_of(self._path):  # it is empty for a moment while it is written anew
                    self._renames = tuple(self._read())
                    log.info("renames in %s now: %d", name_of(self._path), len(self._renames))
            except InputError as error:
                log.warning("%s; the renames read before stay in force", error)
        return self._renames

    def _file_stamp(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def _read(self) -> Iterator[Rename]:
        for row in read_table(self._path, _COLUMNS, hint="the header is date,old,new"):
            text, old, new = (row.cells[field] for field in _COLUMNS)
            if not (text and old and new):
                raise InputError(f"{row.where}: a rename needs a date, an old and a new symbol")
            try:
                yield Rename(parse_date(text), old, new)
            except Ambiguous:
                raise InputError(
                    f"{row.where}: the date {quoted(text)} has two readings: write YYYY-MM-DD"
                ) from None
            except InputError as error:
                raise InputError(f"{row.where}: {error}") from None
