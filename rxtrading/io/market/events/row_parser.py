"""One table's rows as the times, prices and sizes of ticks, bars or quotes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.timetable import Times
from rxtrading.io.market.columns.by_name import ADJUSTED, CANCELLED, ONLY, HeaderMatch
from rxtrading.io.market.columns.symbols import SymbolWatcher
from rxtrading.io.market.columns.times import time_parser
from rxtrading.io.market.events.adjusted_close import adjust, factors_of
from rxtrading.io.market.events.bar_times import are_dates, are_period_ends, bounds
from rxtrading.io.market.events.kept_columns import kept_values
from rxtrading.io.market.events.symbols import SymbolNaming
from rxtrading.io.market.events.zones import ZoneTracker
from rxtrading.io.market.formats import debs
from rxtrading.io.market.formats.fields import MAIN_PRICE, PRICES, SIZES
from rxtrading.io.market.spec import ReadSpec, Table
from rxtrading.io.tables.arrays import Mask, texts, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import OUT_OF_RANGE, InferredFormat
from rxtrading.io.tables.typed_columns import as_text, numbers

Arrays = dict[str, NDArray[Any]]
Lines = NDArray[np.int64]

NO_PRICES = "no prices"
EMPTY_SIDE = -np.inf
"""The price of a side that is gone from the book. NaN leaves the side as it was."""
FACTOR = " factor"
"""A further column of bars that are not adjusted: the ratio of the adjusted close to the close."""

_NO_PRICE = 9e18  # where prices are whole numbers, the largest stands for none
_NO_WIDTH = Ambiguous(
    "the first stamps do not show how long a bar is: say so with width=, as in 1min or 1d"
)


class RowParser:
    """The parser of one table's rows. What it cannot read goes into the rows' `faults`."""

    def __init__(self, spec: ReadSpec, path: str, table: Table, found: HeaderMatch) -> None:
        self._spec, self.table = spec, table
        self.kind, self.layout, header = found
        self.zone: str | None = self.layout.timezone or spec.options.get("timezone")
        """The zone in which times that have none are read."""
        self.label: str = spec.options.get("label") or self.layout.label or spec.label
        self.has_own_ends = "end" in header.places
        self.inferred = InferredFormat(latest_by_symbol={} if self.kind == "bars" else None)
        self.naming = SymbolNaming(spec, path, found, header.where(table.name))
        self.zone_tracker = ZoneTracker(spec)
        self._divisor: float | None = None
        self._expected = {"close"}  # and the high and the low, once their columns have a value
        self._watcher = SymbolWatcher(header.places, bars=self.kind == "bars")
        self._times = time_parser(self.layout, spec.options)._replace(
            timezone=self.zone,
            dashed_order="dmy" if self.layout is debs.LAYOUT else None,
            inferred=self.inferred,
        )

    def lacking(self) -> dict[str, str]:
        """Return a message for each price and size that the table has no column for."""
        header = self.table.header
        unused = ", ".join(map(quoted, header.unused()[:20]))
        return {
            field: f"{self.table.name} has no {field} column"
            + f": if it is one of the unused {unused}, name it with {field}_column=" * bool(unused)
            for field in (*PRICES[self.kind], *SIZES[self.kind])
            if not header.gives(field)
        }

    def parse(self, rows: Rows, latest: int | None) -> tuple[Rows, Arrays, dict[str, Lines]]:
        """Return the rows that are events, their fields, and the other rows' lines by reason.

        `latest` is the time of the event before these.
        """
        rows, left_out = self._filter(rows)
        if not len(rows.lines):
            return rows, {}, left_out
        prices, empty = self._prices(rows)
        if empty is not None:
            left_out[NO_PRICES], rows = rows.lines[empty], rows.where(~empty)
            prices = {field: values[~empty] for field, values in prices.items()}
            if not len(rows.lines):
                return rows, {}, left_out
        self.naming.check(rows)
        return rows, self._fields(rows, prices, latest), left_out

    def zone_of_days(self, stamps: Times) -> str | None:
        """Return the zone whose days these stamps go by, or `None` for days of 24 hours."""
        if self.inferred.has_local_times:
            return self.zone
        for zone in filter(None, (self.zone, self.inferred.timezone)):
            with suppress(ParameterError):
                if are_dates(stamps[:100], zone).all():
                    return zone
        return None

    def _filter(self, rows: Rows) -> tuple[Rows, dict[str, Lines]]:
        """Leave out the rows that the layout marks as cancelled, or as of another kind."""
        left_out: dict[str, Lines] = {}
        if len(every_line := rows.lines) and "type" in rows.columns:
            rows = debs.rows_of_kind(rows, self.kind, self.table.decimal)
            others = np.ones(len(every_line), bool)
            others[np.searchsorted(every_line, rows.lines)] = False
            left_out["quotes" if self.kind == "ticks" else "other rows"] = every_line[others]
        for name, allowed in self.layout.only.items():
            if ONLY + name in rows.columns:
                wanted = _is_in(rows, ONLY + name, allowed)
                left_out[f"of another {name}"], rows = rows.lines[~wanted], rows.where(wanted)
        for name, marks in self.layout.cancelled.items():
            if CANCELLED + name in rows.columns:
                marked = _is_in(rows, CANCELLED + name, marks)
                lines = np.append(left_out.get("cancelled", rows.lines[:0]), rows.lines[marked])
                left_out["cancelled"], rows = lines, rows.where(~marked)
        return rows, left_out

    def _prices(self, rows: Rows) -> tuple[Arrays, Mask | None]:
        """Return the prices, and a mask of the bars or quotes that have none, if some may."""
        prices = {field: self._numbers(rows, field) for field in PRICES[self.kind]}
        if self.layout.price_divisor != 1:
            prices = self._divided(rows, prices)
        if self.kind == "bars" and (prices["open"] == 0).any():
            prices = _zeros_as_missing(prices)
        if self.kind == "ticks" or all(np.isfinite(it.sum()) for it in prices.values()):
            self._expected.update(prices)
            return prices, None
        for field, values in prices.items():
            rows.reject(np.isinf(values), InputError(f"the {field} is infinite"))
        if self.kind == "quotes" and self.layout.whole_quotes:
            return prices, None
        missing = {field: np.isnan(values) for field, values in prices.items()}
        empty = np.all([*missing.values()], axis=0)
        if self.kind == "bars":
            has_range = ~(missing["open"] & missing["high"] & missing["low"])
            self._expected.update(field for field in prices if not missing[field].all())
            for field in "high", "low", "close":
                if field in self._expected:
                    lacks = missing[field] & (~empty if field == "close" else has_range)
                    rows.reject(lacks, InputError(f"the bar has no {field}"))
        return prices, empty

    def _fields(self, rows: Rows, prices: Arrays, latest: int | None) -> Arrays:
        """Return every field but the symbol, in the record's order. Bars may end with `FACTOR`."""
        decimal, stamps = self.table.decimal, self._times.times(rows, latest)
        self.inferred.timezone = self.zone_tracker.zone_of(rows, stamps) or self.inferred.timezone
        self._watcher.check(rows, stamps, prices[MAIN_PRICE[self.kind]])
        fields = prices | {field: self._sizes(rows, field) for field in SIZES[self.kind]}
        kept = {field.name: kept_values(rows, field, decimal) for field in self._spec.kept}
        if self.kind == "quotes" and self.layout.whole_quotes:
            for side in PRICES["quotes"]:
                is_zero = (fields[side] == 0) & ~(fields[f"{side}_size"] > 0)
                fields[side] = np.where(np.isnan(fields[side]) | is_zero, EMPTY_SIDE, fields[side])
        if self.kind != "bars":
            return {"time": stamps, **fields, **kept}
        rows.reject(prices["high"] < prices["low"], InputError("the high is below the low"))
        if self._spec.options.get("adjusted"):
            fields = adjust(rows, fields, numbers(rows, ADJUSTED, decimal))
        elif ADJUSTED in rows.columns:
            adjusted = numbers(rows._replace(faults={}), ADJUSTED, decimal)
            kept[FACTOR] = factors_of(prices["close"], adjusted)
        start, end, time = self._bar_times(rows, stamps)
        return {"start": start, **fields, "end": end, "time": time, **kept}

    def _numbers(self, rows: Rows, field: str) -> NDArray[np.float64]:
        if field not in rows.columns:
            return _all_nan(len(rows.lines))
        return numbers(rows, field, self.table.decimal)

    def _divided(self, rows: Rows, prices: Arrays) -> Arrays:
        """Divide the prices by the layout's divisor, if the first of them show that it applies."""
        if self._divisor is None:
            known = np.concatenate([it[np.abs(it) < _NO_PRICE] for it in prices.values()])
            if not known.any():
                return {field: np.where(it < _NO_PRICE, it, np.nan) for field, it in prices.items()}
            least = self.layout.divided_from
            is_scaled = (
                not least
                or all(_is_whole(rows.columns[it]) for it in prices if it in rows.columns)
                or (np.abs(known).max() >= least and not (known % 1).any())
            )
            self._divisor = self.layout.price_divisor if is_scaled else 1
        return {f: np.where(it < _NO_PRICE, it / self._divisor, np.nan) for f, it in prices.items()}

    def _sizes(self, rows: Rows, field: str) -> NDArray[np.float64]:
        sizes = self._numbers(rows, field)
        if field in rows.columns and not (sizes.min() >= 0 and sizes.max() < np.inf):
            rows.reject(np.isinf(sizes), InputError(f"the {field} is infinite"))
            if self.kind != "ticks":  # vendors mark a size that they lack with -1
                sizes = np.where(sizes < 0, np.nan, sizes)
        return sizes

    def _bar_times(self, rows: Rows, stamps: Times) -> tuple[Times, Times, Times]:
        """Return each bar's start, its end, and the time at which it became known."""
        spec = self._spec
        if self.has_own_ends:
            end = self._other_times(rows, "end")
            time = self._other_times(rows, "known") if "known" in rows.columns else end
            rows.reject(end < stamps, InputError("the bar ends before it starts"))
            return stamps, end, time
        if spec.width is None:
            if spec.is_complete:
                rows.reject(np.ones(len(stamps), bool), _NO_WIDTH)
            return stamps, stamps, stamps
        zone = self.zone_of_days(stamps)
        if isinstance(spec.width, str) and not spec.given_label and len(stamps) > 2:
            are_ends = are_period_ends(stamps, spec.width, zone)
            if are_ends != (spec.label == "end") and not spec.challenge:
                raise InputError(
                    "some weeks or months are stamped with their first day, and some with their "
                    "last: read them apart, or say label='start' or label='end'"
                )
        start, end = bounds(stamps, spec.width, spec.label, zone, spec.stamps.weekday)
        if start.min() < MIN_TIME or end.max() >= MAX_TIME:
            rows.reject((start < MIN_TIME) | (end >= MAX_TIME), OUT_OF_RANGE)
        return start, end, end

    def _other_times(self, rows: Rows, field: str) -> Times:
        columns = {**rows.columns, "time": rows.columns[field]}
        parser = self._times._replace(inferred=InferredFormat(self.inferred.date_order))
        return parser.times(rows._replace(columns=columns), None)


@lru_cache(maxsize=1)
def _all_nan(length: int) -> NDArray[np.float64]:
    """Return a read-only column, which all batches of this length share."""
    column = np.full(length, np.nan)
    column.flags.writeable = False
    return column


def _is_in(rows: Rows, field: str, values: Sequence[str]) -> Mask:
    """Return which rows have one of these values. Beside an empty cell, pandas writes 8 as 8.0."""
    spelled = texts([*values, *(f"{value}.0" for value in values if value.isdigit())])
    return to_numpy(pc.is_in(as_text(rows.columns[field], field), value_set=spelled), bool)


def _is_whole(column: pa.Array) -> bool:
    """Return whether the column is written as whole numbers."""
    if column.type == pa.string():
        return not pc.match_substring_regex(column, r"[.,]|\d[eE]").true_count
    return bool(pa.types.is_integer(column.type) or column.null_count == len(column))


def _zeros_as_missing(prices: Arrays) -> Arrays:
    """Replace the 0 that vendors write for a missing open or range. A spread's price may be 0."""
    open_, high, low, close = prices.values()
    no_range = (open_ == 0) & (high == 0) & (low == 0) & (close > 0)
    no_open = no_range | ((open_ == 0) & (np.fmin(low, close) > 0))
    gaps = {"open": no_open, "high": no_range, "low": no_range}
    return prices | {field: np.where(gap, np.nan, prices[field]) for field, gap in gaps.items()}
