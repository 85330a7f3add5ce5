"""Targets to fills and profit, bar by bar, in one compiled pass."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel

# `filled` is the target that `units` stand for. `close` and `end` are the latest bar's.
# `valued` and `priced` are whether any bar has had a position, and a price to fill at.
ACCOUNT = np.dtype(
    [
        *((name, "f8") for name in ("target", "filled", "units", "close")),
        *((name, "i8") for name in ("end", "valued", "priced")),
    ]
)
OUT_OF_ORDER, INFINITE_POSITION, BAD_FILL_PRICE, NO_PNL, UNCLEAR_POSITION = 1, 2, 3, 4, 5


@kernel
def fill_orders(
    slots: Any,
    starts: Any,
    ends: Any,
    prices: Any,
    closes: Any,
    positions: Any,
    size: float,
    cost_bps: float,
    at_close: bool,
    keeps: bool,
    unclear: bool,
    accounts: Any,
    results: Any,
) -> tuple[int, int, int]:
    """Write each bar's target, units, fill price, cost and pnl.

    `prices` are those at which an order would fill. With no position the target is 0, unless it
    `keeps` the last, or that is `unclear`. Gives the bars done, a fault, and the bars that had no
    price for an order.
    """
    waits = 0
    for row in range(len(slots)):
        account, close, position = accounts[slots[row]], closes[row], positions[row]
        if ends[row] <= account.end and (ends[row] < account.end or starts[row] < ends[row]):
            return row, OUT_OF_ORDER, waits
        if np.isinf(position):
            return row, INFINITE_POSITION, waits
        valued, priced = not np.isnan(position), not np.isnan(prices[row])
        if unclear and account.valued and not valued:
            return row, UNCLEAR_POSITION, waits
        target = position + 0.0 if valued else account.target if keeps else 0.0
        ordered = target if at_close else account.target
        if ordered != account.filled and account.priced and not priced:
            ordered, waits = account.filled, waits + 1
        units = before = account.units
        if ordered == account.filled:
            price, cost, pnl = np.nan, 0.0, units * (close - account.close)
        else:
            price = prices[row]
            if not 0 < price < np.inf:
                return row, BAD_FILL_PRICE, waits
            units = ordered * size / price
            cost = abs(units - before) * price * cost_bps / 10_000
            pnl = before * (price - account.close) + units * (close - price) - cost
        if not np.isfinite(pnl):
            return row, NO_PNL, waits
        account.target, account.filled, account.units = target, ordered, units
        account.close, account.end = close, ends[row]
        account.valued |= valued
        account.priced |= priced
        results[0, row], results[1, row], results[2, row] = target, units, price
        results[3, row], results[4, row] = cost, pnl + 0.0
    return len(slots), 0, waits
