"""A Turtle system: trade breakouts both ways, and risk 1% of the equity on a stop of two ATRs.

With no arguments it runs on synthetic daily bars. Or give it a file of bars for each symbol.
"""

import sys
from pathlib import Path

from rxtrading import performance, portfolio, read_bars
from rxtrading.indicators import atr, close, high, hold, low, moving

RISK = 0.01  # the share of the equity that is lost at the stop


def above(days):
    return close > moving("max", days).of(high).lag()


def below(days):
    return close < moving("min", days).of(low).lag()


def turtle(entry=20, leave=10):
    """A stop ends the holds, so the next breakout enters again."""
    position = hold(above(entry), below(leave)) - hold(below(entry), above(leave))
    stop = 2 * atr(20)
    return portfolio(position, size=RISK * close / stop, stop=stop, cost_bps=2)


if __name__ == "__main__":
    files = sys.argv[1:] or [Path(__file__).parent / "data" / "bars"]
    result = performance(read_bars(*files, symbol_from_file=True, merge=True).pipe(turtle()))
    print(result.trades.groupby("reason").pnl.agg(["count", "sum"]).round(2), result, sep="\n\n")
