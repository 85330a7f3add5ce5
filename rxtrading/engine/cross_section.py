"""Statistics among the symbols of a window, such as rank and z-score, for many windows at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.engine.column_function import ColumnFunction
from rxtrading.engine.columnar import (
    Cells,
    Column,
    as_array,
    as_floats,
    as_list,
    empty_column,
    taken_or_none,
)
from rxtrading.engine.compiler.shapes import FLOATS, INT, Type, optional

Floats = NDArray[np.float64]
Numbers = NDArray[np.int64]

_WHOLE_NUMBERS = ("rank", "count")
_SIGN = -(2**63)
_ROWS_AT_ONCE = 32768  # this many values stay in the processor's cache


@dataclass(frozen=True)
class CrossSection(ColumnFunction):
    """A statistic of `Groups`. Its inputs are the values, any groups' numbers, and the windows."""

    statistic: str

    across_symbols = True

    def of_columns(self, *columns: Column) -> Column:
        values = self._numbers(columns[0])
        *groups, windows = map(as_array, columns[1:])
        found = empty_column(FLOATS, len(values))
        with np.errstate(all="ignore"):
            for rows in whole_windows(windows, _ROWS_AT_ONCE):
                self._fill(found[rows], values[rows], windows[rows], *(it[rows] for it in groups))
        if self.statistic not in _WHOLE_NUMBERS:
            return found
        cells = np.empty((len(found), 2), np.int64)
        cells[:, 0], cells[:, 1] = np.isnan(found), np.fmax(found, 0)
        return Cells(optional(INT), cells)

    def output_type(self, inputs: Sequence[Type]) -> Type:
        return optional(INT) if self.statistic in _WHOLE_NUMBERS else FLOATS

    def _fill(
        self, found: Floats, values: Floats, windows: Numbers, groups: Numbers | None = None
    ) -> None:
        present, numbers = np.isfinite(values), windows - windows[0]
        if groups is not None:
            present &= groups >= 0
            numbers = numbers * (groups.max() + 1) + groups
        rows: Any = slice(None)
        if not present.all():
            rows, found[:] = np.flatnonzero(present), np.nan
        if len(numbers := numbers[rows]):
            if numbers.max() > 4 * len(numbers):  # most pairs of window and group are empty
                numbers = np.unique(numbers, return_inverse=True)[1]
            result = getattr(Groups(values[rows], numbers, groups is None), self.statistic)
            is_finite = np.isfinite(result)
            found[rows] = result if is_finite.all() else np.where(is_finite, result, np.nan)

    def _numbers(self, column: Column) -> Floats:
        if (floats := as_floats(column)) is not None:
            return floats
        values = as_list(column)
        for value in values:
            if not (value is None or isinstance(value, Real)):
                raise InputError(
                    f"across.{self.statistic} compares numbers, and one value is {value!r:.60}"
                )
        return np.array(values, np.float64)


@dataclass(frozen=True)
class ValueOf(ColumnFunction):
    """The value of one symbol. Its inputs are the values, which rows are its, and the windows."""

    symbol: str

    across_symbols = True

    def of_columns(self, *columns: Column) -> Column:
        values, is_own, windows = columns[0], as_array(columns[1]), as_array(columns[2])
        numbers = windows - windows[:1]
        own_rows = np.full(numbers.max(initial=0) + 1, -1)
        own_rows[numbers[is_own]] = np.flatnonzero(is_own)
        return taken_or_none(values, own_rows[numbers])

    def output_type(self, inputs: Sequence[Type]) -> Type:
        return optional(inputs[0])


def window_numbers(keys: NDArray[Any]) -> Cells:
    """Return the `WINDOW` field for rows that are sorted by these keys of their windows."""
    numbers = np.zeros(len(keys), np.int64)
    np.cumsum(keys[1:] != keys[:-1], out=numbers[1:])
    return Cells(INT, numbers)


def window_order(keys: NDArray[Any], places: NDArray[Any]) -> NDArray[np.intp] | None:
    """Return the rows by window and then by their symbols' `places`, or `None` if they are so.

    Sums are taken in this order, so that their rounding does not depend on how rows arrived.
    """
    is_later, is_same = keys[1:] > keys[:-1], keys[1:] == keys[:-1]
    if (is_later | (is_same & (places[1:] >= places[:-1]))).all():
        return None
    order = np.argsort(keys, kind="stable")
    if (places[1:] >= places[:-1]).all():  # one symbol after another
        return order
    within = window_numbers(keys[order]).array * (places.max() + 1) + places[order]
    return order[np.argsort(within, kind="stable")]


def alphabetical_places(names: Sequence[str]) -> NDArray[np.intp]:
    """Return the place of each name among them all."""
    return np.argsort(sorted(range(len(names)), key=names.__getitem__))


def whole_windows(windows: NDArray[Any], size: int) -> list[slice]:
    """Cut sorted rows into parts of about `size`, and never within a window."""
    firsts = dict.fromkeys(np.searchsorted(windows, windows[::size]).tolist())
    return [slice(*ends) for ends in pairwise([*firsts, len(windows)])]


class Groups:
    """Finite values in groups that are numbered from 0. Each statistic has a value for each row.

    >>> Groups(np.array([5.0, 7.0, 7.0, 1.0]), np.array([0, 0, 0, 1])).rank.tolist()
    [3, 1, 1, 1]
    """

    def __init__(self, values: Floats, groups: Numbers, are_sorted: bool = False) -> None:
        """`are_sorted` says that one group comes after another, and so they count more quickly."""
        self._values, self._groups, self._are_sorted = values, groups, are_sorted
        if are_sorted:
            self._sizes = np.diff(groups.searchsorted(np.arange(groups[-1] + 2)))
        else:
            self._sizes = np.bincount(groups)

    @cached_property
    def count(self) -> Numbers:
        return self._sizes[self._groups]

    @property
    def rank(self) -> Numbers:
        order, _, lasts = self._ties()
        return _unsorted(np.cumsum(self._sizes).repeat(self._sizes) - lasts, order)

    @property
    def percentile(self) -> Floats:
        """The rank from the bottom, as a share. Ties get their mean, as in pandas."""
        (order, firsts, lasts), sizes = self._ties(), self._sizes.astype(np.float64)
        if firsts is lasts and sizes.min() == sizes.max():
            return _unsorted(np.arange(1, sizes[0] + 1) / sizes[0], order.reshape(len(sizes), -1))
        places = firsts.astype(np.float64) if firsts is lasts else (firsts + lasts) / 2
        places -= (np.cumsum(sizes) - sizes - 1).repeat(self._sizes)
        places /= sizes.repeat(self._sizes)
        return _unsorted(places, order)

    @property
    def sum(self) -> Floats:
        return self._totals(self._values)

    @property
    def mean(self) -> Floats:
        origins, _, mean_offsets = self._offsets()
        return origins + mean_offsets

    @property
    def demean(self) -> Floats:
        _, offsets, mean_offsets = self._offsets()
        return offsets - mean_offsets

    @property
    def zscore(self) -> Floats:
        centred = self.demean
        # A power of two changes no digit, and keeps the squares within a float's range.
        centred = np.ldexp(centred, -np.frexp(self._totals(np.abs(centred)))[1])
        return centred / np.sqrt(self._totals(centred**2) / (self.count - 1))

    @property
    def scale(self) -> Floats:
        gross = self._totals(np.abs(self._values))
        return self._values / np.where(np.isfinite(gross), gross, np.nan)

    def _offsets(self) -> tuple[Floats, Floats, Floats]:
        """Measure from one of each group's own values, so that equal ones give exactly 0."""
        origins = np.zeros(len(self._sizes))
        origins[self._groups] = self._values
        origins = origins[self._groups]
        offsets = self._values - origins
        return origins, offsets, self._totals(offsets) / self.count

    def _totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._groups, values)[self._groups], np.float64)

    def _ties(self) -> tuple[Numbers, Numbers, Numbers]:
        """Sort by group and value. Return the order, and the ends of each row's run of equals."""
        places = np.arange(len(self._values))
        order, is_new = self._roughly_sorted(places)
        if is_new.all():
            return order, places, places
        values = self._values[order]
        if (~is_new & (values[1:] < values[:-1])).any():
            close = np.flatnonzero(np.append(~is_new, False) | np.append(False, ~is_new))
            exact = close[np.lexsort((values[close], np.cumsum(np.append(0, is_new))[close]))]
            order[close], values[close] = order[exact], values[exact]
        edges = np.flatnonzero(
            np.concatenate([[True], is_new | (values[1:] != values[:-1]), [True]])
        )
        lengths = np.diff(edges)
        return order, edges[:-1].repeat(lengths), (edges[1:] - 1).repeat(lengths)

    def _roughly_sorted(self, places: Numbers) -> tuple[Numbers, NDArray[np.bool_]]:
        """Return an order by group and by a value's leading bits, and where those change.

        NumPy sorts numbers several times as quickly as it finds an order. So each row is one
        number: its group, as much of its value as fits, and its place.
        """
        sizes, keys = self._sizes, (self._values + 0.0).view(np.int64)
        place_mask = 2 ** len(places).bit_length() - 1
        keys ^= (keys >> 63) | _SIGN  # unsigned, these rise as the floats do
        unsigned = keys.view(np.uint64)
        is_even = self._are_sorted and sizes.min() == sizes.max()  # then each is sorted by itself
        if not is_even:
            unsigned >>= np.uint64(len(sizes).bit_length())
            keys |= self._groups << (64 - len(sizes).bit_length())
        keys &= ~place_mask
        keys |= places
        unsigned.reshape(len(sizes) if is_even else 1, -1).sort()
        is_new = unsigned[1:] ^ unsigned[:-1] > np.uint64(place_mask)
        starts = np.cumsum(sizes)[:-1]
        is_new[starts[(starts > 0) & (starts < len(keys))] - 1] = True
        keys &= place_mask
        return keys, is_new


def _unsorted(values: NDArray[Any], order: Numbers) -> NDArray[Any]:
    result = np.empty(order.size, values.dtype)
    result[order] = values
    return result
