"""The other areas' main jobs on small inputs, where the fixed costs of a call weigh most."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd

from rxtrading import compute
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks import bench_backtest, bench_orders, bench_rivals, bench_speed
from tests.benchmarks.harness import Result, interleaved
from tests.support import ROOT

TITLE = "Small inputs"
BARS, SYMBOLS, EVENTS = 2500, 20, 10_000

FRAME = "import pandas as pd; frame = pd.read_csv('examples/data/bars/ACME.csv')\n"
SCRIPTS = {
    "ours": """
from rxtrading import backtest, ema, performance, read_bars
rows = read_bars(frame).pipe(backtest(ema(10) > ema(30), size=1000, fill="close"))
print(round(performance(rows).stats["pnl"], 2))""",
    "vectorbt": """
import talib, vectorbt
above = talib.EMA(frame.close, 10) > talib.EMA(frame.close, 30)
options = {"size": 1000, "size_type": "value", "init_cash": 1e6}
traded = vectorbt.Portfolio.from_signals(frame.close, above, ~above, **options)
print(round(traded.total_profit(), 2))""",
}


def measure():
    yield seven_on_a_frame()
    for work, ratio in bench_speed.the_alphas(200, 250).items():
        yield Result(work, f"{ratio:.2f}×")
    walk = bench_backtest.random_walk(BARS)
    yield from bench_backtest.one_crossover(walk)
    yield from bench_orders.stops(BARS)
    yield next(bench_orders.monthly(SYMBOLS))
    yield next(bench_backtest.a_sweep(walk))
    yield from bench_backtest.ranks(SYMBOLS, BARS)
    yield from the_challenge()
    yield from whole_scripts()


def seven_on_a_frame():
    rows, names = SYMBOLS * BARS, [f"S{n:02}" for n in range(SYMBOLS)]
    frame = pd.DataFrame({"symbol": np.resize(names, rows), **bench_speed.market(rows, SYMBOLS)})
    entrants = {
        "ours": partial(compute, frame, **bench_speed.OURS),
        "pandas": partial(bench_speed.by_pandas, frame),
    }
    took = bench_speed.timed(entrants, 21, bench_speed.same_last_columns)
    work = f"The seven on {SYMBOLS} symbols of {BARS:,} bars, against pandas with TA-Lib"
    return Result(work, bench_backtest.lead(took, "pandas"))


def the_challenge():
    batches = list(synthetic_batches(EVENTS, symbols=SYMBOLS))
    rivals = list(filter(bench_rivals.is_installed, bench_rivals.PYTHONS))
    took = bench_rivals.race(batches, rivals, 7)
    entrants = {"ours": bench_rivals.by_rxtrading, "polars": bench_rivals.by_polars}
    entrants = {name: prepare(batches) for name, prepare in entrants.items()}
    work = f"The challenge's signals from {EVENTS:,} ticks of {SYMBOLS} symbols, against"
    for rival in rivals:
        yield Result(f"{work} {rival}", bench_backtest.lead(took, rival))
    took = interleaved(entrants, 21, bench_rivals.same_signals)
    yield Result(f"{work} polars", bench_backtest.lead(took, "polars"))


def whole_scripts():
    """Both libraries compile with numba, so each gets an empty cache first."""
    with tempfile.TemporaryDirectory() as cache:
        settings = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": cache}}
        entrants = {
            name: partial(subprocess.check_output, [sys.executable, "-c", FRAME + it], **settings)
            for name, it in SCRIPTS.items()
        }
        cold = {}
        for name, run in entrants.items():
            began = time.perf_counter()
            run()
            cold[name] = time.perf_counter() - began
        warm = interleaved(entrants, 3)
    work = "A whole script that backtests 522 bars, against vectorbt, by the wall clock"
    yield Result(f"{work}: first run after an install", bench_backtest.lead(cold, "vectorbt"))
    yield Result(f"{work}: later runs", bench_backtest.lead(warm, "vectorbt"))
