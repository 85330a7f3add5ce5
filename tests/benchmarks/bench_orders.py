"""Stops and portfolios on synthetic bars, against vectorbt with TA-Lib and pandas.

Each library gets the bars in its own shape: ours one long frame, vectorbt a column for each symbol.
We compute all our stats, and vectorbt only those that are compared.
"""

import time
from functools import partial

import numba
import numpy as np
import pandas as pd
import talib

from rxtrading import backtest, performance, portfolio, read_bars, sweep
from rxtrading.indicators import account, across, atr, ema, roc, where
from tests.benchmarks.bench_backtest import (
    CAPITAL,
    COMPARED,
    COST_BPS,
    SIZE,
    lead,
    random_walk,
    timed,
)
from tests.benchmarks.harness import Result, interleaved, peak_bytes

TITLE = "Orders and portfolios"

STOP, TAKE, TRAIL = 2, 6, 3  # in ATRs
CASH, LOOKBACK, LONGEST = 100_000, 250, 60
LEAD = across.demean(across.percentile(roc(LOOKBACK)))


def measure(scale=1):
    yield from stops(1_000_000 // scale)
    yield from monthly(1000 // scale)
    yield from reading_the_account(1000 // scale)
    yield from memory(500_000 // scale)


def with_stops(fast=10, slow=30):
    levels = {"stop": STOP * atr(14), "take": TAKE * atr(14), "trail": TRAIL * atr(14)}
    return backtest(ema(fast) > ema(slow), size=SIZE, cost_bps=COST_BPS, fill="close", **levels)


@numba.njit
def stop_or_trail(context, ranges):
    """vectorbt has one stop, a fraction of the best price. This gives it the nearer of our two."""
    if context.position_now == 0:
        return np.nan, True
    stop = context.init_price - STOP * ranges[context.init_i]
    trail = context.curr_price - TRAIL * ranges[context.init_i]
    return 1 - max(stop, trail) / context.curr_price, True


def stops(count=1_000_000):
    """Both fill at the close. After a fill at the open, vectorbt checks no stop in that bar."""
    import vectorbt  # pytest collects this file without it

    frame = random_walk(count)

    def ours():
        stats = performance(read_bars(frame).pipe(with_stops()), capital=CAPITAL).stats
        return [stats[name] for name in COMPARED]

    def peer():
        high, low, close = (frame[name].to_numpy() for name in ("high", "low", "close"))
        above = talib.EMA(close, 10) > talib.EMA(close, 30)
        ranges = talib.ATR(high, low, close, 14)
        traded = vectorbt.Portfolio.from_signals(
            frame.close,
            above & ~np.roll(above, 1),
            ~above,
            open=frame.open,
            high=frame.high,
            low=frame.low,
            sl_stop=1.0,
            sl_trail=True,
            adjust_sl_func_nb=stop_or_trail,
            adjust_sl_args=(ranges,),
            tp_stop=TAKE * ranges / close,
            size=SIZE,
            size_type="value",
            fees=COST_BPS / 10_000,
            init_cash=CAPITAL,
        )
        closed = traded.trades.closed
        return traded.total_profit(), closed.count(), closed.win_rate(), -traded.max_drawdown()

    what = f"A crossover with stop, take and trail, {count:,} bars, frame to stats"
    took = timed({"ours": ours, "vectorbt": peer}, 7)
    yield Result(f"{what}, against vectorbt with TA-Lib", lead(took, "vectorbt"))


def market(symbols, days):
    """Return the opens and the closes with a column for each symbol, and both as one long frame."""
    steps = np.random.default_rng(0).normal(0, 0.01, (2 * days, symbols))
    prices = 100 * np.exp(steps.cumsum(0))
    dates = pd.bdate_range("2015-01-01", periods=days, name="date", unit="ns")
    names = pd.Index([f"S{number:04}" for number in range(symbols)], name="symbol")
    opens, closes = (pd.DataFrame(prices[first::2], dates, names) for first in (0, 1))
    long = pd.DataFrame({"open": opens.stack(), "close": closes.stack()}).reset_index()
    return opens, closes, long


def rebalanced(frame, weights):
    """`max_gross` is out of reach, since vectorbt does not scale orders down to pay their costs."""
    traded = portfolio(weights, cash=CASH, rebalance="1mo", cost_bps=COST_BPS, max_gross=2)
    stats = performance(read_bars(frame).pipe(traded)).stats
    return [stats[name] for name in ("pnl", "max_drawdown", "sharpe")]


def rebalanced_by_vectorbt(opens, closes, weights):
    """`weights` has a row for each day whose close orders are made at."""
    import vectorbt

    traded = vectorbt.Portfolio.from_orders(
        closes,
        weights.reindex(closes.index).shift(),
        size_type="targetpercent",
        price=opens,
        fees=COST_BPS / 10_000,
        init_cash=CASH,
        cash_sharing=True,
        call_seq="auto",
        freq="1D",
    )
    return traded.total_profit(), -traded.max_drawdown(), traded.sharpe_ratio(year_freq="252D")


def month_ends(dates):
    return dates[:-1][dates.month[:-1] != dates.month[1:]]


def lead_by_pandas(momentum):
    ranks = momentum.rank(axis=1, pct=True)
    return ranks.sub(ranks.mean(axis=1), axis=0)


def scaled(weights):
    return weights.div(weights.abs().sum(axis=1), axis=0)


def monthly(symbols=1000, days=2500):
    opens, closes, frame = market(symbols, days)

    def every_day():
        weights = scaled(lead_by_pandas(closes.pct_change(LOOKBACK)))
        return rebalanced_by_vectorbt(opens, closes, weights.loc[month_ends(closes.index)])

    def once_a_month():
        momentum = closes.pct_change(LOOKBACK).loc[month_ends(closes.index)]
        return rebalanced_by_vectorbt(opens, closes, scaled(lead_by_pandas(momentum)))

    ours = {"ours": lambda: rebalanced(frame, across.scale(LEAD))}
    took = timed(ours | {"every day": every_day, "once a month": once_a_month}, 5)
    yield Result(
        f"{symbols:,} symbols over {days:,} days, ranked long and short, rebalanced monthly, "
        "frame to stats, against pandas' ranks with vectorbt's shared cash",
        lead(took, "every day"),
    )
    yield Result("The same, where pandas ranks only the months' ends", lead(took, "once a month"))


def time_stopped(weights, dates):
    """Set a month's weight to 0 where it has had one sign for `LONGEST` of the `dates`."""
    kept, signs, since = weights.fillna(0).to_numpy(copy=True), 0, 0
    for row, day in zip(kept, dates.get_indexer(weights.index), strict=True):
        row[(signs != 0) & (day - since >= LONGEST)] = 0
        since, signs = np.where(np.sign(row) == signs, since, day), np.sign(row)
    return pd.DataFrame(kept, weights.index, weights.columns)


def reading_the_account(symbols=1000, days=2500):
    """The three trade differently, so each one's answers are compared with vectorbt's."""
    opens, closes, frame = market(symbols, days)
    dates = closes.index
    leads = lead_by_pandas(closes.pct_change(LOOKBACK).loc[month_ends(dates)])
    is_stale = account.bars_held >= LONGEST
    positions = {
        "without": (across.scale(LEAD), scaled(leads)),
        "after": (
            where(is_stale, 0, across.scale(LEAD)),
            time_stopped(scaled(leads), dates),
        ),
        "within": (
            across.scale(where(is_stale, 0, LEAD)),
            scaled(time_stopped(leads, dates)),
        ),
    }

    def entrant(position, weights):
        expected = rebalanced_by_vectorbt(opens, closes, weights)
        return lambda: np.testing.assert_allclose(rebalanced(frame, position), expected, 1e-7)

    entrants = {name: entrant(*each) for name, each in positions.items()}
    took = interleaved(entrants, 5, clock=time.process_time)
    for name, what in [
        ("after", "That portfolio with a time stop that reads `account`: time against none"),
        ("within", "The same with `account` inside `across`, to scale what is left"),
    ]:
        ratio = took[name] / took["without"]
        yield Result(what, f"{ratio:.1f}× ({took[name]:.3f} s against {took['without']:.3f} s)")


def peaks(run, frames):
    """Return the most that `run` allocates at once on each frame, which is itself left out."""
    run(frames[0])  # it compiles
    return ", then ".join(f"{peak_bytes(partial(run, frame)) / 1e6:,.0f} MB" for frame in frames)


def memory(count=500_000):
    def stats(frame):
        return performance(read_bars(frame).pipe(with_stops()), capital=CAPITAL).stats

    def swept(frame):
        grid = {"fast": range(5, 25, 5), "slow": range(30, 80, 10)}
        return sweep(read_bars(frame), with_stops, grid, capital=CAPITAL)

    growth = f"{count:,} bars, then ten times as many"
    walks = [random_walk(count), random_walk(10 * count)]
    yield Result(f"Peak memory of `performance(...).stats`: {growth}", peaks(stats, walks))
    markets = [market(count // 500, days)[2] for days in (500, 5000)]
    figure = peaks(lambda frame: rebalanced(frame, across.scale(LEAD)), markets)
    yield Result(f"The same for the monthly portfolio: {growth}", figure)
    yield Result(f"Peak memory of a `sweep` of 20 pairs: {growth}", peaks(swept, walks))
