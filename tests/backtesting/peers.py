"""backtesting.py, set to our rules. The benchmark runs it too."""

import contextlib
import io
import warnings


def by_backtesting_py(frame, targets, size, cost_bps, capital):
    """Its stats for a frame of bars with a time index, and a target for each bar.

    It trades whole units, so `size` must be huge. It takes a number of units and not an amount
    of money, so the strategy is told the price at which its order will fill.
    """
    from backtesting import Backtest, Strategy

    next_opens = frame.open.shift(-1).to_numpy()

    class Follow(Strategy):
        held = 0

        def init(self):
            pass

        def next(self):
            now = len(self.data) - 1
            if targets[now] != self.held and now + 1 < len(targets):
                self.held = targets[now]
                self.position.close()
                if self.held:
                    order = self.buy if self.held > 0 else self.sell
                    order(size=round(size / next_opens[now]))

    prices = frame[["open", "high", "low", "close"]].rename(columns=str.title)
    # It warns of a trade that is still open at the end, and draws a progress bar.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        return Backtest(prices, Follow, cash=capital, commission=cost_bps / 10_000).run()
