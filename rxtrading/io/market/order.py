"""The order of each symbol's times: whether they run newest first, or go back for good."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.limits import MIN_TIME
from rxtrading.core.symbols import Codes
from rxtrading.core.time import DAY, HOUR

Times = NDArray[np.int64]
Places = NDArray[np.intp]

NEVER = MIN_TIME - 4000 * DAY

_STAYING = 3  # ticks in a row that are behind. Fewer are only late, unless no other follows


def by_symbol(codes: Codes) -> tuple[Places, Places]:
    """The rows in the order of their symbols, and where in that order each symbol begins."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")  # by radix
    return order, np.flatnonzero(np.diff(codes[order], prepend=-1))


def last_rows(codes: Codes) -> tuple[Places, Places]:
    """The symbols among the rows, and each one's last row."""
    last = np.full(codes.max() + 1, -1)
    np.maximum.at(last, codes, np.arange(len(codes)))
    symbols = np.flatnonzero(last >= 0)
    return symbols, last[symbols]


def gaps_between(codes: Codes, times: Times) -> Times:
    """From each time to the same symbol's next."""
    order, _ = by_symbol(codes)
    gaps: Times = np.diff(times[order])[np.diff(codes[order]) == 0]
    return gaps


def runs_backwards(codes: Codes, times: Times, *, bars: bool) -> bool:
    """Whether these rows are newest first. Among ticks, a few that fall may only be late."""
    if (times[1:] >= times[:-1]).all():
        return False
    gaps = gaps_between(codes, times)
    falling, rising = np.count_nonzero(gaps < 0), np.count_nonzero(gaps > 0)
    return bool(falling > (rising if bars else 1 + 4 * rising))


class TickOrder:
    """Finds where a symbol's ticks or quotes go back by over an hour, and stay there.

    A symbol has reached a time once two of its ticks in a row have, so a lone tick far ahead
    puts no other behind.
    """

    def __init__(self, saved: Any = None) -> None:
        self._state: Times = np.empty((3, 0), np.int64) if saved is None else np.array(saved)
        """By symbol: its last time, the time that it has reached, and its ticks behind that."""

    def save(self) -> Times:
        return self._state

    def reached(self, code: int) -> int:
        return int(self._state[1, code])

    def left_behind(self) -> int | None:
        """A symbol whose last ticks, more than a lone one, are behind."""
        return next(iter(np.flatnonzero(self._state[2] > 1).tolist()), None)

    def follow(self, codes: Codes, times: Times) -> int | None:
        """Take these ticks in, or else return the row at which they prove to stay behind."""
        if (new := int(codes.max()) + 1 - self._state.shape[1]) > 0:
            self._state = np.hstack([self._state, np.array([[NEVER], [NEVER], [0]]).repeat(new, 1)])
        return None if self._follow_in_order(codes, times) else self._follow_each(codes, times)

    def _follow_in_order(self, codes: Codes, times: Times) -> bool:
        """The usual order needs no sort."""
        if (times[1:] < times[:-1]).any():
            return False
        last, reached, behind = self._state
        symbols, rows = last_rows(codes)
        if times[0] < np.maximum(reached[symbols], last[symbols]).max():
            return False
        earlier = times.copy()
        earlier[rows] = NEVER
        np.maximum.at(last, codes, earlier)
        reached[symbols] = np.maximum(reached[symbols], last[symbols])
        last[symbols], behind[symbols] = times[rows], 0
        return True

    def _follow_each(self, codes: Codes, times: Times) -> int | None:
        last, reached, behind = self._state
        order, firsts = by_symbol(codes)
        times, symbols, ends = times[order], codes[order[firsts]], np.roll(firsts, -1) - 1
        before = np.roll(times, 1)
        before[firsts] = last[symbols]
        marks = np.minimum(times, before)
        marks[firsts] = np.maximum(marks[firsts], reached[symbols])
        bounds = np.append(firsts, len(times))
        falls = np.flatnonzero(marks[1:] < marks[:-1]) + 1
        owners = firsts.searchsorted(falls, side="right") - 1
        for each in np.unique(owners[firsts[owners] != falls]).tolist():
            own = marks[bounds[each] : bounds[each + 1]]
            np.maximum.accumulate(own, out=own)
        runs = np.zeros(len(times), np.int64)
        if (is_behind := times < marks - HOUR).any():
            rows, first = np.arange(len(times)), firsts.repeat(np.diff(bounds))
            since = np.maximum.accumulate(np.where(is_behind, -1, rows))
            runs = np.where(since < first, rows - first + 1 + behind[codes[order]], rows - since)
            if (stays := runs >= _STAYING).any():
                return int(order[stays].min())
        last[symbols], reached[symbols], behind[symbols] = times[ends], marks[ends], runs[ends]
        return None
