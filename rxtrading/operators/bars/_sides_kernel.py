"""The compiled kernel that turns quotes into prices. A one-sided quote keeps the other side."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel


@kernel
def price_quotes(
    slots: Any,
    bids: Any,
    asks: Any,
    side: int,
    carries: bool,
    lowest: float,
    book: Any,
    prices: Any,
) -> None:
    """Fill `prices` with bids, asks or mids, for a `side` of 0, 1 or 2. NaN means no price."""
    for row in range(len(slots)):
        slot = slots[row]
        if not (carries and np.isnan(bids[row])):
            book[slot, 0] = bids[row]
        if not (carries and np.isnan(asks[row])):
            book[slot, 1] = asks[row]
        bid, ask = book[slot, 0], book[slot, 1]
        if np.isnan(bids[row]) and np.isnan(asks[row]):
            prices[row] = np.nan
        elif side < 2:
            prices[row] = book[slot, side]
        else:
            prices[row] = (bid + ask) / 2 if bid > lowest and ask > lowest else np.nan
