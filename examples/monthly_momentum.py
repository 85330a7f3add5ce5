"""Each month, buy the past year's winners and sell its losers short, weighted by their ranks.

With no arguments it runs on synthetic daily bars. Or give it a file of bars for each symbol.
"""

import sys
from pathlib import Path

from rxtrading import performance, portfolio, read_bars
from rxtrading.indicators import across, close


def momentum(days=252, skipped=21, fill="next_open"):
    """Half of the equity is long, and half short. Closes alone need `fill="close"`."""
    gain = close.lag(skipped) / close.lag(days)
    weights = across.scale(across.demean(across.percentile(gain)))
    return portfolio(weights, rebalance="1mo", cost_bps=5, borrow_bps=50, fill=fill)


if __name__ == "__main__":
    files = sys.argv[1:] or [Path(__file__).parent / "data" / "bars"]
    print(performance(read_bars(*files, symbol_from_file=True, merge=True).pipe(momentum())))
