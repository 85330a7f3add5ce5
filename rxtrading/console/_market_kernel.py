"""What the console does for every tick and bar. A place of -1 is a symbol that it leaves out."""

from functools import partial
from typing import Any

from numba import types

from rxtrading.core.system.compiled import kernel

_PLACES = types.Array(types.int32, 1, "C", readonly=True)
_CODES = types.Array(types.int32, 1, "A", readonly=True)
_PRICES = types.Array(types.float64, 1, "A", readonly=True)
_TABLE, _TABLES, _COUNTS = types.float64[:, ::1], types.float64[:, :, ::1], types.int64[::1]


@partial(kernel, signature=(_PLACES, _CODES, _PRICES, _TABLE))
def note_prices(places: Any, codes: Any, prices: Any, quotes: Any) -> None:
    """`quotes` has each symbol's last price, the price it is compared with, and its trades."""
    for row in range(len(codes)):
        place, price = places[codes[row]], prices[row]
        if place >= 0 and 0 < price < 1e308:
            if not quotes[place, 2]:
                quotes[place, 1] = price
            quotes[place, 0] = price
            quotes[place, 2] += 1


@partial(kernel, signature=(_PLACES, _CODES, _TABLE, _TABLES, _TABLE, _COUNTS, types.int64))
def note_bars(
    places: Any, codes: Any, bars: Any, rings: Any, firsts: Any, counts: Any, summed: int
) -> None:
    """Add `bars`, a field a line with the start and the time first, to each symbol's ring.

    A bar that is seen again replaces itself, and an older one is passed over. The field `summed`,
    unless it is -1, is kept as a running total.
    """
    depth = rings.shape[1]
    for row in range(len(codes)):
        place = places[codes[row]]
        if place < 0:
            continue
        count = counts[place]
        if count:
            start, time = rings[place, (count - 1) % depth, :2]
            if bars[0, row] < start:
                continue
            count -= bars[0, row] == start and bars[1, row] == time
        for field in range(len(bars)):
            rings[place, count % depth, field] = bars[field, row]
        if count and summed >= 0:
            rings[place, count % depth, summed] += rings[place, (count - 1) % depth, summed]
        if not count:
            for field in range(len(bars)):
                firsts[place, field] = bars[field, row]
        counts[place] = count + 1
