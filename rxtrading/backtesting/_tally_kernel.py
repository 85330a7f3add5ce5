"""The compiled kernel that folds a backtest's rows, in time order, into running totals."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel

TOTALS = np.dtype(
    [
        *((name, "f8") for name in ("capital", "pnl", "costs", "peak", "max_drawdown")),
        *((name, "f8") for name in ("gross", "peak_gross", "won", "lost")),
        *((name, "f8") for name in ("yesterday", "mean", "squares", "downside")),
        *((name, "f8") for name in ("absolute_pnl", "daily_peak", "daily_drawdown")),
        *((name, "i8") for name in ("bars", "held", "trades", "wins", "days", "ruined")),
    ]
)
# A symbol's open trade, which is copied when it closes. `first` and `last` are row numbers.
# `absolute_pnl` sums the absolute gains and losses, which bounds the rounding error in `pnl`.
TRADE = np.dtype(
    [(name, "f8") for name in ("units", "close", "pnl", "costs", "absolute_pnl")]
    + [("first", "i8"), ("last", "i8")]
)
MOMENT_ENDS, DAY_ENDS = 1, 2
ROUNDING = 1e-12


@kernel
def tally(
    slots: Any,
    closes: Any,
    units: Any,
    fill_prices: Any,
    costs: Any,
    pnls: Any,
    marks: Any,
    totals: Any,
    holdings: Any,
    closed: Any,
) -> None:
    """Add rows to `totals[0]`, and copy each trade that closes to `closed` while it has room.

    `marks` is `MOMENT_ENDS` on the last row of each end time, and `DAY_ENDS` on the last of each
    day.
    """
    total = totals[0]
    pnl, absolute_pnl, paid = total.pnl, total.absolute_pnl, total.costs
    gross, held = total.gross, total.held
    for row in range(len(slots)):
        trade, close, after = holdings[slots[row]], closes[row], units[row]
        before, gain, cost = trade.units, pnls[row], costs[row]
        pnl, absolute_pnl, paid = pnl + gain, absolute_pnl + abs(gain), paid + cost
        held += after != 0
        gross += abs(after * close) - abs(before * trade.close)
        if after != before:
            if before != 0 and np.sign(after) != np.sign(before):
                old_gain, old_cost = gain, cost
                if after != 0:  # one fill ends a trade and begins the next
                    price = close if np.isnan(fill_prices[row]) else fill_prices[row]
                    old_cost = cost * abs(before) / abs(after - before)
                    old_gain = before * (price - trade.close) - old_cost
                trade.pnl += old_gain
                trade.costs += old_cost
                trade.last = row
                if abs(trade.pnl) <= ROUNDING * trade.absolute_pnl:
                    trade.pnl = 0.0
                gain, cost = gain - old_gain, cost - old_cost
                if total.trades < len(closed):
                    closed[total.trades] = trade
                total.trades += 1
                total.wins += trade.pnl > 0
                total.won += max(trade.pnl, 0.0)
                total.lost -= min(trade.pnl, 0.0)
            if np.sign(after) != np.sign(before):
                trade.pnl, trade.costs, trade.absolute_pnl, trade.first = 0.0, 0.0, 0.0, row
            trade.units = after
            trade.costs += cost
        trade.pnl += gain
        trade.absolute_pnl += abs(gain)
        trade.close, trade.last = close, row

        if marks[row]:
            equity = total.capital + pnl
            total.peak, total.peak_gross = max(total.peak, equity), max(total.peak_gross, gross)
            if total.peak > 0:
                total.max_drawdown = max(total.max_drawdown, (total.peak - equity) / total.peak)
            if marks[row] == DAY_ENDS:
                if total.yesterday > 0:
                    change = equity / total.yesterday - 1
                    total.days += 1
                    # With Welford's method, equal returns have a deviation of exactly 0.
                    step = change - total.mean
                    total.mean += step / total.days
                    total.squares += step * (change - total.mean)
                    total.downside += min(change, 0.0) ** 2
                    total.daily_peak = max(total.daily_peak, equity)
                    total.daily_drawdown = max(total.daily_drawdown, 1 - equity / total.daily_peak)
                else:
                    total.ruined = 1
                total.yesterday = equity
    total.pnl, total.absolute_pnl, total.costs = pnl, absolute_pnl, paid
    total.gross, total.held = gross, held
    total.bars += len(slots)
