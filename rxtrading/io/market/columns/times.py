"""Dates and times of day that are in two columns, of which the header names only one."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.time import DAY
from rxtrading.core.timetable import Times
from rxtrading.io.market.formats.fields import DATES, Kind
from rxtrading.io.market.formats.layouts import Layout
from rxtrading.io.market.options import Options
from rxtrading.io.tables.arrays import Mask, to_numpy
from rxtrading.io.tables.cells import BARE_CLOCK, Ambiguous, are_clock_times, quoted
from rxtrading.io.tables.header import Header
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import InferredFormat, TimeParser, clock_digits, spelled_out

_DATE = r"^(\d{1,4}[-/. ]\w+[-/., ]+\d{1,4}|\w+ \d\d?, \d{4}|(19|20)\d{6})([T ]00:00[:.0]*)?$"
_STAMP = r"\d:\d\d|^\d{10,19}(\.\d+)?$"
_TIME_WORD = re.compile(r".*(time|stamp|zeit)|time.*|ts|tm|tod|clock|hour|minute|hhmm(ss)?")


def are_times_of_day(column: pa.Array) -> bool:
    """Return whether these times need a date, as 09:30, 093000 or a small count does."""
    column = spelled_out(column)
    return are_clocks(column) or (
        _mostly_match(column, BARE_CLOCK) and not _mostly_match(column, _DATE)
    )


def time_parser(layout: Layout, options: Options) -> TimeParser:
    """Return a parser with the date order and epoch unit that the options or the layout give."""
    order = options.get("date_order") or layout.date_order
    return TimeParser(None, order, options.get("epoch_unit") or layout.epoch_unit)


class TimeColumns:
    """Looks for dates or times of day in the first rows of a table's unused columns."""

    def __init__(self, kind: Kind, layout: Layout, options: Options) -> None:
        self._kind, self._options = kind, options
        self._parser = time_parser(layout, options)

    def local_times(self, rows: Rows) -> tuple[Times, Mask]:
        """Return the rows' times on their own clock, and which of them can be read."""
        columns = {
            field: _local(it) for field, it in rows.columns.items() if field in ("time", "date")
        }
        rows = rows._replace(columns=columns, faults={})
        times = self._parser._replace(inferred=InferredFormat()).times(rows, None)
        return times, rows.valid()

    def find_dates(self, columns: Mapping[str, pa.Array]) -> str | None:
        """Return the name of the column that dates the table's times of day, if there is one."""
        names = [name for name, column in columns.items() if are_dates_alone(column)]
        if names[1:]:
            choices = " or ".join(f"date_column={name!r}" for name in names[:3])
            raise Ambiguous(f"the times of day have several columns of dates: say {choices}")
        return names[0] if names else None

    def find_clock(self, header: Header, rows: Rows, columns: Mapping[str, pa.Array]) -> str | None:
        """Return the name of a column with times of day, if the time column has dates alone."""
        is_named = "time_column" in self._options
        if is_named and (header.is_named("time", *DATES) or "date_column" in self._options):
            return None
        days, known = self.local_times(rows)
        if not (columns and known.any()) or (days[known] % DAY).any():
            return None
        dated = rows._replace(columns={"date": rows.columns["time"]})
        has_many = _has_many_a_day(rows, days)
        if self._kind == "bars" and not has_many and np.ptp(days[known]):
            # Daily bars are whole without the stamp of their close, or of their last update.
            columns = {name: it for name, it in columns.items() if are_clocks(it)}
        verdicts = {
            name: self._is_surely_clock(name, dated, it, days, has_many)
            for name, it in columns.items()
        }
        names = [name for name, verdict in verdicts.items() if verdict is not None]
        if not names or (is_named and not has_many):
            return None
        if not names[1:] and verdicts[names[0]] and (has_many or self._kind != "bars"):
            return names[0]
        choices = " or ".join(f"time_column={name!r}" for name in names[:3])
        raise Ambiguous(
            f"{quoted(header.name('time'))} has dates alone, and {quoted(names[0])} seems to hold "
            f"times: say {choices}; if the dates are all, say ignore={','.join(names)!r}"
        )

    def _is_surely_clock(
        self, name: str, dated: Rows, column: pa.Array, days: Times, has_many: bool
    ) -> bool | None:
        """Return True if the column holds these days' times, False if it may, or else `None`."""
        column = spelled_out(column)
        if _mostly_match(column, BARE_CLOCK):  # figures alone might as well be ids or sizes
            words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
            has_time_name = any(_TIME_WORD.fullmatch(word.lower()) for word in words)
            counts = to_numpy(column.cast(pa.float64()), np.float64)
            if has_many and has_time_name and counts.any():
                return False
            is_spaced = (np.abs(np.diff(counts)) > 1).any() and clock_digits(
                column.cast(pa.string())
            )
            return False if has_many and is_spaced and _are_mostly_monotonic(counts, days) else None
        if not (are_clocks(column) or _mostly_match(column, _STAMP)):
            return None
        times, known = self.local_times(dated._replace(columns={**dated.columns, "time": column}))
        if not known.any():
            return False if are_clocks(column) else None
        into = (times - days)[known]
        if not into.any() or (np.abs(into - DAY // 2) > 3 * DAY // 2).any():
            return None
        return bool(known.all()) and _are_mostly_monotonic(times, days)


def _has_many_a_day(rows: Rows, days: Times) -> bool:
    symbols = rows.columns["symbol"].to_pylist() if "symbol" in rows.columns else [None] * len(days)
    return len(set(zip(symbols, days.tolist(), strict=True))) < len(days)


def _are_mostly_monotonic(times: Times, days: Times) -> bool:
    """Return whether the times mostly go one way within each day."""
    steps = np.sign(np.diff(times))[np.diff(days) == 0]
    return bool(min((steps > 0).sum(), (steps < 0).sum()) <= 0.2 * len(steps))


def are_dates_alone(column: pa.Array) -> bool:
    """Return whether the column holds dates with no time of day, in any spelling."""
    return _mostly_match(_local(column), _DATE)


def are_clocks(column: pa.Array) -> bool:
    """Return whether the column holds times of day that are written or typed as such."""
    if pa.types.is_duration(column.type) or pa.types.is_time(column.type):
        return True
    return column.type == pa.string() and all(
        are_clock_times(cells.to_pylist()) for cells in (column.drop_null()[:1], column[:200])
    )


def _mostly_match(column: pa.Array, pattern: str) -> bool:
    """Return whether over nine in ten of the cells match."""
    kind = column.type
    if kind != pa.string() and not pa.types.is_primitive(kind):
        return False
    found = pc.match_substring_regex(column.cast(pa.string()), pattern)
    return bool(found.true_count > 9 * found.false_count)


def _local(column: pa.Array) -> pa.Array:
    return pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
