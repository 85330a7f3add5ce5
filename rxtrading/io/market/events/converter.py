"""Blocks of rows as batches of events, with a count of the rows that are left out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rxtrading.core.columns import Columns, TickBatch
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.records import Bar, Quote, Row
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.io.market.columns.by_name import notes_on_unread_columns
from rxtrading.io.market.events.adjusted_close import SPLIT, SplitDetector
from rxtrading.io.market.events.row_parser import FACTOR, Arrays, Lines, RowParser
from rxtrading.io.market.events.symbols import SymbolEncoder
from rxtrading.io.market.spec import ReadSpec, Table
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.rows import Rows

UNREADABLE = "unreadable row"
_NAMES_AN_OPTION = re.compile(r" [a-z_]+=")


class Reporter:
    """Counts bad rows or words their errors, and gives each warning once unless it is `quiet`."""

    def __init__(self, spec: ReadSpec, health: Health, *, quiet: bool = False) -> None:
        self.health = health
        self.skips_bad_rows = bool(spec.options.get("skip_bad_rows"))
        self._quiet = quiet
        self._warned: set[str] = set()

    def skip(self, count: int, first: str) -> None:
        """Count some unreadable rows. `first` says where the first is, and what is wrong."""
        self.warn_once(UNREADABLE, f"skipping unreadable rows, first {first}")
        self.health.drops[UNREADABLE] += count

    def error(self, where: str, fault: InputError) -> InputError:
        """Return the error for a bad row. It offers to skip the row if it has no better advice."""
        has_advice = isinstance(fault, Ambiguous) or _NAMES_AN_OPTION.search(str(fault))
        return InputError(f"{where}: {fault}{'' if has_advice else ' (see skip_bad_rows=True)'}")

    def warn_once(self, topic: str, message: str) -> None:
        if not (self._quiet or topic in self._warned):
            self._warned.add(topic)
            log.warning("%s", message)


class Converted(NamedTuple):
    """Events, the line of each, and the last line that they account for."""

    events: Columns
    lines: Lines
    last: int


class Converter:
    """Converts the rows of one table after another. All its batches share one `Symbols`."""

    table: Table | None = None
    parser: RowParser
    """The parser of `table`, once `begin` has been called."""

    def __init__(self, spec: ReadSpec, health: Health, *, quiet: bool = False) -> None:
        self.symbols = Symbols()
        self.latest: int | None = None
        """The time of the last event that was converted."""
        self.matcher = spec.matcher()
        self._spec, self.reporter = spec, Reporter(spec, health, quiet=quiet)
        self._encoder, self._splits = SymbolEncoder(self.symbols), SplitDetector()
        self._is_resuming = self._has_rows = False

    def begin(self, path: str, table: Table, *, resumed: bool = False) -> None:
        """Turn to a table whose header is known."""
        self.table, self._is_resuming = table, resumed
        self._has_rows = resumed or self._spec.frame is not None
        found = self.matcher.match(table.header.names)._replace(header=table.header)
        for note in notes_on_unread_columns(found, self._spec.options):
            self.reporter.warn_once(note, f"{table.header.where(table.name)}: {note}")
        self.parser = RowParser(self._spec, path, table, found)

    def end(self) -> None:
        """Warn if the table that has now ended had no rows."""
        if self.table and not self._has_rows:
            self.reporter.warn_once("no rows", f"{self.table.name} has a header and no rows")

    def convert(self, rows: Rows) -> Iterator[Converted]:
        """Yield the events above the first unreadable row, and then raise that row's error."""
        if not (len(rows.lines) or rows.faults):
            yield Converted(self.events(np.empty(0, np.int32), {}), rows.lines, rows.end)
            return
        self._has_rows = True
        parser, reporter, where = self.parser, self.reporter, self.parser.table.where
        try:
            if self._is_resuming:
                self._replay_first_rows(rows)
            rows, arrays, left_out = parser.parse(rows, self.latest)
        except InputError as error:
            raise InputError(f"{where(int(rows.lines[0]))}: {error}") from None

        faults, skips = rows.faults, reporter.skips_bad_rows
        fatal = [line for line in faults if not skips or isinstance(faults[line], Ambiguous)]
        stop = min(fatal, default=rows.end + 1)
        bad = [line for line in faults if line < stop]
        if faults:
            keep = (rows.lines < stop) & ~np.isin(rows.lines, bad)
            rows, arrays = rows.where(keep), {name: it[keep] for name, it in arrays.items()}
            left_out = {why: it[(it < stop) & ~np.isin(it, bad)] for why, it in left_out.items()}
        if bad:
            reporter.skip(len(bad), f"{where(min(bad))}: {faults[min(bad)]}")
        for reason, lines in left_out.items():
            is_other_kind = reason in ("quotes", "other rows")
            if len(lines):
                counter = reporter.health.counts if is_other_kind else reporter.health.drops
                counter[reason] += len(lines)

        codes = self._encoder.encode(rows, parser.naming.symbol, where)
        # None of these rows is given, so that a run which resumes meets the split again.
        if FACTOR in arrays:
            row = self._splits.first_split(codes, arrays["start"], arrays.pop(FACTOR))
            if row is not None:
                raise InputError(f"{where(int(rows.lines[row]))}: {SPLIT}")
        events = self.events(codes, arrays)
        if len(events):
            self.latest = int(arrays["time"][-1])
        yield Converted(events, rows.lines, stop - 1)
        if fatal:
            raise reporter.error(where(stop), faults[stop])

    def events(self, codes: Codes, arrays: Arrays) -> Columns:
        """Return these columns as a batch of the right type of record."""
        if self._spec.kept or not arrays:
            return Columns(Row, self.symbols, codes, arrays)
        if self.parser.kind == "ticks":
            return TickBatch(self.symbols, codes, *arrays.values())
        return Columns(Bar if self.parser.kind == "bars" else Quote, self.symbols, codes, arrays)

    def _replay_first_rows(self, coming: Rows) -> None:
        """Parse the first rows of a table that is resumed, so that they settle what they did."""
        parser, line = self.parser, int(coming.lines.min(initial=coming.end))
        first = parser.table.first_rows._replace(faults={})
        rows, arrays, _ = parser.parse(first, self.latest)
        if FACTOR in arrays and first.end >= line - 1:
            read = (rows.lines < line) & rows.valid()
            codes = self._encoder.encode(rows.where(read), parser.naming.symbol, parser.table.where)
            self._splits.first_split(codes, arrays["start"][read], arrays[FACTOR][read])
        parser.inferred.latest_by_symbol = {} if parser.kind == "bars" else None
        self._is_resuming = False
