"""The engine against the fastest peer at each job: the median and range of five processes.

`python -m tests.benchmarks.bench_speed` is one of those processes, and prints its ratios as JSON.
"""

import gc
import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import talib

from rxtrading import compute, read_bars, sweep
from rxtrading import indicators as ours
from rxtrading.core.system.threads import LIMIT, in_threads
from tests.benchmarks import alpha_peers, bench_backtest, catalog
from tests.benchmarks.bench_engine import (
    OURS,
    ROWS,
    SYMBOLS,
    alike,
    by_pandas,
    market,
    same_last_columns,
)
from tests.benchmarks.harness import Result, interleaved
from tests.examples.panels import example

TITLE = "The engine against its peers"
PROCESSES = 5
PERIODS = {"ema": 21, "sma": 33, "rsi": 9, "macd": 12, "bbands": 25, "atr": 11, "max": 40}
CALLS = 100  # of a short series, to a timing

timed = partial(interleaved, clock=time.process_time)


def repeated(call, times):
    for _ in range(times - 1):
        call()
    return call()


def the_seven(length, calls=1):
    """Each call makes its indicator too, as in `ema(21).compute(prices)`."""
    prices, ratios = market(length), []
    for name, period in PERIODS.items():
        data = prices if name == "atr" else prices["close"]
        arrays = prices.values() if name == "atr" else [data]
        make = getattr(ours, name)
        entrants = {
            "ours": lambda make=make, period=period, data=data: make(period).compute(data),
            "TA-Lib": partial(getattr(talib, name.upper()), *arrays, period),
        }
        took = timed({who: partial(repeated, it, calls) for who, it in entrants.items()}, 7, alike)
        ratios.append(took["ours"] / took["TA-Lib"])
    work = f"The seven, one symbol, {length:,} values: time against TA-Lib"
    return {
        work: statistics.geometric_mean(ratios),
        f"The slowest of those on {length:,}": max(ratios),
    }


def the_catalog():
    found = catalog.ratios()
    slowest = sorted(found, key=found.get, reverse=True)
    print(*(f"{name} {found[name]:.1f}" for name in slowest[:6]), sep=", ", file=sys.stderr)
    return {
        f"All {len(found)} on a million values: time against TA-Lib": statistics.geometric_mean(
            found.values()
        ),
        "The slowest of all": found[slowest[0]],
        "The third slowest": found[slowest[2]],
    }


def on_two_cores(run, same, runs):
    def with_threads(count):
        with mock.patch.dict(os.environ, {LIMIT: str(count)}):
            return run()

    took = interleaved({count: partial(with_threads, count) for count in (1, 2)}, runs, same)
    return took[1] / took[2]


def panel(rows, order):
    names = np.array([f"S{n:04}" for n in range(SYMBOLS)])
    frame = pd.DataFrame({"symbol": np.resize(names, rows), **market(rows, SYMBOLS)})
    return (
        frame if order == "time" else frame.sort_values("symbol", kind="stable", ignore_index=True)
    )


def many_symbols():
    found = {}
    for order in ("time", "symbol"):
        run = partial(compute, frame := panel(ROWS, order), **OURS)
        took = timed({"ours": run, "pandas": partial(by_pandas, frame)}, 7, same_last_columns)
        work = f"The seven on {SYMBOLS:,} symbols, sorted by {order}"
        found[f"{work}: speed against pandas with TA-Lib"] = took["pandas"] / took["ours"]
    for work, rows, named in (
        ("The seven", ROWS, OURS),
        ("The seven", 10 * ROWS, OURS),
        (
            "`median` and `ht_dcperiod`",
            ROWS,
            {"middle": ours.median(), "cycle": ours.ht_dcperiod()},
        ),
    ):
        run = partial(compute, panel(rows, "time"), **named)
        work = f"{work} on {SYMBOLS:,} symbols and {rows:,} rows: two cores against one"
        found[work] = on_two_cores(run, pd.DataFrame.equals, 5)
    return found


def the_alphas(symbols=500, days=2000):
    chance, shape = np.random.default_rng(0), (days, symbols)
    close = 100 * np.exp(chance.normal(0, 0.01, shape).cumsum(0))
    open_ = close * np.exp(chance.normal(0, 0.005, shape))
    high = np.maximum(open_, close) * (1 + chance.random(shape) / 100)
    low = np.minimum(open_, close) * (1 - chance.random(shape) / 100)
    arrays = open_, high, low, close, chance.uniform(1e3, 1e6, shape)
    wide = dict(zip(alpha_peers.FIELDS, map(pd.DataFrame, arrays), strict=True))
    frame = pd.DataFrame({name: it.to_numpy().ravel() for name, it in wide.items()})
    frame["date"] = pd.bdate_range("2010", periods=days).repeat(symbols)
    frame["symbol"] = np.tile([f"S{n:03}" for n in range(symbols)], days)
    named = example("alphas.py")["NAMED"]

    def run():
        found = compute(frame, **named)
        return {n: found[f"alpha{n}"].to_numpy().reshape(shape) for n in alpha_peers.NUMBERS}

    def same(first, other):
        """After the warm-up. Rounding orders the near ties of a covariance of ranks either way."""
        alike = (np.isclose(first[n][20:], np.asarray(other[n])[20:], 0, 1e-6) for n in first)
        return all(each.mean() > 0.9 for each in alike)

    peers = {"pandas on wide frames": alpha_peers.by_pandas}
    peers["KunQuant"] = alpha_peers.compiled_by_kunquant()
    took = timed({"ours": run} | {who: partial(it, wide) for who, it in peers.items()}, 3, same)
    work = f"The twelve alphas on {symbols} symbols over {days:,} days"
    return {f"{work}: speed against {who}": took[who] / took["ours"] for who in peers}


def a_sweep(bars=250_000, pairs=400):
    """`bench_backtest` compares its answers with vectorbt's."""
    frame, strategy, grid = (
        bench_backtest.random_walk(bars),
        bench_backtest.crossover,
        bench_backtest.GRID,
    )

    def run():
        return sweep(read_bars(frame), strategy, grid, cost_bps=1)

    average = partial(repeated, partial(talib.EMA, frame.close.to_numpy(), 30), pairs)
    took = timed({"ours": run, "TA-Lib": average}, 3, lambda table, _: len(table) == pairs)
    work = f"A sweep of {pairs} EMA pairs over {bars:,} bars"
    return {
        f"{work}: one pair's time against one TA-Lib EMA": took["ours"] / took["TA-Lib"],
        f"{work}: two cores against one": on_two_cores(run, pd.DataFrame.equals, 3),
    }


def sorted_windows(length=200_000):
    """On a walk and on noise, the latter of which moves most within the window."""
    found, chance = {}, np.random.default_rng(0)
    series = pd.Series(chance.normal(size=length).cumsum()), pd.Series(chance.random(length))
    for period in (20, 2000, 20_000):
        pairs = [
            (ours.median(period), lambda it, n: it.rolling(n).median()),
            (ours.moving("quantile", period, q=0.3), lambda it, n: it.rolling(n).quantile(0.3)),
            (ours.percentile(period, 30), lambda it, n: it.rolling(n).quantile(0.3, "lower")),
            (ours.percentrank(period), lambda it, n: (it.rolling(n + 1).rank("min") - 1) * 100 / n),
        ]
        timings = [
            timed(
                {"ours": partial(made.compute, it), "pandas": partial(peer, it, period)}, 3, alike
            )
            for made, peer in pairs
            for it in series
        ]
        work = f"Four sorted statistics at a period of {period:,}: the least speed against pandas"
        found[work] = min(took["pandas"] / took["ours"] for took in timings)
    return found


def the_machine():
    """What a second core can give here: to separate runs within the cache, and to memory."""
    short, long = market(200_000)["close"], [np.ones(ROWS) for _ in range(12)]
    work = {
        "Separate short runs": partial(
            in_threads, lambda it: it.compute(short)[0][-1], [ours.bbands()] * 40, 2
        ),
        "Filling twelve columns": partial(in_threads, lambda it: it.fill(1), long, 2),
    }
    return {
        f"{name}, for comparison: two cores against one": on_two_cores(run, list.__eq__, 9)
        for name, run in work.items()
    }


def measure():
    command = [sys.executable, "-m", __name__]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(PROCESSES)]
    for work in runs[0]:
        ratios = [run[work] for run in runs]
        figure = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
        yield Result(work, figure)


if __name__ == "__main__":
    gc.freeze()  # or the collection before each timing would take longer than the timing
    found = the_seven(2500, CALLS) | the_seven(ROWS) | the_catalog() | many_symbols()
    print(json.dumps(found | the_alphas() | a_sweep() | sorted_windows() | the_machine()))
