"""The times of a frame's rows, and the order that they give.

The readers' rules find and parse them. Unlike a reader, `compute` often needs only their order,
so it also takes plain counts, times of day alone, or no times at all.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Codes
from rxtrading.core.time import mistaken_unit
from rxtrading.core.timetable import Times
from rxtrading.io.frames.input_frame import InputFrame, library_of
from rxtrading.io.market.columns.times import are_clocks, are_dates_alone
from rxtrading.io.market.events.grouping import Indices, gaps_between, is_newest_first
from rxtrading.io.market.events.zones import zones_of
from rxtrading.io.market.formats.fields import DATES
from rxtrading.io.tables.arrays import Mask, nulls, plain, to_arrow, to_numpy, with_own_zones
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.header import key_of
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import InferredFormat, TimeParser

_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[-/.]\w{1,3}[-/.]\d{4}")
_DATE_IN_FIGURES = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
_NAT = -(2**63)
_CLOCKS = range(100, 240_001)  # as in 930 and 153000
_ADVICE = "convert the times to datetimes, or drop them to take the rows as they stand"


class FrameTimes:
    """A frame's times. `label` and `date` name their columns, and `keys` sort the rows."""

    def __init__(self, frame: InputFrame, found: dict[str, str]) -> None:
        self.label, self.date = found.get("time"), found.get("date")
        self.column: Any = None
        self.keys: Any = None
        self.rise = False
        """Whether each row is later than the one before."""
        self.gaps: Mask | None = None
        """Which rows have no time, unless all have one."""
        self._frame, self._is_parsed, self._is_clock = frame, False, False
        self._format = InferredFormat()
        self._alternatives: list[Times] = []
        """The other reading of the keys, if the dates could have the day or the month first."""
        others = [label for label in frame.labels[::-1] if label not in found.values()]
        if self.label is None or key_of(self.label) == "t":  # which may name any number
            known = [self.label] if self.label else []
            self.label = next((it for it in (*known, *others) if self._holds_times(it)), None)
        self._is_guess = self.label in others and self.label not in frame.levels
        if self.label is None:
            return
        if not self.date and (self.label in others or key_of(self.label) in map(key_of, DATES)):
            texts = (label for label in others if frame.kind_of(label) == "O")
            if clock := next((label for label in texts if are_clocks(self._head(label))), None):
                self.label, self.date = clock, self.label
        self.column = _as_arrow(frame.column(self.label), self.label)
        if not self.date and others and are_clocks(self.column):
            candidates = (label for label in others if frame.kind_of(label) in "OMiu")
            dates = [label for label in candidates if are_dates_alone(self._head(label))]
            if len(dates) == 1:
                self.date, self._is_guess = dates[0], True
        if self.column.null_count:
            self.gaps = nulls(self.column)
        if self.column.null_count < len(self.column):
            self._read()
        self.rise = self.keys is not None and bool((self.keys[1:] > self.keys[:-1]).all())

    @property
    def repeat(self) -> bool:
        """Whether two rows have the same time."""
        if self.keys is None or self.rise:
            return False
        return bool(
            (self.keys[1:] == self.keys[:-1]).any() or not np.diff(np.sort(self.keys)).all()
        )

    @property
    def are_instants(self) -> bool:
        """Whether the keys are points in time, and not just counts or times of day."""
        if self._is_clock or self._alternatives:
            return False
        is_whole = self.keys.dtype.kind == "i"
        is_count = not (self._is_parsed or pa.types.is_timestamp(self.column.type))
        return is_whole and (not is_count or self.keys.min() > 10**17)

    @property
    def are_local(self) -> bool:
        """Whether the times were written with no zone. Epochs and offsets are instants."""
        if self._is_parsed or self.keys is None:
            return self._format.has_local_times
        return bool(pa.types.is_timestamp(self.column.type) and self.column.type.tz is None)

    def instants(self) -> tuple[Any, Schema]:
        """Return the times as an indicator reads them, and a schema with their zone."""
        if self.keys is None:
            return self._frame.column(str(self.label)), Schema()
        if self._alternatives:
            raise self._ambiguous()
        if self._is_clock:
            raise InputError(f"{self.label!r} has times of day and no dates: add a column 'date'")
        times = self.keys
        if pa.types.is_timestamp(self.column.type) and not self._is_parsed:
            times = _in_nanoseconds(times, self.column.type.unit)
        known = slice(None) if self.gaps is None else ~self.gaps
        zones = zones_of(self.column.drop_null(), times[known])
        schema = Schema(timezone=zones[0]) if len(zones) == 1 else Schema(zones=zones)
        if self.are_local and not zones:
            schema = replace(schema, read_in="")
        return times if self.gaps is None else np.ma.array(times, mask=self.gaps), schema

    def ends(self) -> Any:
        """Return the instants in the frame's column `end`, or `None` if it has none."""
        label = {key_of(each): each for each in self._frame.labels}.get("end")
        return None if label is None else FrameTimes(self._frame, {"time": label}).instants()[0]

    def order(self, codes: Codes | None) -> Indices | None:
        """Return the rows in time order, or `None` if each symbol's already are."""
        if self.keys is None:
            return None
        if codes is not None and len(codes) != len(self.keys):
            raise InputError("the columns must be of one length")
        if self.gaps is not None:
            known = ~self.gaps
            if _time_order(None if codes is None else codes[known], self.keys[known]) is None:
                return None
            raise InputError(
                f"the rows are not in time order, and row {self.gaps.argmax()} has no time in "
                f"{self.label!r}: drop such rows, or fill them in"
            )
        order = None if self.rise else _time_order(codes, self.keys)
        if not all(np.array_equal(order, _time_order(codes, it)) for it in self._alternatives):  # type: ignore[arg-type]
            raise self._ambiguous()
        is_count = not (self._is_parsed or pa.types.is_timestamp(self.column.type))
        if order is not None and (self._is_clock or (is_count and _may_be_clocks(self.keys))):
            raise InputError(f"{self.label!r} goes back, and may hold times of day: {_ADVICE}")
        if order is not None and self._is_guess and _time_order(codes, -self.keys) is not None:
            raise InputError(
                f"the rows are not in the order of {self.date or self.label!r}: if it holds "
                "their times, rename it 'date'; if not, drop it"
            )
        return order

    def _read(self) -> None:
        """Set the keys. Timestamps and counts serve as they are, and the rest is parsed."""
        column, kind = self.column, self.column.type
        if pa.types.is_timestamp(kind):
            self.keys = to_numpy(column, np.int64)
            return
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        if not self.date and is_number and not _are_epochs(column.drop_null()[:3].to_pylist()):
            whole = pa.types.is_integer(kind)
            column = column.cast(pa.int64() if whole else pa.float64(), safe=False)
            self.keys = to_numpy(column, np.int64 if whole else np.float64)
            return
        self._is_parsed = True
        columns = {"time": column}
        if self.date:
            columns["date"] = _as_arrow(self._frame.column(self.date), self.date)
            if len(columns["date"]) != len(column):
                raise InputError("the columns must be of one length")
        self.keys, fault = self._parsed(columns, None)
        if isinstance(fault, Ambiguous):
            readings = [self._parsed(columns, order) for order in ("dmy", "mdy")]
            if valid := [times for times, fault in readings if fault is None]:
                self.keys, self._alternatives, fault = valid[0], valid[1:], None
        if fault is None:
            return
        if not self.date and are_clocks(column):
            days = pa.repeat("1970-01-01", len(column))
            self.keys, fault = self._parsed({**columns, "date": days}, None)
            self._is_clock = not pa.types.is_duration(kind)
            if fault is None:
                return
        cause = re.split(r": (?=\w+ .*=)", str(fault))[0]  # the readers' options do not apply
        raise InputError(
            f"the rows cannot be put in order by {self.label!r}, as {cause}: {_ADVICE}"
        )

    def _parsed(self, columns: dict[str, Any], order: str | None) -> tuple[Times, Exception | None]:
        """Return the times in this order of day and month, and the first fault, if any."""
        count = len(self.column)
        rows = Rows(dict(columns), np.arange(count), {}, count)
        zone = getattr(columns["date"].type, "tz", None) if "date" in columns else None
        self._format = InferredFormat()
        times = TimeParser(zone, order, None, inferred=self._format).times(rows, None)
        faults = (it for row, it in rows.faults.items() if self.gaps is None or not self.gaps[row])
        return times, next(faults, None)

    def _ambiguous(self) -> InputError:
        return InputError(
            f"the dates in {self.date or self.label!r} could have the day or the month first: "
            "convert them to datetimes"
        )

    def _holds_times(self, label: str) -> bool:
        kind = self._frame.kind_of(label)
        if kind == "M":
            return True
        if not (kind == "O" or label == self.label):
            return False
        first = next((cell.as_py() for cell in self._head(label) if cell.is_valid), None)
        if isinstance(first, int | float) and label == self.label:
            return first >= 10**9
        return bool(_DATE.match(str(first)))

    def _head(self, label: str) -> pa.Array:
        """Return a column's first values, as text if they are not of one type."""
        column = self._frame.column(label)
        first = getattr(column, "array", column)[:20]
        try:
            return _as_arrow(first, label)
        except InputError:
            return pa.array(map(str, first))


def _time_order(codes: Codes | None, times: Any) -> Indices | None:
    """Return the rows in time order, or `None` if each symbol's already are."""
    falls = times[1:] < times[:-1]
    if not falls.any():
        return None
    if codes is None:
        codes = np.zeros(len(times), np.int32)
    elif (codes[1:] >= codes[:-1]).all() and (codes[1:] > codes[:-1])[falls].all():
        return None  # one symbol after another
    elif (gaps_between(codes, times) >= 0).all():
        return None
    if (gaps_between(codes, times) <= 0).all() or is_newest_first(codes, times, bars=False):
        return len(times) - 1 - np.argsort(times[::-1], kind="stable")  # ties are reversed too
    return np.argsort(times, kind="stable")


def _in_nanoseconds(times: Times, unit: str) -> Times:
    if unit == "ns":
        return times
    scale = int(np.timedelta64(1, unit) // np.timedelta64(1, "ns"))  # type: ignore[call-overload]
    if max(-int(times.min()), int(times.max())) * scale >= 2**63:
        raise InputError("the times must be within the years 1678 to 2261")
    return times * scale


def _may_be_clocks(numbers: Any) -> bool:
    return int(numbers.min()) in _CLOCKS and int(numbers.max()) in _CLOCKS


def _are_epochs(first: list[Any]) -> bool:
    """Return whether these numbers are dates, or epoch times in a unit other than ns."""
    whole = [int(it) for it in first if abs(it) < 2**63]
    return any(mistaken_unit(it) or _DATE_IN_FIGURES.fullmatch(str(it)) for it in whole)


def _without_copying(times: Any) -> Any:
    """Return datetimes as Arrow's, if none is missing. Its own search for NaT is slow."""
    if library_of(times) not in ("numpy", "pandas") or np.ma.isMA(times) or times.ndim != 1:
        return times
    kind = pa.array(getattr(times, "array", times)[:0], from_pandas=True).type
    if not pa.types.is_timestamp(kind):
        return times
    counts = np.asarray(times, f"M8[{kind.unit}]").view(np.int64)
    return to_arrow(counts).view(kind) if counts.min(initial=0) > _NAT else times


def _as_arrow(column: Any, label: str) -> Any:
    if str(getattr(column, "dtype", "")).startswith("period"):
        column = getattr(column, "dt", column).to_timestamp()
    try:
        if library_of(column) == "polars":
            column = column.to_arrow()
        if getattr(getattr(column, "dtype", None), "kind", None) == "M":
            column = _without_copying(column)
        if not isinstance(column := with_own_zones(column), pa.Array | pa.ChunkedArray):
            column = pa.array(column, from_pandas=True)
        return plain(column)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"the column {label!r} is not of one type: {error}") from None
