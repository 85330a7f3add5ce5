"""The bars of a sweep, kept in a temporary file and given back in time order."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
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
from rxtrading.io.market.order.external_sort import Arrays, ExternalSort

_KEY, _CODE = "sort key", "symbol"
_PLAIN = {str, bool, int, float, type(None)}


@dataclass(frozen=True)
class _ObjectReference:
    """Stands in the file for an object of the user's, which pickle would copy or refuse."""

    identity: int


class BarSpool:
    """Bars on disk, with the facts about them all that the statistics need before the first."""

    def __init__(
        self, symbols: Symbols, given: Schema, timezone: str | None, caller: str, split: int | None
    ) -> None:
        """Bars that start before `split` come first, however late they end."""
        self._symbols, self._given, self._split = symbols, given, split
        self._timezone, self._caller = timezone, caller
        self._zone, self._is_daily = timezone, True
        self._kept: dict[int, Any] = {}
        self._clear()

    def _clear(self) -> None:
        self._sort: ExternalSort | None = None
        self._numbers: dict[str, Callable[[Columns, str], NDArray[Any]]] = {}
        self.count, self.first_start, self.last_start = 0, MAX_TIME, MIN_TIME
        self.firsts: dict[int, tuple[int, int]] = {}
        """The date and the start of each symbol's first bar, by its code."""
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
        arrays: Arrays = {**self._typed(bars), _KEY: keys, _CODE: bars.codes}
        self._sort = self._sort or ExternalSort(_KEY, [_CODE, *self._numbers])
        self._sort.add(arrays)

    def sorted(self) -> Iterator[tuple[Columns, Times]]:
        """Yield the bars in steps, with their keys. Those with equal keys are in one step."""
        return iter(()) if self._sort is None else self._steps(self._sort)

    def _steps(self, sort: ExternalSort) -> Iterator[tuple[Columns, Times]]:
        for arrays, _ in sort.sorted():
            keys, codes = arrays.pop(_KEY), arrays.pop(_CODE)
            yield Columns(Row, self._symbols, codes, _mapped(self._restored, arrays)), keys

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
        if _counted(bars.codes).keys() - self.firsts.keys():
            for code, row in zip(*np.unique(bars.codes, return_index=True), strict=True):
                self.firsts.setdefault(int(code), (days.dates[row], days.starts[row]))
        self._dates.update(_counted(days.dates))
        self._lengths.update(_counted(length_in_days(days.starts, days.ends)))

    def _typed(self, bars: Columns) -> Arrays:
        """Return the fields. Those that the sort packs must have one type in all bursts."""
        if self._sort is None:
            types = self._given.types(bars.arrays) | dict.fromkeys(AMOUNTS, "float")
            self._numbers = {
                name: floats_of if types[name] == "float" else times_of
                for name, array in bars.arrays.items()
                if (types[name], array.dtype.name) in (("float", "float64"), ("time", "int64"))
            }
        numbers = {name: read(bars, name) for name, read in self._numbers.items()}
        return _mapped(self._stored, bars.arrays | numbers)

    def _stored(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        self._kept[id(value)] = value
        return _ObjectReference(id(value))

    def _restored(self, value: Any) -> Any:
        if type(value) is _ObjectReference:
            return self._kept[value.identity]
        return value if value == value else None  # from a burst in which the field was floats


def _mapped(change: Callable[[Any], Any], arrays: Arrays) -> Arrays:
    """Change each value of the columns that hold objects."""
    return {
        name: np.fromiter(map(change, array), object) if array.dtype == object else array
        for name, array in arrays.items()
    }


def _counted(values: NDArray[Any]) -> dict[int, int]:
    """Count whole numbers that lie close together."""
    least = values.min()
    counts = np.bincount(values - least)
    (present,) = counts.nonzero()
    return dict(zip((present + least).tolist(), counts[present].tolist(), strict=True))
