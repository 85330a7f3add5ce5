"""The dated renames of symbols that go with a GICS map."""

import os
from collections.abc import Iterator, Sequence

from rxtrading.apps.sectors.gics import Rename
from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import log
from rxtrading.io.tables.cells import Ambiguous, parse_date, quoted
from rxtrading.io.tables.paths import Path, name_of, size_of
from rxtrading.io.tables.text_rows import read_table

_RENAMES = {
    "date": ("date", "effective date", "effective"),
    "old": ("old", "old symbol", "from"),
    "new": ("new", "new symbol", "to"),
}


class RenameFile:
    """A table of `date,old,new` that may be edited while a run uses it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._renames: Sequence[Rename] = ()
        self._stamp = self._look()
        if size_of(path) != 0:
            self._renames = tuple(self._read())

    def latest(self) -> Sequence[Rename]:
        """The renames as the file has them now. A bad edit must not end a live run."""
        stamp = self._look()
        if stamp != self._stamp:
            self._stamp = stamp
            try:
                if size_of(self._path):  # it is empty for a moment while it is written anew
                    self._renames = tuple(self._read())
                    log.info("renames in %s now: %d", name_of(self._path), len(self._renames))
            except InputError as error:
                log.warning("%s; the renames read before stay in force", error)
        return self._renames

    def _look(self) -> tuple[int, int, int] | None:
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size, status.st_ino

    def _read(self) -> Iterator[Rename]:
        for row in read_table(self._path, _RENAMES, hint="the header is date,old,new"):
            text, old, new = (row.cells[field] for field in _RENAMES)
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
