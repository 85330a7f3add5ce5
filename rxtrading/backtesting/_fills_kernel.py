"""The compiled kernel that turns target positions into fills and profit, bar by bar."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel

# `filled` is the target at which `units` were bought. `close` and `end` are those of the latest
# bar. `valued` is whether any bar has had a position, and `priced` whether any had a fill price.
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
    forward_fill: bool,
    refuse_gaps: bool,
    accounts: Any,
    results: Any,
) -> tuple[int, int, int]:
    """Write each bar's target, units, fill price, cost and pnl to `results`.

    `prices` are those at which an order would fill. A missing position makes the target 0; with
    `forward_fill` it keeps the last target, and with `refuse_gaps` it is an error. Return the
    number of bars done, an error code or 0, and the number of orders delayed for lack of a price.
    """
    delayed = 0
    for row in range(len(slots)):
        account, close, position = accounts[slots[row]], closes[row], positions[row]
        if ends[row] <= account.end and (ends[row] < account.end or starts[row] < ends[row]):
            return row, OUT_OF_ORDER, delayed
        if np.isinf(position):
            return row, INFINITE_POSITION, delayed
        valued, priced = not np.isnan(position), not np.isnan(prices[row])
        if refuse_gaps and account.valued and not valued:
            return row, UNCLEAR_POSITION, delayed
        target = position + 0.0 if valued else account.target if forward_fill else 0.0
        ordered = target if at_close else account.target
        if ordered != account.filled and account.priced and not priced:
            ordered, delayed = account.filled, delayed + 1
        units = before = account.units
        if ordered == account.filled:
            price, cost, pnl = np.nan, 0.0, units * (close - account.close)
        else:
            price = prices[row]
            if not 0 < price < np.inf:
                return row, BAD_FILL_PRICE, delayed
            units = ordered * size / price
            cost = abs(units - before) * price * cost_bps / 10_000
            pnl = before * (price - account.close) + units * (close - price) - cost
        if not np.isfinite(pnl):
            return row, NO_PNL, delayed
        account.target, account.filled, account.units = target, ordered, units
        account.close, account.end = close, ends[row]
        account.valued |= valued
        account.priced |= priced
        results[0, row], results[1, row], results[2, row] = target, units, price
        results[3, row], results[4, row] = cost, pnl + 0.0
    return len(slots), 0, delayed
