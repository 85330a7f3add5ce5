"""Tables' rows as batches of events, with a count of what is left out."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.columns import Columns, TickBatch
from rxtrading.core.errors import InputError
from rxtrading.core.health import Health
from rxtrading.core.records import Bar, Quote, Row
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.io.market import debs
from rxtrading.io.market.adjusting import SPLIT, Splits
from rxtrading.io.market.fields import PRICES, SIZES
from rxtrading.io.market.headers import CANCELLED, ONLY, Recognised, passed_over
from rxtrading.io.market.naming import Coder, Naming
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.values import FACTOR, Arrays, Values
from rxtrading.io.tables.arrays import Mask, texts, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.file_table import FileTable
from rxtrading.io.tables.frame_table import FrameTable
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text

UNREADABLE, NO_PRICES = "unreadable row", "no prices"
_ADVICE = re.compile(r" [a-z_]+=")

Lines = NDArray[np.int64]


class Converted(NamedTuple):
    """Events, the line of each, and the last line that they account for."""

    events: Columns
    lines: Lines
    last: int


class Converter:
    """For the tables of one run, whose batches share one table of symbols.

    Args:
        quiet: Warn of nothing, since these rows will be read again.
    """

    found: Recognised
    values: Values
    table: FileTable | FrameTable | None = None

    def __init__(self, plan: Plan, health: Health, *, quiet: bool = False) -> None:
        self.symbols = Symbols()
        self.health = health
        self.latest: int | None = None
        """The time of the last event that was given."""
        self.match = plan.recogniser()
        self.skipping = bool(plan.options.get("skip_bad_rows"))
        self._plan, self._quiet = plan, quiet
        self._warned: set[str] = set()
        self._coder, self._splits = Coder(self.symbols), Splits()

    def begin(self, path: str, table: FileTable | FrameTable, *, resumed: bool = False) -> None:
        """Turn to a table whose header is known."""
        plan, header = self._plan, table.header
        self.table = self._table = table
        self._resumed = resumed
        self._has_rows = resumed or plan.frame is not None
        self.found = self.match.recognise(header.names)._replace(header=header)
        self.values = Values(plan, self.found)
        where = header.where(table.name)
        for note in passed_over(self.found, plan.options):
            self._warn_once(note, f"{where}: {note}")
        self._naming = Naming(plan, path, self.found, where)
        self.symbol = self._naming.symbol

    def end(self) -> None:
        if not self._has_rows:
            self._warn_once("no rows", f"{self._table.name} has a header and no rows")

    def lacking(self) -> dict[str, str]:
        """For each price and size that the table has no column for, a message that says so."""
        kind, _, header = self.found
        unused = ", ".join(map(quoted, header.unused()[:20]))
        return {
            field: f"{self._table.name} has no {field} column"
            + f": if it is one of the unused {unused}, name it with {field}_column=" * bool(unused)
            for field in (*PRICES[kind], *SIZES[kind])
            if not header.gives(field)
        }

    def convert(self, rows: Rows) -> Iterator[Converted]:
        """If a row is unreadable, these are the events before it, and its error follows."""
        if not (len(rows.lines) or rows.faults):
            yield Converted(self.events(np.empty(0, np.int32), {}), rows.lines, rows.end)
            return
        self._has_rows = True
        left_out: dict[str, Lines] = {}
        where = self._table.where
        try:
            if self._resumed:  # the first rows settle what they did the first time
                self._recall(self._table.first_rows._replace(faults={}), rows)
                self._resumed = False
                self.values.inferred.stamps = {} if self.found.kind == "bars" else None
            rows, arrays = self._typed(rows, left_out)
        except InputError as error:
            raise InputError(f"{where(int(rows.lines[0]))}: {error}") from None

        faults = rows.faults
        fatal = [at for at in faults if not self.skipping or isinstance(faults[at], Ambiguous)]
        stop = min(fatal, default=rows.end + 1)
        bad = [line for line in faults if line < stop]
        if faults:
            keep = (rows.lines < stop) & ~np.isin(rows.lines, bad)
            rows, arrays = rows.where(keep), {name: it[keep] for name, it in arrays.items()}
        if bad:
            self.skip(len(bad), f"{where(min(bad))}: {faults[min(bad)]}")
        for reason, lines in left_out.items():
            counter = (
                self.health.counts if reason in ("quotes", "other rows") else self.health.drops
            )
            if count := np.count_nonzero(
                (lines < stop) & ~np.isin(lines, bad) if faults else lines
            ):
                counter[reason] += int(count)

        codes = self._coder.codes(rows, self.symbol, where)
        # None of these rows is given, so that a run which resumes meets the split again.
        if (row := self._split_in(codes, arrays)) is not None:
            raise InputError(f"{where(int(rows.lines[row]))}: {SPLIT}")
        events = self.events(codes, arrays)
        if len(events):
            self.latest = int(arrays["time"][-1])
        yield Converted(events, rows.lines, stop - 1)
        if fatal:
            raise self.refusal(where(stop), faults[stop])

    def events(self, codes: Codes, arrays: Arrays) -> Columns:
        kind = self._plan.kind or (arrays and self.found.kind)
        if self._plan.kept or not arrays:
            return Columns(Row, self.symbols, codes, arrays)
        if kind == "ticks":
            return TickBatch(self.symbols, codes, *arrays.values())
        return Columns(Bar if kind == "bars" else Quote, self.symbols, codes, arrays)

    def skip(self, count: int, first: str) -> None:
        self._warn_once(UNREADABLE, f"skipping unreadable rows, first {first}")
        self.health.drops[UNREADABLE] += count

    def refusal(self, where: str, fault: InputError) -> InputError:
        advice = not isinstance(fault, Ambiguous) and not _ADVICE.search(str(fault))
        return InputError(f"{where}: {fault}{' (see skip_bad_rows=True)' * advice}")

    def _recall(self, first: Rows, coming: Rows) -> None:
        """Go through the first rows of a table that is resumed at the `coming` ones."""
        line = int(coming.lines.min(initial=coming.end))
        rows, arrays = self._typed(first, {})
        if FACTOR in arrays and first.end >= line - 1:
            read = (rows.lines < line) & rows.sound()
            codes = self._coder.codes(rows.where(read), self.symbol, self._table.where)
            self._split_in(codes, {name: arrays[name][read] for name in ("start", FACTOR)})

    def _split_in(self, codes: Codes, arrays: Arrays) -> int | None:
        if FACTOR not in arrays:
            return None
        return self._splits.first(codes, arrays["start"], arrays.pop(FACTOR))

    def _warn_once(self, topic: str, message: str) -> None:
        if not (self._quiet or topic in self._warned):
            self._warned.add(topic)
            log.warning("%s", message)

    def _typed(self, rows: Rows, left_out: dict[str, Lines]) -> tuple[Rows, Arrays]:
        """The rows that are events, and their fields. `left_out` gets the others' lines."""
        kind, layout, _ = self.found
        decimal = self._table.decimal
        if len(every_line := rows.lines) and "type" in rows.columns:
            rows = debs.rows_of_kind(rows, kind, decimal)
            others = np.ones(len(every_line), bool)
            others[np.searchsorted(every_line, rows.lines)] = False
            left_out["quotes" if kind == "ticks" else "other rows"] = every_line[others]
        for name, allowed in layout.only.items():
            if ONLY + name in rows.columns:
                wanted = _is_in(rows, ONLY + name, allowed)
                left_out[f"of another {name}"], rows = rows.lines[~wanted], rows.where(wanted)
        for name, marks in layout.cancelled.items():
            if CANCELLED + name in rows.columns:
                marked = _is_in(rows, CANCELLED + name, marks)
                lines = np.append(left_out.get("cancelled", rows.lines[:0]), rows.lines[marked])
                left_out["cancelled"], rows = lines, rows.where(~marked)
        if not len(rows.lines):
            return rows, {}
        prices, empty = self.values.prices(rows, decimal)
        if empty is not None:
            left_out[NO_PRICES], rows = rows.lines[empty], rows.where(~empty)
            prices = {field: values[~empty] for field, values in prices.items()}
            if not len(rows.lines):
                return rows, {}
        self._naming.check(rows)
        return rows, self.values.arrays(rows, prices, decimal, self.latest)


def _is_in(rows: Rows, field: str, values: Sequence[str]) -> Mask:
    """Beside an empty cell, pandas writes 8 as `8.0`."""
    spelled = texts([*values, *(f"{value}.0" for value in values if value.isdigit())])
    return to_numpy(pc.is_in(as_text(rows.columns[field], field), value_set=spelled), bool)
