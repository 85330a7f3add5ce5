"""One table's rows as the times, prices and sizes of ticks, bars or quotes."""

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
from rxtrading.io.market import debs
from rxtrading.io.market.adjusting import adjust, factors_of
from rxtrading.io.market.fields import MAIN_PRICE, PRICES, SIZES
from rxtrading.io.market.headers import ADJUSTED, Recognised
from rxtrading.io.market.kept import kept_values
from rxtrading.io.market.labels import Watch
from rxtrading.io.market.plan import Plan
from rxtrading.io.market.widths import are_dates
from rxtrading.io.market.zones import OwnZone
from rxtrading.io.tables.arrays import Mask
from rxtrading.io.tables.cells import Ambiguous
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import OUT_OF_RANGE, InferredFormat, TimeParser
from rxtrading.io.tables.typed_columns import numbers

Arrays = dict[str, NDArray[Any]]

EMPTY_SIDE = -np.inf
"""The price of a side that is gone from the book. NaN leaves the side as it was."""
FACTOR = " factor"
"""Beside bars that are not adjusted: the ratio of the adjusted close to the close."""

_NO_PRICE = 9e18  # where prices are whole numbers, the largest stands for none


class Values:
    """What it cannot read goes into the rows' `faults`."""

    def __init__(self, plan: Plan, found: Recognised) -> None:
        self._plan, (self._kind, self._layout, header) = plan, found
        layout, get = self._layout, plan.options.get
        self.zone: str | None = layout.timezone or get("timezone")
        self.inferred = InferredFormat(stamps={} if self._kind == "bars" else None)
        self.has_own_ends = "end" in header.places
        self.label = get("label") or layout.label or plan.label
        self.divisor: float | None = None
        self.own_zone = OwnZone(plan)
        self._watch = Watch(header.places, bars=self._kind == "bars")
        self._times = TimeParser(
            self.zone,
            get("date_order") or layout.date_order,
            get("epoch_unit") or layout.epoch_unit,
            "dmy" if layout is debs.LAYOUT else None,
            self.inferred,
        )

    def prices(self, rows: Rows, decimal: str | None) -> tuple[Arrays, Mask | None]:
        """The prices, and which bars or quotes have none, if any."""
        prices = {field: _numbers(rows, field, decimal) for field in PRICES[self._kind]}
        if self._layout.price_divisor != 1:
            prices = self._divided(rows, prices)
        if self._kind == "bars" and (prices["open"] == 0).any():
            prices = _without_zeros(prices)
        if self._kind == "ticks" or all(np.isfinite(it.sum()) for it in prices.values()):
            return prices, None
        for field, values in prices.items():
            rows.blame(np.isinf(values), InputError(f"the {field} is infinite"))
        if self._kind == "quotes" and self._layout.whole_quotes:
            return prices, None
        missing = {field: np.isnan(values) for field, values in prices.items()}
        empty = np.all([*missing.values()], axis=0)
        if self._kind == "bars":
            has_range = ~(missing["open"] & missing["high"] & missing["low"])
            for field in "high", "low", "close":
                if field in rows.columns:
                    lacks = missing[field] & (~empty if field == "close" else has_range)
                    rows.blame(lacks, InputError(f"the bar has no {field}"))
        return prices, empty

    def arrays(self, rows: Rows, prices: Arrays, decimal: str | None, latest: int | None) -> Arrays:
        """Every field but the symbol, in the order of the record. Bars may end with `FACTOR`."""
        stamps = self._times.times(rows, latest)
        self.inferred.timezone = self.own_zone.of(rows, stamps) or self.inferred.timezone
        self._watch.check(rows, stamps, prices[MAIN_PRICE[self._kind]])
        fields = prices | {field: self._sizes(rows, field, decimal) for field in SIZES[self._kind]}
        kept = {field.name: kept_values(rows, field, decimal) for field in self._plan.kept}
        if self._kind == "quotes" and self._layout.whole_quotes:
            for side in PRICES["quotes"]:
                is_zero = (fields[side] == 0) & ~(fields[f"{side}_size"] > 0)
                fields[side] = np.where(np.isnan(fields[side]) | is_zero, EMPTY_SIDE, fields[side])
        if self._kind != "bars":
            return {"time": stamps, **fields, **kept}
        rows.blame(prices["high"] < prices["low"], InputError("the high is below the low"))
        if self._plan.options.get("adjusted"):
            fields = adjust(rows, fields, numbers(rows, ADJUSTED, decimal))
        elif ADJUSTED in rows.columns:
            adjusted = numbers(rows._replace(faults={}), ADJUSTED, decimal)
            kept[FACTOR] = factors_of(prices["close"], adjusted)
        start, end, time = self._bounds(rows, stamps)
        return {"start": start, **fields, "end": end, "time": time, **kept}

    def zone_of_days(self, stamps: Times) -> str | None:
        """The zone whose days these stamps go by. One of UTC's has 24 hours in any zone."""
        if self.inferred.has_local_times:
            return self.zone
        for zone in filter(None, (self.zone, self.inferred.timezone)):
            with suppress(ParameterError):
                if are_dates(stamps[:100], zone).all():
                    return zone
        return None

    def _divided(self, rows: Rows, prices: Arrays) -> Arrays:
        if self.divisor is None:
            known = np.concatenate([it[np.abs(it) < _NO_PRICE] for it in prices.values()])
            if not known.any():
                return {field: np.where(it < _NO_PRICE, it, np.nan) for field, it in prices.items()}
            least = self._layout.divided_from
            is_scaled = (
                not least
                or all(_is_whole(rows.columns[it]) for it in prices if it in rows.columns)
                or (np.abs(known).max() >= least and not (known % 1).any())
            )
            self.divisor = self._layout.price_divisor if is_scaled else 1
        return {f: np.where(it < _NO_PRICE, it / self.divisor, np.nan) for f, it in prices.items()}

    def _sizes(self, rows: Rows, field: str, decimal: str | None) -> NDArray[np.float64]:
        sizes = _numbers(rows, field, decimal)
        if field in rows.columns and not (sizes.min() >= 0 and sizes.max() < np.inf):
            rows.blame(np.isinf(sizes), InputError(f"the {field} is infinite"))
            if self._kind != "ticks":  # vendors mark a size that they lack with -1
                sizes = np.where(sizes < 0, np.nan, sizes)
        return sizes

    def _bounds(self, rows: Rows, stamps: Times) -> tuple[Times, Times, Times]:
        if self.has_own_ends:
            end = time = self._other_times(rows, "end")
            if "known" in rows.columns:
                time = self._other_times(rows, "known")
            rows.blame(end < stamps, InputError("the bar ends before it starts"))
            return stamps, end, time
        if self._plan.width is None:
            if self._plan.surveyed:
                rows.blame(np.ones(len(stamps), bool), _NO_WIDTH)
            return stamps, stamps, stamps
        start, end = self._plan.bounds(stamps, self.zone_of_days(stamps))
        if start.min() < MIN_TIME or end.max() >= MAX_TIME:
            rows.blame((start < MIN_TIME) | (end >= MAX_TIME), OUT_OF_RANGE)
        return start, end, end

    def _other_times(self, rows: Rows, field: str) -> Times:
        columns = {**rows.columns, "time": rows.columns[field]}
        parser = self._times._replace(inferred=InferredFormat(self.inferred.date_order))
        return parser.times(rows._replace(columns=columns), None)


_NO_WIDTH = Ambiguous(
    "the first stamps do not show how long a bar is: say so with width=, as in 1min or 1d"
)


@lru_cache(maxsize=1)
def _unknown(length: int) -> NDArray[np.float64]:
    """One column serves all batches of its length."""
    column = np.full(length, np.nan)
    column.flags.writeable = False
    return column


def _numbers(rows: Rows, field: str, decimal: str | None) -> NDArray[np.float64]:
    return numbers(rows, field, decimal) if field in rows.columns else _unknown(len(rows.lines))


def _is_whole(column: pa.Array) -> bool:
    """Whether it is written as whole numbers."""
    if column.type == pa.string():
        return not pc.match_substring_regex(column, r"[.,]|\d[eE]").true_count
    return bool(pa.types.is_integer(column.type) or column.null_count == len(column))


def _without_zeros(prices: Arrays) -> Arrays:
    """Vendors write 0 for an open that they lack, or for all but the close. A spread may be 0."""
    open_, high, low, close = prices.values()
    no_range = (open_ == 0) & (high == 0) & (low == 0) & (close > 0)
    no_open = no_range | ((open_ == 0) & (np.fmin(low, close) > 0))
    gaps = {"open": no_open, "high": no_range, "low": no_range}
    return prices | {field: np.where(gap, np.nan, prices[field]) for field, gap in gaps.items()}
