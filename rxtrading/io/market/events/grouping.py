"""Each symbol's rows within a batch, and the direction in which their times run."""

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.core.timetable import Times

Indices = NDArray[np.intp]


def by_symbol(codes: Codes) -> tuple[Indices, Indices]:
    """Return the rows in the order of their symbols, and where in that order each symbol begins."""
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")  # by radix
    return order, np.flatnonzero(np.diff(codes[order], prepend=-1))


def previous(codes: Codes, values: Times, initial: Times) -> Times:
    """Return each row's value in its symbol's previous row, or for the first `initial[code]`."""
    order, firsts = by_symbol(codes)
    before = np.empty_like(values)
    before[order[1:]] = values[order[:-1]]
    before[order[firsts]] = initial[codes[order[firsts]]]
    return before


def last_rows(codes: Codes) -> tuple[Indices, Indices]:
    """Return the symbols among the rows, and each one's last row."""
    last = np.full(codes.max() + 1, -1)
    last[codes] = np.arange(len(codes))  # where an index repeats, the last value stays
    symbols = np.flatnonzero(last >= 0)
    return symbols, last[symbols]


def gaps_between(codes: Codes, times: Times) -> Times:
    """Return the gap from each time to the same symbol's next."""
    order, _ = by_symbol(codes)
    gaps: Times = np.diff(times[order])[np.diff(codes[order]) == 0]
    return gaps


def is_newest_first(codes: Codes, times: Times, *, bars: bool) -> bool:
    """Return whether the times mostly fall. Among ticks, a few that fall may only be late."""
    if (times[1:] >= times[:-1]).all():
        return False
    gaps = gaps_between(codes, times)
    falling, rising = np.count_nonzero(gaps < 0), np.count_nonzero(gaps > 0)
    return bool(falling > (rising if bars else 1 + 4 * rising))
