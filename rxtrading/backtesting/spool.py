"""The bars of a sweep, kept in a temporary file and given back in time order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.joining import floats_of, times_of
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import DAY
from rxtrading.core.timetable import Times
from rxtrading.core.trading_days import Days, days_of, length_in_days
from rxtrading.engine.events import AMOUNTS
from rxtrading.io.market.order.external_sort import ExternalSort

_KEY, _CODE = "sort key", "symbol"


class BarSpool:
    """It also notes what the statistics must know of all bars before they take the first."""

    def __init__(
        self, symbols: Symbols, given: Schema, timezone: str | None, caller: str, split: int | None
    ) -> None:
        """Bars that start before `split` come first, however late they end."""
        self._symbols, self._given, self._split = symbols, given, split
        self._timezone, self._caller = timezone, caller
        self._zone, self._is_daily = timezone, True
        self._clear()

    def _clear(self) -> None:
        self._sort: ExternalSort | None = None
        self._numbers: list[str] = []
        self._once_floats: set[str] = set()
        self.count, self.first_start, self.last_start = 0, MAX_TIME, MIN_TIME
        self.codes: set[int] = set()
        """The codes of the symbols that have bars."""
        self._dates: set[int] = set()
        self._lengths: Counter[int] = Counter()  # of the bars, in days

    def close(self) -> None:
        if self._sort is not None:
            self._sort.close()

    def days_of(self, bars: Columns) -> Days:
        return days_of(bars, self._given, self._timezone, self._caller)

    def outline(self) -> Days:
        """Return one bar of the usual length for each date that has any."""
        dates = np.array(sorted(self._dates), np.int64)
        lengths, counts = np.array(sorted(self._lengths.items()) or [(1, 1)]).T
        median = lengths[counts.cumsum().searchsorted(counts.sum() / 2)]
        return Days(self._zone, self._is_daily, dates, dates * DAY, (dates + median) * DAY)

    def add(self, bars: Columns, due: Times | None) -> None:
        """Keep the bars, to be sorted by when their windows are `due`, or else by their ends."""
        days = self.days_of(bars)
        if self._given.width is None and not days.daily:
            self._go_by_times(has_windows=due is not None)
        keys = days.ends if due is None else due
        if self._split is not None and due is None:
            keys = np.where(days.starts < self._split, np.minimum(keys, self._split - 1), keys)
        self._note(bars, days)
        arrays = {_KEY: keys, _CODE: bars.codes} | self._typed(bars)
        self._sort = self._sort or ExternalSort(_KEY, [_CODE, *self._numbers])
        self._sort.add(arrays)

    def sorted(self) -> Iterator[tuple[Columns, Times]]:
        """Yield the bars in steps, with their keys. Those with equal keys are in one step."""
        return iter(()) if self._sort is None else self._steps(self._sort, self._once_floats)

    def _steps(self, sort: ExternalSort, once_floats: set[str]) -> Iterator[tuple[Columns, Times]]:
        for arrays, _ in sort.sorted():
            keys, codes = arrays.pop(_KEY), arrays.pop(_CODE)
            for name in once_floats:
                if (array := arrays[name]).dtype == object:  # NumPy has left NaN among objects
                    array[array != array] = None
            yield Columns(Row, self._symbols, codes, arrays), keys

    def _go_by_times(self, *, has_windows: bool) -> None:
        """Take no bar as daily, since one is not. Those so far were sorted by their dates."""
        self._given = replace(self._given, width=1)
        earlier, steps = self._sort, self.sorted()
        if earlier is not None:
            self._clear()
            with closing(earlier):
                for bars, keys in steps:
                    self.add(bars, keys if has_windows else None)

    def _note(self, bars: Columns, days: Days) -> None:
        self.count, self._zone, self._is_daily = self.count + len(bars), days.timezone, days.daily
        self.first_start = min(self.first_start, int(days.starts.min()))
        self.last_start = max(self.last_start, int(days.starts.max()))
        self.codes.update(_counted(bars.codes))
        self._dates.update(_counted(days.dates))
        self._lengths.update(_counted(length_in_days(days.starts, days.ends)))

    def _typed(self, bars: Columns) -> dict[str, NDArray[Any]]:
        """Return the fields. Those that the sort packs must have one type in all bursts."""
        floats = [name for name, array in bars.arrays.items() if array.dtype == np.float64]
        self._once_floats.update(floats)
        types = self._given.types(bars.arrays)
        if self._sort is None:
            self._numbers = [name for name in floats if name in AMOUNTS or types[name] == "float"]
            self._numbers += [
                name
                for name, array in bars.arrays.items()
                if types[name] == "time" and array.dtype == np.int64
            ]
        return bars.arrays | {
            name: (floats_of if name in self._once_floats else times_of)(bars, name)
            for name in self._numbers
        }


def _counted(values: NDArray[Any]) -> dict[int, int]:
    """Count whole numbers that lie close together."""
    least = values.min()
    counts = np.bincount(values - least)
    (present,) = counts.nonzero()
    return dict(zip((present + least).tolist(), counts[present].tolist(), strict=True))
