"""A pair with both legs: when two prices drift apart, buy the cheap one and sell the dear one.

With no arguments it runs on synthetic daily bars. Or give it two files, named for their symbols.
"""

import sys
from pathlib import Path

from rxtrading import performance, portfolio, read_bars
from rxtrading.indicators import across, close, hold, ln, symbol, where, zscore


def pair(first="ACME", second="BOLT", days=60, fill="next_open"):
    """Each leg gets half of the equity. Closes alone need `fill="close"`."""
    stretch = zscore(days).of(ln().of(across.value(close, first) / across.value(close, second)))
    # Both legs read one spread, so they enter and leave together. A `stop=` would end only one.
    side = hold(stretch < -2, stretch > 0) - hold(stretch > 2, stretch < 0)
    leg = where(symbol == first, 1, where(symbol == second, -1, 0))
    return portfolio(side * leg, size=0.5, cost_bps=2, fill=fill)


if __name__ == "__main__":
    sample = Path(__file__).parent / "data" / "bars"
    first, second = map(Path, sys.argv[1:] or [sample / "ACME.csv", sample / "BOLT.csv"])
    days = read_bars(first, second, symbol_from_file=True, merge=True)
    result = performance(days.pipe(pair(first.stem, second.stem)))
    trades = result.trades.sort_values(["start", "symbol"])
    shown = trades[["symbol", "side", "start", "end", "pnl"]].round({"pnl": 2})
    print(shown.to_string(index=False), result, sep="\n\n")
