"""Whole columns as times: timestamps, counts since 1970, and dates and times written as text.

Arrow casts ISO 8601 text. Other text is parsed by `cells`, and what cannot be read goes into the
rows' `faults`.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rxtrading.core.clock import clock_of
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.time import (
    DAY,
    MICROSECOND,
    MILLISECOND,
    MINUTE,
    PLAUSIBLE_TIMES,
    SECOND,
    day_number,
    format_offset,
    parse_offset,
    parse_zone,
)
from rxtrading.core.timetable import Times
from rxtrading.io.tables.arrays import Mask, nulls, to_numpy, trimmed
from rxtrading.io.tables.cells import (
    BARE_CLOCK,
    DATE_AND_CLOCK,
    OFFSET_AT_END,
    Ambiguous,
    find_date_order,
    parse_date,
    parse_time_of_day,
    quoted,
    without_midnight,
)
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text, by_cell, try_cast

EPOCH_UNITS = {"s": SECOND, "ms": MILLISECOND, "us": MICROSECOND, "ns": 1}

NO_OFFSET = np.iinfo(np.int64).min
"""What `written_offsets` gives for a cell that has none."""
OUT_OF_RANGE = InputError("the time is outside the years 1700 to 2249")
_ROUNDED = Ambiguous("the time is a 32-bit float, which has rounded it: load it with 64 bits")
_PAST_MIDNIGHT = (
    "in that unit the time is more than a day after its date's midnight: "
    "a time of day such as 153000 needs no epoch_unit="
)
_NO_DATE = ": name its column with date_column=, or put it in the file's name, as 2026-03-02"
_EPOCH = r"^(?P<whole>[1-8]?\d{1,18})(?:[.,](?P<fraction>\d{0,9})\d*)?$"
_EXPONENT = r"^\d[.,]\d{1,30}[eE]\+?\d\d?$"
_COMPACT = r"^(19|20)\d{6}(\d{6}(\.?\d{3}|\.\d+)?)?$"
_COMPACT_TIME = r"^(\d{8})[T _-]?(\d\d)(\d\d)(\d\d)[. ]?(\d*)(Z?)$"
_SPELLED_OUT = r"\1 \2:\3:\4.\50\6"
_CLOCK_PARTS = r"^([01]\d|2[0-3])([0-5]\d)([0-5]\d)\.?(\d*)$"
_ZONE_NAME = r" +([A-Z][a-z]{2,}|MET|[A-Z]\w+(?:/[A-Z][\w+-]+)+)$"
_SHORT_FORMS = {  # months, and the French clock
    r"^(\d{4}-\d\d)$": r"\1-01",
    r"(^| )(\d\d?)h(\d\d)$": r"\1\2:\3",
    r"(^| )(\d\d?)h(\d\d)[m:]?(\d\d)s?$": r"\1\2:\3:\4",
}
# In an hour that comes twice, a tick that steps back further than this is in the second one.
_MAX_STEP_BACK = 5 * MINUTE


@dataclass
class InferredFormat:
    """What has been inferred about a table's times. It applies to the rows that follow."""

    date_order: str | None = None
    clock_digits: int | None = None
    """The digits in a time of day with no colons: 6 for 153000, 9 for 153000250, 0 if none."""
    has_local_times: bool = False
    """Whether any time was written with no zone."""
    timezone: str | None = None
    """The zone that the times themselves name."""
    latest_by_symbol: dict[str | None, int] | None = None
    """For bars, each symbol's latest time within an hour that comes twice. `None` for ticks."""


class TimeParser(NamedTuple):
    """The parser of a table's field `time`, together with its field `date` if it has one."""

    timezone: str | None
    date_order: str | None
    epoch_unit: str | None
    dashed_order: str | None = None
    """The order of dates such as 08-11-2021, where the file's format fixes it."""
    inferred: InferredFormat | None = None
    """Filled in as rows are parsed. With `None`, each row is read without regard to the others."""

    def times(self, rows: Rows, previous: int | None) -> Times:
        """Return the rows' times in UTC. `previous` is the time of the row before these."""
        column = rows.columns["time"]
        if column.null_count:
            rows.reject(nulls(column), InputError("the row has no time"))
        if column.type == pa.string() and _zone_named_in(column[0].as_py()):
            return self._in_named_zones(rows, previous)
        column = self._with_colons(rows, self._without_abbreviations(spelled_out(column)))
        times, zoned = self._read(rows, column)
        zone = getattr(rows.columns["date"].type, "tz", None) if "date" in rows.columns else None
        if zone not in (None, "UTC") and self.timezone is None:
            problem = f"the date is in {zone} and the time has no zone: give it with timezone="
            rows.reject(~np.broadcast_to(zoned, times.shape), Ambiguous(problem))
        if self.inferred and not np.all(zoned):
            self.inferred.has_local_times = True
        if times.min() < MIN_TIME or times.max() >= MAX_TIME:
            rows.reject((times < MIN_TIME) | (times >= MAX_TIME), OUT_OF_RANGE)
        if self.timezone is None or np.all(zoned):
            return times
        return self._to_utc(rows, times, ~np.broadcast_to(zoned, times.shape), previous)

    def _in_named_zones(self, rows: Rows, previous: int | None) -> Times:
        """Parse times such as `09:30:00 US/Eastern`, each in the zone that it names."""
        column, inferred = rows.columns["time"], self.inferred or InferredFormat()
        zones = by_cell(rows, pc.replace_substring_regex(column, ".* ", " "), _zone_named_in, "")
        bare = pc.replace_substring_regex(column, _ZONE_NAME, "")
        times, had_local_times = np.zeros(len(column), np.int64), inferred.has_local_times
        for zone in dict.fromkeys(zones.tolist()):
            columns = {**rows.columns, "time": bare if zone else column}
            some = rows._replace(columns=columns).where(zones == zone)
            parser = self._replace(timezone=zone or self.timezone)
            times[zones == zone] = parser.times(some, previous)
        inferred.timezone = inferred.timezone or str(zones[0])
        inferred.has_local_times = had_local_times or not all(zones.tolist())
        return times

    def _without_abbreviations(self, column: pa.Array) -> pa.Array:
        """Strip the abbreviations of the given zone, such as EST and EDT for New York."""
        is_text = column.type == pa.string()
        if not (self.timezone and is_text and (column[0].as_py() or "")[-3:].isalpha()):
            return column
        zone = parse_zone(self.timezone)
        names = {datetime(2024, month, 1, tzinfo=zone).tzname() or "" for month in (1, 7)}
        own = "|".join(name for name in names - {"UTC", "GMT"} if name.isalpha())
        return pc.replace_substring_regex(column, f" ({own})$", "") if own else column

    def _with_colons(self, rows: Rows, column: pa.Array) -> pa.Array:
        """Rewrite times of day such as 153000 as 15:30:00."""
        inferred = self.inferred
        if not inferred or self.epoch_unit or "date" not in rows.columns:
            return column
        may_be_bare = pa.types.is_integer(column.type) or column.type == pa.string()
        if inferred.clock_digits == 0 or not may_be_bare:
            return column
        text = column.cast(pa.string())
        if inferred.clock_digits is None:
            inferred.clock_digits = clock_digits(text)
        if not inferred.clock_digits:
            return column
        bare = pc.match_substring_regex(text, BARE_CLOCK)
        return pc.if_else(bare, _insert_colons(text, inferred.clock_digits), text)

    def _read(self, rows: Rows, column: pa.Array) -> tuple[Times, Mask | bool]:
        """Return the times, and which of them are in UTC already rather than local."""
        kind = column.type
        if pa.types.is_timestamp(kind):
            return _scaled(to_numpy(column, np.int64), EPOCH_UNITS[kind.unit]), bool(kind.tz)
        if pa.types.is_duration(kind):
            since_midnight = _scaled(to_numpy(column, np.int64), EPOCH_UNITS[kind.unit])
            days = rows.columns.get("date", pa.nulls(len(column), pa.string()))
            return self._days(rows, days) + since_midnight, False
        if pa.types.is_floating(kind):
            values = to_numpy(column.cast(pa.float64()), np.float64)
            if kind != pa.float64():
                rows.reject(np.abs(values) > 1 << 24, _ROUNDED)
            values = np.nan_to_num(values, nan=9e18).clip(-9e18, 9e18)
            micros = np.rint(values % 1 * 1e6).astype(np.int64)  # a float holds no more
            return self._epochs(rows, np.floor(values).astype(np.int64), micros * 1000)
        if not pa.types.is_integer(kind):
            column = as_text(column, "time")
            if iso := _parse_iso(column):
                return iso
            if "date" in rows.columns and (clock := _parse_iso(_on_first_day(column))):
                return self._days(rows, rows.columns["date"]) + clock[0], clock[1]
        if (integers := try_cast(column, pa.int64())) is not None:
            whole = to_numpy(integers, np.int64)
            if self.epoch_unit or _plausible_units(whole).all():
                return self._epochs(rows, whole, 0)
        return self._any_text(rows, column.cast(pa.string()))

    def _any_text(self, rows: Rows, text: pa.Array) -> tuple[Times, Mask]:
        """Parse a column whose cells may each have another form."""
        epoch = to_numpy(pc.match_substring_regex(text, _EPOCH), bool)
        if not self.epoch_unit:
            epoch &= ~to_numpy(pc.match_substring_regex(text, _COMPACT), bool)
        exponent = to_numpy(pc.match_substring_regex(text, _EXPONENT), bool)
        times, zoned = np.zeros(len(text), np.int64), np.zeros(len(text), bool)
        rows = rows._replace(columns={**rows.columns, "time": text})
        for some, read in (
            (epoch, self._written_epochs),
            (exponent, self._exponent_epochs),
            (~(epoch | exponent), self._written_dates),
        ):
            if some.any():
                times[some], zoned[some] = read(rows.where(some))
        return times, zoned

    def _written_epochs(self, rows: Rows) -> tuple[Times, Mask | bool]:
        whole, fraction = pc.extract_regex(rows.columns["time"], _EPOCH).flatten()
        parts = whole.cast(pa.int64()), pc.utf8_rpad(fraction, 9, "0").cast(pa.int64())
        return self._epochs(rows, *(to_numpy(part, np.int64) for part in parts))

    def _exponent_epochs(self, rows: Rows) -> tuple[Times, Mask | bool]:
        parts = by_cell(rows, rows.columns["time"], _whole_and_billionths, (0, 0))
        return self._epochs(rows, parts[:, 0], parts[:, 1])

    def _written_dates(self, rows: Rows) -> tuple[Times, Mask | bool]:
        text = pc.replace_substring_regex(rows.columns["time"], _COMPACT_TIME, _SPELLED_OUT)
        day, clock = map(trimmed, pc.extract_regex(text, DATE_AND_CLOCK).flatten())
        if "date" in rows.columns:
            day = pc.coalesce(day, as_dates(rows.columns["date"]))
        if iso := _parse_iso(_on_first_day(clock)):
            return self._days(rows, day) + iso[0], iso[1]
        clocks = by_cell(rows, clock, _utc_time_of_day, (0, 0), "the time ")
        return self._days(rows, day) + clocks[:, 0], clocks[:, 1].astype(bool)

    def _days(self, rows: Rows, column: pa.Array) -> Times:
        """Return the midnight of each date in a column."""

        def day(text: str) -> int:
            text = without_midnight(text)
            usual = self.dashed_order if re.fullmatch(r"\d\d-\d\d-\d{4}", text) else None
            return day_number(parse_date(text, self.date_order or usual or inferred.date_order))

        inferred, column = self.inferred or InferredFormat(), as_dates(column)
        if self.inferred and not (self.date_order or inferred.date_order):
            dates = column.drop_null().unique().to_pylist()
            inferred.date_order = find_date_order(dates)
        hint = _NO_DATE * ("date" not in rows.columns)
        rows.reject(nulls(column), InputError(f"the row has a time of day but no date{hint}"))
        return _scaled(by_cell(rows, column, day, 0), DAY)

    def _epochs(self, rows: Rows, whole: Times, billionths: Any = 0) -> tuple[Times, Mask | bool]:
        """Convert counts since 1970. Beside a date, a small count is one since its midnight."""
        units: Any = EPOCH_UNITS[self.epoch_unit] if self.epoch_unit else _plausible_units(whole)
        for row in np.flatnonzero(units == 0).tolist():
            serial = "date" not in rows.columns and 25_000 < whole[row] < 75_000
            error = Ambiguous(
                f"the time {quoted(rows.columns['time'][row])} is no date, and no epoch time from "
                "1990 to 2099: if it counts from 1970 or midnight, name the unit with epoch_unit="
                + "; if it is a spreadsheet's day number, save the column as dates"
                * bool(serial)
            )
            rows.faults.setdefault(int(rows.lines[row]), error)
        times = _scaled(whole, np.maximum(units, 1)) + billionths * units // SECOND
        if "date" not in rows.columns:
            return times, True
        of_day = (times >= 0) & (times < DAY)
        if (neither := (times >= DAY) & (times < 365 * DAY)).any():
            rows.reject(neither, Ambiguous(_PAST_MIDNIGHT))
        if of_day.any():
            dated = rows.where(of_day)
            times[of_day] += self._days(dated, dated.columns["date"])
        return times, ~of_day

    def _to_utc(self, rows: Rows, times: Times, local: Mask, previous: int | None) -> Times:
        """Convert the times that are marked `local` from the parser's zone to UTC."""
        changes, offsets = clock_of(self.timezone)
        period, after = np.searchsorted(changes, [times.min() - DAY, times.max() + DAY])
        if period == after:  # the clocks do not change anywhere near
            return np.where(local, times - offsets[period - 1], times)
        first = np.searchsorted(changes[1:] + offsets[:-1], times, side="right")
        last = np.searchsorted(changes[1:] + offsets[1:], times, side="right")
        skipped = InputError(f"there is no such time in {self.timezone}: the clocks skipped it")
        rows.reject(local & (first > last), skipped)
        instants = np.where(local, times - offsets[first], times)
        # When the clocks go back an hour comes twice. The order of the rows tells which it is.
        latest = self.inferred and self.inferred.latest_by_symbol
        symbols = rows.columns.get("symbol")
        twice, steps = np.flatnonzero(local & (first < last)).tolist(), np.sign(np.diff(times))
        if falls := steps.sum() < -0.5 * np.count_nonzero(steps):  # the rows run newest first
            twice, previous = twice[::-1], None
            latest = {} if isinstance(latest, dict) else None
        for row in twice:
            later, neighbour = times[row] - offsets[last[row]], row + 1 if falls else row - 1
            before = instants[neighbour] if 0 <= neighbour < len(times) else previous
            if isinstance(latest, dict):
                symbol = None if symbols is None else symbols[row].as_py()
                if instants[row] <= latest.get(symbol, MIN_TIME) < later + DAY:
                    instants[row] = later
                latest[symbol] = int(instants[row])
            elif before is not None and instants[row] < before - _MAX_STEP_BACK:
                instants[row] = later
        return instants


def as_dates(column: pa.Array) -> pa.Array:
    """Return a column of dates as text."""
    days = column.cast(pa.date32()) if pa.types.is_timestamp(column.type) else column
    return as_text(days, "date")


def spelled_out(column: pa.Array) -> pa.Array:
    """Rewrite times such as 2024-03 and 9h30 in full, if the first cell has such a form."""
    first = column[0].as_py() if column.type == pa.string() and len(column) else None
    if first and any(re.search(pattern, first) for pattern in _SHORT_FORMS):
        for pattern, usual in _SHORT_FORMS.items():
            column = pc.replace_substring_regex(column, pattern, usual)
    return column


def cast_times(text: pa.Array) -> pa.Array:
    """Cast a column of counts since 1970, or of ISO 8601 times with one offset or none.

    Any other column stays text. A parser calls this to take the work off the main thread.
    """
    if text.null_count or not len(text):
        return text
    first = text[0].as_py()
    if first.isdigit():
        counts = try_cast(text, pa.int64()) if len(first) >= 10 else None
        return text if counts is None else counts
    offset = re.search(OFFSET_AT_END, first)
    if offset and pc.ends_with(text, offset["offset"]).false_count:
        return text
    zone = format_offset(parse_offset(offset["offset"])) if offset else None
    times = _cast_iso(text, zone)
    return text if times is None else times


def written_offsets(column: pa.Array) -> Times | None:
    """Return the offset from UTC at the end of each cell, or `None` if the first cell has none."""
    is_text = column.type == pa.string()
    if not (is_text and (first := re.search(OFFSET_AT_END, column[0].as_py() or ""))):
        return None
    if not (column.null_count or pc.ends_with(column, first["offset"]).false_count):
        return np.broadcast_to(parse_offset(first["offset"]), len(column))
    found = pc.extract_regex(column, OFFSET_AT_END)
    encoded = found.field(0).dictionary_encode()
    offsets = np.array([*map(parse_offset, encoded.dictionary.to_pylist()), NO_OFFSET])
    return np.where(nulls(found), NO_OFFSET, offsets[to_numpy(encoded.indices, np.int32, -1)])


def _utc_time_of_day(text: str) -> tuple[int, bool]:
    """Return a time of day with any offset taken off, and whether it had one."""
    time, offset = parse_time_of_day(text)
    return time - (offset or 0), offset is not None


def _zone_named_in(text: str | None) -> str:
    if found := re.search(_ZONE_NAME, text or ""):
        with suppress(ParameterError):
            parse_zone(found[1])
            return found[1]
    return ""


def _parse_iso(text: pa.Array) -> tuple[Times, bool] | None:
    """Return ISO 8601 times and whether they have offsets, or `None` if Arrow cannot cast them."""
    for zone in (None, "UTC"):
        if (times := _cast_iso(text, zone)) is not None:
            return to_numpy(times, np.int64), bool(zone)
    return None


def _cast_iso(text: pa.Array, zone: str | None) -> pa.Array | None:
    times = try_cast(text, pa.timestamp("ns", zone))
    # In pyarrow 16, a year that does not fit wraps round.
    return times if times is not None and _has_safe_years(text) else None


def _has_safe_years(text: pa.Array) -> bool:
    """Return whether the years of these ISO 8601 times all fit in 64 bits of nanoseconds."""
    if any(not pc.starts_with(text, century).false_count for century in ("20", "19")):
        return True  # the usual case, found ten times as quickly
    return all("1678" < bound < "2262" for bound in pc.min_max(text).as_py().values())


def _on_first_day(clock: pa.Array) -> pa.Array:
    """Put a date before times of day, so that Arrow can cast them.

    If a cell has no colon, such as `12`, the column is made unreadable instead.
    """
    if pc.match_substring(clock, ":").false_count:
        return pc.binary_replace_slice(clock, 0, 0, "?")
    return pc.binary_replace_slice(clock, 0, 0, "1970-01-01T")


def clock_digits(text: pa.Array) -> int:
    """Return the digits in times of day that have no colons, or 0 if they may be counts."""
    cells = text.drop_null()
    if not pc.match_substring_regex(cells[:100], BARE_CLOCK).true_count:
        return 0
    bare = cells.filter(pc.match_substring_regex(cells, BARE_CLOCK))
    whole = pc.replace_substring_regex(bare, r"\..*", "")
    digits = pc.max(pc.binary_length(whole)).as_py()
    largest = pc.max(whole.cast(pa.int64())).as_py()
    digits += (digits, largest // 10 ** (digits - 1)) in ((5, 9), (8, 9))  # 93000 exceeds a day
    if digits == 4 and not pc.starts_with(whole, "0").true_count:
        return 0
    if digits not in (4, 6, 9):
        return 0
    valid = pc.match_substring(_insert_colons(bare, digits), ":").true_count
    return int(digits) if valid >= 0.9 * len(bare) else 0


def _insert_colons(text: pa.Array, digits: int) -> pa.Array:
    padded = pc.binary_replace_slice(text, 0, 0, "0" * digits)
    padded = pc.replace_substring_regex(padded, rf"^0*(\d{{{digits}}}(\.\d+)?)$", r"\1")
    return pc.replace_substring_regex(pc.utf8_rpad(padded, 6, "0"), _CLOCK_PARTS, r"\1:\2:\3.\40")


def _whole_and_billionths(text: str) -> tuple[int, int]:
    number = Decimal(text.replace(",", "."))
    if len(number.as_tuple().digits) < 10:
        raise InputError(f"the time {quoted(text)} has been rounded, as a spreadsheet does")
    return divmod(int(min(number, Decimal("9e18")).scaleb(9)), SECOND)


def _scaled(counts: Times, unit: Any) -> Times:
    """Return `counts * unit`, clipped to just outside the allowed years so as not to overflow."""
    scaled: Times = counts.clip(MIN_TIME // unit - 1, MAX_TIME // unit + 1)
    if np.any(unit != 1):
        scaled *= unit
    return scaled


def _plausible_units(counts: Times) -> Times:
    """Return, for each count, the one unit that makes it a recent time, or 0."""
    low, high = PLAUSIBLE_TIMES.start, PLAUSIBLE_TIMES.stop
    units = list(EPOCH_UNITS.values())
    return np.select([(counts >= low // unit) & (counts < high // unit) for unit in units], units)
