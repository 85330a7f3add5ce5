"""One table's rows as the times, prices and sizes of ticks, bars or quotes."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.model.limits import MAX_TIME, MIN_TIME
from rxtrading.sources.market import debs
from rxtrading.sources.market.fields import PRICES, SIZES
from rxtrading.sources.market.headers import Recognised
from rxtrading.sources.market.kept import kept_values
from rxtrading.sources.market.plan import Plan
from rxtrading.sources.market.widths import Times, are_dates
from rxtrading.sources.tables.arrays import Mask
from rxtrading.sources.tables.cells import Ambiguous
from rxtrading.sources.tables.delimited import Rows
from rxtrading.sources.tables.typed_columns import OUT_OF_RANGE, Habits, TimeParser, numbers
from rxtrading.system.errors import InputError, ParameterError

Arrays = dict[str, NDArray[Any]]

_NO_PRICE = 9e18  # where prices are whole numbers, the largest stands for none


class Values:
    """What it cannot read goes into the rows' `faults`."""

    def __init__(self, plan: Plan, found: Recognised) -> None:
        self._plan, (self._kind, self._layout, header) = plan, found
        layout, get = self._layout, plan.options.get
        self.zone: str | None = layout.timezone or get("timezone")
        self.habits = Habits(stamps={} if self._kind == "bars" else None)
        self.has_own_ends = "end" in header.places
        self.label = get("label") or layout.label or plan.label
        self.divisor: float | None = None
        self._times = TimeParser(
            self.zone,
            get("date_order") or layout.date_order,
            get("epoch_unit") or layout.epoch_unit,
            "dmy" if layout is debs.LAYOUT else None,
            self.habits,
        )

    def prices(self, rows: Rows, decimal: str | None) -> tuple[Arrays, Mask | None]:
        """The prices, and which bars or quotes have none, if any."""
        prices = {field: numbers(rows, field, decimal) for field in PRICES[self._kind]}
        if self._layout.price_divisor != 1:
            prices = self._divided(prices)
        if self._kind == "ticks" or all(np.isfinite(it.sum()) for it in prices.values()):
            return prices, None
        empty = np.all([np.isnan(values) for values in prices.values()], axis=0)
        for field, values in prices.items():
            rows.blame(np.isinf(values), InputError(f"the {field} is infinite"))
            if self._kind == "bars":
                rows.blame(np.isnan(values) & ~empty, InputError(f"the bar has no {field}"))
        return prices, empty

    def arrays(self, rows: Rows, prices: Arrays, decimal: str | None, latest: int | None) -> Arrays:
        """Every field but the symbol, in the order of the record."""
        stamps = self._times.times(rows, latest)
        sizes = {field: self._sizes(rows, field, decimal) for field in SIZES[self._kind]}
        kept = {field.name: kept_values(rows, field, decimal) for field in self._plan.kept}
        if self._kind != "bars":
            return {"time": stamps, **prices, **sizes, **kept}
        rows.blame(prices["high"] < prices["low"], InputError("the high is below the low"))
        if "adjusted close" in rows.columns:
            prices = _adjusted(rows, prices, numbers(rows, "adjusted close", decimal))
        start, end, time = self._bounds(rows, stamps)
        return {"start": start, **prices, **sizes, "end": end, "time": time, **kept}

    def zone_of_days(self, stamps: Times) -> str | None:
        """The zone whose days these stamps go by. One of UTC's has 24 hours in any zone."""
        if self.habits.has_local_times:
            return self.zone
        for zone in filter(None, (self.zone, self.habits.timezone)):
            with suppress(ParameterError):
                if are_dates(stamps[:100], zone).all():
                    return zone
        return None

    def _divided(self, prices: Arrays) -> Arrays:
        if self.divisor is None:
            known = np.concatenate([it[np.abs(it) < _NO_PRICE] for it in prices.values()])
            if not known.any():
                return {field: np.where(it < _NO_PRICE, it, np.nan) for field, it in prices.items()}
            is_scaled = np.abs(known).max() >= self._layout.divided_from
            self.divisor = self._layout.price_divisor if is_scaled else 1
        return {f: np.where(it < _NO_PRICE, it / self.divisor, np.nan) for f, it in prices.items()}

    def _sizes(self, rows: Rows, field: str, decimal: str | None) -> NDArray[np.float64]:
        missing = np.nan if self._kind == "quotes" else 0.0
        if field not in rows.columns:
            return _unknown(len(rows.lines)) if missing else np.zeros(len(rows.lines))
        sizes = numbers(rows, field, decimal)
        if not np.isfinite(sizes).all():
            rows.blame(np.isinf(sizes), InputError(f"the {field} is infinite"))
            sizes = np.nan_to_num(sizes, nan=missing)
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
        parser = self._times._replace(habits=Habits(self.habits.date_order))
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


def _adjusted(rows: Rows, prices: Arrays, adjusted: NDArray[np.float64]) -> Arrays:
    with np.errstate(all="ignore"):
        factor = adjusted / prices["close"]
        rows.blame(~(np.isfinite(factor) & (factor > 0)), InputError("no adjusted close fits"))
        # A price that equals the close must stay equal to it, whatever the rounding.
        return {
            f: np.where(it == prices["close"], adjusted, it * factor) for f, it in prices.items()
        }
