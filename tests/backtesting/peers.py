"""backtesting.py and vectorbt, set to our rules. The benchmark runs the first too."""

import contextlib
import io
import warnings


def by_backtesting_py(frame, targets, size, cost_bps, capital, stops=None, takes=None):
    """Its stats for a frame of bars with a time index, and a target for each bar.

    It trades whole units, so `size` must be huge. It takes a number of units and not an amount
    of money, and levels as prices and not as distances. So the strategy is told the price at
    which its order will fill.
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
                    price = next_opens[now]
                    stop = None if stops is None else price - self.held * stops[now]
                    take = None if takes is None else price + self.held * takes[now]
                    # As arguments, levels that a gap puts beyond this close would be refused.
                    order(size=round(size / price))._replace(sl_price=stop, tp_price=take)

    prices = frame[["open", "high", "low", "close"]].rename(columns=str.title)
    # It warns of a trade that is still open at the end, and draws a progress bar.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        return Backtest(prices, Follow, cash=capital, commission=cost_bps / 10_000).run()


def by_vectorbt(opens, closes, weights, fill, cost_bps, cash):
    """Its portfolio for frames with a column for each symbol. A weight of NaN makes no order.

    It fills an order in the weight's own row, and by default values the portfolio at the orders'
    prices, as we do. `call_seq="auto"` makes it sell before it buys.
    """
    import vectorbt

    return vectorbt.Portfolio.from_orders(
        closes,
        weights,
        size_type="targetpercent",
        price=closes if fill == "close" else opens,
        fees=cost_bps / 10_000,
        init_cash=cash,
        cash_sharing=True,
        group_by=True,
        call_seq="auto",
    )
