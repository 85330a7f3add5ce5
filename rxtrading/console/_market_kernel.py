"""The console's loops over every tick and bar. An index of -1 is a symbol that is left out."""

from functools import partial
from typing import Any

from numba import types

from rxtrading.core.system.compiled import kernel

_INDICES = types.Array(types.int32, 1, "C", readonly=True)
_CODES = types.Array(types.int32, 1, "A", readonly=True)
_PRICES = types.Array(types.float64, 1, "A", readonly=True)
_TABLE, _TABLES, _COUNTS = types.float64[:, ::1], types.float64[:, :, ::1], types.int64[::1]


@partial(kernel, signature=(_INDICES, _CODES, _PRICES, _TABLE))
def record_prices(indices: Any, codes: Any, prices: Any, quotes: Any) -> None:
    """Update each symbol's row of `quotes`: last price, reference price and number of trades."""
    for row in range(len(codes)):
        index, price = indices[codes[row]], prices[row]
        if index >= 0 and 0 < price < 1e308:
            if not quotes[index, 2]:
                quotes[index, 1] = price
            quotes[index, 0] = price
            quotes[index, 2] += 1


@partial(kernel, signature=(_INDICES, _CODES, _TABLE, _TABLES, _TABLE, _COUNTS))
def record_bars(indices: Any, codes: Any, bars: Any, rings: Any, firsts: Any, counts: Any) -> None:
    """Add `bars` to each symbol's ring buffer. Each row is a field, start and time first.

    A bar that is seen again replaces itself, and an older one is skipped.
    """
    depth = rings.shape[1]
    for row in range(len(codes)):
        index = indices[codes[row]]
        if index < 0:
            continue
        count = counts[index]
        if count:
            start, time = rings[index, (count - 1) % depth, :2]
            if bars[0, row] < start:
                continue
            count -= bars[0, row] == start and bars[1, row] == time
        for field in range(len(bars)):
            rings[index, count % depth, field] = bars[field, row]
        if not count:
            for field in range(len(bars)):
                firsts[index, field] = bars[field, row]
        counts[index] = count + 1
