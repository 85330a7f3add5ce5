"""An opening-range breakout on trades. It leaves at the close, on a half day too.

With no arguments it runs on synthetic trades of Thanksgiving week, whose Friday ends at 13:00.
Or give it files of trades, whose times are New York's unless they say otherwise.
"""

import sys

import numpy as np
import pandas as pd

from rxtrading import backtest, bars, from_frame, performance, read_ticks
from rxtrading.indicators import close, high, low, moving, session, where

NEW_YORK = "America/New_York"
RANGE = 30  # minutes after the open

opening = session.minutes_since_open <= RANGE
top = moving("max").of(where(opening, high, None)).ffill()
bottom = moving("min").of(where(opening, low, None)).ffill()

# It holds the side on which the close last left today's range.
side = where(close > top, 1, where(close < bottom, -1, None)).ffill().restart("1d").fill(0)


def traded(trades):
    """Return the backtest's rows. A thin symbol with no last bar leaves at its next open."""
    return trades.pipe(bars("5min", hours="XNYS"), backtest(side, cost_bps=1, flat_at_close=True))


def synthetic_trades():
    """Return random walks that go on through the night and the holiday."""
    times = pd.date_range("2025-11-24", "2025-11-29", freq="20s", tz=NEW_YORK)
    steps = np.random.RandomState(0).normal(0, 0.02, (len(times), 2))
    prices = pd.DataFrame(100 + steps.cumsum(axis=0), times, ["ACME", "BOLT"]).round(2)
    return prices.stack().rename_axis(["time", "symbol"]).reset_index(name="price")


if __name__ == "__main__":
    files = sys.argv[1:]
    trades = read_ticks(*files, timezone=NEW_YORK) if files else from_frame(synthetic_trades())
    result = performance(traded(trades))
    print(result.trades.to_string(index=False), result, sep="\n\n")
