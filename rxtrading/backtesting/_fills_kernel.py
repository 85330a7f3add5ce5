"""Targets to fills and profit, bar by bar, in one compiled pass."""

from typing import Any

import numpy as np

from rxtrading.system.compiled import kernel

# `filled` is the target that `units` stand for. `close` and `end` are the latest bar's.
ACCOUNT = np.dtype(
    [("target", "f8"), ("filled", "f8"), ("units", "f8"), ("close", "f8"), ("end", "i8")]
)
OUT_OF_ORDER, INFINITE_POSITION, BAD_FILL_PRICE, NO_PNL = 1, 2, 3, 4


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
    accounts: Any,
    results: Any,
) -> tuple[int, int]:
    """Write each bar's target, units, fill price, cost and pnl. Gives the bars done, and a fault.

    `prices` are those at which an order would fill.
    """
    for row in range(len(slots)):
        account, close, position = accounts[slots[row]], closes[row], positions[row]
        if ends[row] <= account.end and (ends[row] < account.end or starts[row] < ends[row]):
            return row, OUT_OF_ORDER
        if np.isinf(position):
            return row, INFINITE_POSITION
        target = account.target if np.isnan(position) else position + 0.0
        ordered = target if at_close else account.target
        units = before = account.units
        if ordered == account.filled:
            price, cost, pnl = np.nan, 0.0, units * (close - account.close)
        else:
            price = prices[row]
            if not 0 < price < np.inf:
                return row, BAD_FILL_PRICE
            units = ordered * size / price
            cost = abs(units - before) * price * cost_bps / 10_000
            pnl = before * (price - account.close) + units * (close - price) - cost
        if not np.isfinite(pnl):
            return row, NO_PNL
        account.target, account.filled, account.units = target, ordered, units
        account.close, account.end = close, ends[row]
        results[0, row], results[1, row], results[2, row] = target, units, price
        results[3, row], results[4, row] = cost, pnl + 0.0
    return len(slots), 0
