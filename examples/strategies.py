"""Three forms of strategy for `rxtrading backtest --strategy examples/strategies.py:NAME`."""

from reactivex import compose

from rxtrading import across_symbols, backtest, performance, read_bars, with_indicators
from rxtrading.indicators import close, ema, field, hold, roc, sma, stddev

stretch = (close - sma(20)) / stddev(20)
rebound = hold(stretch < -2, stretch > 0)


def trend(fast=10, slow=30):
    """`sweep` can try its parameters, too."""
    return ema(fast) > ema(slow)


strongest = compose(
    across_symbols(roc(20), place="rank"), with_indicators(position=(field("place") <= 2).fill(0))
)

if __name__ == "__main__":
    synthetic = read_bars("examples/data/bars", symbol_from_file=True, merge=True)
    print(performance(synthetic.pipe(backtest(rebound, cost_bps=2))))
