"""Backtests, sweeps and ranks on synthetic bars, against backtesting.py, vectorbt and pandas."""

import time
from itertools import product

import numpy as np
import pandas as pd
import talib

from rxtrading import (
    backtest,
    bars,
    compute,
    only_where,
    performance,
    read_bars,
    sweep,
    synthetic_market,
    to_frame,
    with_indicators,
)
from rxtrading.indicators import across, close, ema, roc
from tests.backtesting.peers import by_backtesting_py
from tests.benchmarks.harness import Result, interleaved, peak_bytes

TITLE = "Backtests and ranks"

# backtesting.py trades whole units, and both peers stop at their cash: so much that neither shows.
SIZE, CAPITAL, COST_BPS = 1e13, 1e15, 1
COMPARED = ["pnl", "trades", "win_rate", "max_drawdown"]
GRID = {"fast": range(5, 45, 2), "slow": range(50, 250, 10)}


def measure(scale=1):
    yield from one_crossover(random_walk(1_000_000 // scale))
    yield from a_sweep(random_walk(250_000 // scale))
    yield from ranks(2000, 500 // scale)
    yield from growth_of_ranks(1_000_000 // scale)


def random_walk(count):
    rng = np.random.default_rng(0)
    prices = 100 * np.exp(rng.normal(0, 3e-4, 2 * count).cumsum())
    opens, closes = prices[::2].copy(), prices[1::2].copy()
    columns = {"open": opens, "high": np.maximum(opens, closes), "low": np.minimum(opens, closes)}
    times = pd.date_range("2020-01-01", periods=count, freq="min", name="time", unit="ns")
    return pd.DataFrame(columns | {"close": closes, "volume": 1.0}, times)


def timed(entrants, runs):
    def same(first, other):
        return np.allclose(first, other, 1e-7, 0, equal_nan=True)

    return interleaved(entrants, runs, same, time.process_time)


def lead(took, peer):
    return f"{took[peer] / took['ours']:.1f}× ({took['ours']:.3g} s against {took[peer]:.3g} s)"


def crossover(fast, slow):
    return ema(fast) > ema(slow)


def by_vectorbt(frame, above):
    """A row of `COMPARED` for each column of `above`, filled at the next open."""
    import vectorbt

    held = np.vstack([np.zeros_like(above[:1]), above[:-1]])
    portfolio = vectorbt.Portfolio.from_signals(
        frame.close,
        held,
        ~held,
        price=frame.open,
        size=SIZE,
        size_type="value",
        fees=COST_BPS / 10_000,
        init_cash=CAPITAL,
    )
    closed = portfolio.trades.closed
    found = portfolio.total_profit(), closed.count(), closed.win_rate(), -portfolio.max_drawdown()
    return np.column_stack(found)


def one_crossover(frame):
    def ours():
        results = read_bars(frame).pipe(backtest(crossover(10, 30), size=SIZE, cost_bps=COST_BPS))
        stats = performance(results, capital=CAPITAL).stats
        return [stats[name] for name in COMPARED]

    def above():
        return talib.EMA(frame.close.to_numpy(), 10) > talib.EMA(frame.close.to_numpy(), 30)

    def backtesting_py():
        stats = by_backtesting_py(frame, above().tolist(), SIZE, COST_BPS, CAPITAL)
        shares = stats["Win Rate [%]"] / 100, -stats["Max. Drawdown [%]"] / 100
        return [stats["Equity Final [$]"] - CAPITAL, stats["# Trades"], *shares]

    what = f"One EMA crossover, {len(frame):,} bars, frame to stats, against"
    took = timed({"ours": ours, "vectorbt": lambda: by_vectorbt(frame, above()[:, None])[0]}, 7)
    yield Result(f"{what} vectorbt with TA-Lib", lead(took, "vectorbt"))
    took = timed({"ours": ours, "backtesting.py": backtesting_py}, 1)
    yield Result(f"{what} backtesting.py with TA-Lib", lead(took, "backtesting.py"))


def a_sweep(frame):
    def ours(bars=frame, grid=GRID):
        options = {"size": SIZE, "cost_bps": COST_BPS, "capital": CAPITAL}
        return sweep(read_bars(bars), crossover, grid, **options)[COMPARED].to_numpy()

    def vectorbt():
        closes, pairs = frame.close.to_numpy(), list(product(*GRID.values()))
        means = {period: talib.EMA(closes, period) for period in {*GRID["fast"], *GRID["slow"]}}
        blocks = (pairs[first : first + 20] for first in range(0, len(pairs), 20))  # to fit memory
        above = (np.array([means[fast] > means[slow] for fast, slow in each]).T for each in blocks)
        return np.vstack([by_vectorbt(frame, each) for each in above])

    def peak(*args):
        return f"{peak_bytes(lambda: ours(*args)) / 1e6:.0f} MB"

    took = timed({"ours": ours, "vectorbt": vectorbt}, 1)
    what = f"A sweep of 400 pairs over {len(frame):,} bars, against vectorbt with TA-Lib"
    yield Result(what, lead(took, "vectorbt"))
    peaks = peak(), peak(frame[: len(frame) // 4]), peak(frame, GRID | {"fast": GRID["fast"][:5]})
    what = "Its peak memory; with a quarter of the bars; with a quarter of the pairs"
    yield Result(what, "; ".join(peaks))


def daily_closes(symbols, days):
    rng = np.random.default_rng(0)
    closes = (100 * np.exp(rng.normal(0, 0.01, (days, symbols)).cumsum(0))).round(2).ravel()
    frame = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], closes))
    frame["time"] = pd.date_range("2020-01-01", periods=days, unit="ns").repeat(symbols)
    frame["symbol"] = np.tile([f"S{number:04}" for number in range(symbols)], days)
    return frame


def ranks(symbols, days):
    frame = daily_closes(symbols, days)

    def ours():
        return compute(frame, place=across.rank(close)).place

    def piped():
        return to_frame(read_bars(frame).pipe(with_indicators(place=across.rank(close)))).place

    def pandas():
        return frame.groupby("time").close.rank(method="min", ascending=False)

    what = f"Rank of {symbols:,} symbols over {len(frame):,} rows, frame to frame, against pandas"
    yield Result(what, lead(timed({"ours": ours, "pandas": pandas}, 5), "pandas"))
    took = timed({"ours": piped, "pandas": pandas}, 5)
    yield Result("The same as a pipeline", lead(took, "pandas"))

    def strongest():
        traded = backtest(across.rank(roc(20)) <= 10, fill="close")
        return performance(read_bars(frame).pipe(traded)).stats["pnl"]

    def by_hand():
        wide = frame.pivot(index="time", columns="symbol", values="close")
        held = ((wide / wide.shift(20) - 1) * 100).rank(axis=1, method="min", ascending=False) <= 10
        units = (held * 10_000 / wide).where(held != held.shift()).ffill()
        return (units.shift() * wide.diff()).sum().sum()

    what = "Hold the ten strongest of those, frame to stats, against pandas for the pnl alone"
    yield Result(what, lead(timed({"ours": strongest, "pandas": by_hand}, 3), "pandas"))


def growth_of_ranks(rows):
    score = across.zscore(ema(5).of(across.rank(roc(2))))

    def on(symbols):
        frame = daily_closes(symbols, rows // symbols)
        return lambda: len(score.compute(frame))

    took = timed({symbols: on(symbols) for symbols in (100, 1000, 10_000, rows // 10)}, 3)
    yield Result(
        f"Two nested cross-sections on {rows:,} rows: a row's time, by the number of symbols",
        ", ".join(f"{each / rows * 1e9:.0f} ns at {count:,}" for count, each in took.items()),
    )

    def peak(ticks):
        closed = synthetic_market(ticks, symbols=500).pipe(bars("1s", watermark="1s"))
        return peak_bytes(lambda: closed.pipe(only_where(score > 99)).subscribe()) / 2**20

    peak(rows)  # it compiles
    figure = f"{peak(rows):.1f} MB, then {peak(10 * rows):.1f} MB"
    yield Result(f"Their peak memory on the bars of {rows:,} ticks, then ten times as many", figure)
