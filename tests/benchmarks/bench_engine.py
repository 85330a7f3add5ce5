"""Seven indicators over arrays, frames and single values, against the libraries written in C.

wickra, screamer and polars-talib are in the benchmark extra. One that is missing is left out.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from importlib import import_module
from importlib.util import find_spec

import numba
import numpy as np
import pandas as pd
import polars as pl
import reactivex
import talib
from talib import stream

from rxtrading import (
    Bar,
    bars,
    compute,
    only_where,
    rolling,
    synthetic_market,
    to_frame,
    with_indicators,
    write_rows,
)
from rxtrading.core.columns import Columns
from rxtrading.core.streams.stream import bursts_of
from rxtrading.core.symbols import Symbols
from rxtrading.indicators import Ring, atr, bbands, ema, indicator, macd, outputs, rsi, sma, volume
from rxtrading.indicators import max as highest
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks.catalog import all_candles
from tests.benchmarks.harness import Result, interleaved, peak_bytes
from tests.engine.compiler import everyday

TITLE = "The indicator engine, by CPU time"
ROWS, SYMBOLS, SINGLES, HISTORY = 1_000_000, 2_000, 50_000, 1_000
PRICES = ("high", "low", "close")
# Ours, then TA-Lib's name and parameters.
SEVEN = {
    "ema": (ema(30), "EMA", (30,)),
    "sma": (sma(30), "SMA", (30,)),
    "rsi": (rsi(14), "RSI", (14,)),
    "macd": (macd(), "MACD", (12, 26, 9)),
    "bbands": (bbands(20), "BBANDS", (20, 2.0, 2.0)),
    "atr": (atr(14), "ATR", (14,)),
    "max": (highest(30), "MAX", (30,)),
}
OURS = {name: each[0] for name, each in SEVEN.items()}


def peer(name):
    return import_module(name) if find_spec(name) else None


def market(rows, symbols=1):
    """Synthetic bars near 100. The symbols take turns."""
    chance = np.random.default_rng(0)
    walk = chance.normal(0, 0.3, (rows // symbols, symbols)).cumsum(axis=0).ravel()
    close = 100 + 10 * np.sin(walk / 10)
    return {"high": close + chance.random(rows), "low": close - chance.random(rows), "close": close}


def read_by(name, prices):
    return [prices[each] for each in (PRICES if name == "atr" else ["close"])]


def by_talib(name, prices):
    _, function, parameters = SEVEN[name]
    return getattr(talib, function)(*read_by(name, prices), *parameters)


def alike(ours, theirs):
    return np.allclose(np.asarray(ours, float), np.asarray(theirs, float), 1e-6, 1e-6, True)


def timed(entrants, same=alike, runs=5):
    return interleaved(entrants, runs, same, time.process_time)


def by_pandas(frame):
    prices, columns = {name: frame[name].to_numpy() for name in PRICES}, np.empty((11, len(frame)))
    for rows in frame.groupby("symbol").indices.values():
        own = {name: values[rows] for name, values in prices.items()}
        columns[:, rows] = np.vstack([by_talib(name, own) for name in SEVEN])
    return pd.concat([frame, pd.DataFrame(columns.T, copy=False)], axis=1)


def by_polars(frame, library):
    columns = [
        getattr(library, name)(*read_by(name, {p: pl.col(p) for p in PRICES}), *parameters)
        .over("symbol")
        .alias(name)
        for name, (_, _, parameters) in SEVEN.items()
    ]
    return frame.with_columns(columns).unnest("macd", "bbands")


def same_last_columns(ours, theirs):
    return alike(*(np.transpose([x[name] for name in x.columns[-11:]]) for x in (ours, theirs)))


def many_symbols():
    prices, symbols = market(ROWS, SYMBOLS), Symbols(f"S{n:04}" for n in range(SYMBOLS))
    codes = np.arange(ROWS, dtype=np.int32) % SYMBOLS
    frame = pd.DataFrame({"symbol": np.array(symbols.names)[codes], **prices})
    rows = Columns(Bar, symbols, codes, prices)
    bursts = [rows.take(slice(at, at + 20_000)) for at in range(0, ROWS, 20_000)]
    entrants = {
        "compute": lambda: compute(frame, **OURS),
        "stream": lambda: to_frame(reactivex.from_iterable(bursts).pipe(with_indicators(**OURS))),
    }
    if library := peer("polars_talib"):
        as_polars = pl.from_pandas(frame)
        entrants["polars"] = lambda: by_polars(as_polars, library)
        entrants["compute on polars"] = lambda: compute(as_polars, **OURS)
    seconds = timed(entrants, same_last_columns, 3)
    work, ours = (
        f"All seven, {SYMBOLS:,} symbols, frame to frame: speed against",
        seconds["compute"],
    )
    figure = (
        f"{seconds['polars'] / seconds['compute on polars']:.1f}×" if library else "not installed"
    )
    yield Result(f"{work} polars-talib", figure)
    figure = f"{seconds['stream'] / ours:.1f}×"
    yield Result("The same through `with_indicators`: time against `compute`", figure)


@indicator(start=lambda period: Ring(period))
def own_zscore(recent, price, period):
    recent.push(price)
    if not recent.full:
        return recent, None
    mean = sum(recent) / period
    squares = 0.0
    for value in recent:
        squares += (value - mean) * (value - mean)
    return recent, (price - mean) / math.sqrt(squares / period) if squares else None


@numba.njit
def numba_zscore(prices, period):
    scores = np.full(len(prices), np.nan)
    for row in range(period - 1, len(prices)):
        window = prices[row + 1 - period : row + 1]
        mean, squares = window.sum() / period, 0.0
        for value in window:
            squares += (value - mean) * (value - mean)
        if squares:
            scores[row] = (prices[row] - mean) / math.sqrt(squares / period)
    return scores


def kalman(state, price, drift, noise):
    level, slope, a, b, c = state
    level, a, b, c = level + slope, a + 2 * b + c + drift, b + c, c + drift
    gain, slope_gain, surprise = a / (a + noise), b / (a + noise), price - level
    level, slope = level + gain * surprise, slope + slope_gain * surprise
    return (level, slope, a - gain * a, b - gain * b, c - slope_gain * b), (level, slope)


KALMAN_START, kalman_step = (0.0, 0.0, 1e6, 0.0, 1.0), numba.njit(kalman)
own_kalman = indicator(start=KALMAN_START, outputs=("level", "slope"))(kalman)


@numba.njit
def numba_kalman(prices, drift, noise):
    state, levels, slopes = KALMAN_START, np.empty(len(prices)), np.empty(len(prices))
    for row, price in enumerate(prices):
        state, (levels[row], slopes[row]) = kalman_step(state, price, drift, noise)
    return levels, slopes


def own_steps():
    prices = market(ROWS)["close"]
    for name, ours, by_hand, parameters in (
        ("z-score on a ring", own_zscore, numba_zscore, (20,)),
        ("Kalman filter", own_kalman, numba_kalman, (0.01, 1.0)),
    ):
        seconds = timed(
            {
                "ours": lambda f=ours, given=parameters: f(*given).compute(prices),
                "numba": lambda f=by_hand, given=parameters: f(prices, *given),
            }
        )
        figure = f"{seconds['ours'] / seconds['numba']:.1f}×"
        yield Result(f"A user's {name}: time against the loop written in numba", figure)

    prices = market(SINGLES)["close"]
    for name, make, start, period in (
        ("Kalman filter in a dataclass", everyday.kalman, everyday.Kalman, ()),
        ("efficiency ratio of 10, by `del` and a slice", everyday.efficiency_ratio, list, (10,)),
        ("efficiency ratio of 500", everyday.efficiency_ratio, list, (500,)),
        ("z-score of 20, by `np.std`", everyday.numpy_z, lambda: deque(maxlen=20), (20,)),
        ("median of 21, by `sorted`", everyday.rolling_median, list, (21,)),
        ("median of 501", everyday.rolling_median, list, (501,)),
    ):
        made, step = make(*period), make.__wrapped__
        seconds = timed(
            {
                "ours": lambda made=made: made.compute(prices),
                "loop": lambda f=step, s=start, p=period: in_a_loop(f, s(), prices.tolist(), p),
            },
            runs=3,
        )
        figure = f"{seconds['loop'] / seconds['ours']:.1f}×"
        yield Result(f"A user's {name}: speed against a Python loop", figure)


def in_a_loop(step, state, prices, parameters):
    outputs = []
    for price in prices:
        state, output = step(state, price, *parameters)
        outputs.append(output)
    return outputs


def opened(name, history):
    _, function, parameters = SEVEN[name]
    return getattr(stream, function)(*read_by(name, history), *parameters).update


def with_one(update, values):
    for value in values:
        latest = update(value)
    return latest


def with_three(update, records):
    for bar in records:
        latest = update(bar.high, bar.low, bar.close)
    return latest


def seven_calls(updates, records):
    a, b, c, d, e, f, g = updates
    for bar in records:
        x = bar.close
        latest = a(x), b(x), c(x), d(x), e(x), f(bar.high, bar.low, x), g(x)
    return np.hstack(latest)


def by_wickra(w, records):
    made = w.EMA(30), w.SMA(30), w.RSI(14), w.MACD(), w.BollingerBands(), w.ATR(), w.Donchian(30)
    a, b, c, d, e, f, g = (each.update for each in made)
    for bar in records:
        x = bar.close
        whole, flat = (x, bar.high, bar.low, x, 0.0, 0), (x, x, x, x, 0.0, 0)
        latest = a(x), b(x), c(x), d(x), e(x), f(whole), g(flat)
    return np.delete(np.hstack(latest), [9, 12, 13])  # outputs that the others lack


def by_screamer(s, records):
    made = s.EwMean(span=30), s.RollingMean(30), s.RollingRSI(14), s.MACD(), s.BollingerBands()
    latest = seven_calls([*made, s.ATR(), s.RollingMax(30)], records)
    # Its bands come lowest first, and are of the sample's deviation.
    latest[6:9] = latest[7] + (latest[7] - latest[6:9]) * math.sqrt(19 / 20)
    return latest


def single_values():
    prices = market(SINGLES)
    history = {name: values[:HISTORY] for name, values in prices.items()}
    rows = zip(*(prices[name].tolist() for name in PRICES), strict=True)
    records = [Bar("A", 0, close, high, low, close, 1.0, 0, 0) for high, low, close in rows]
    closes, together = prices["close"].tolist(), outputs(**OURS)
    entrants = {
        "ours": lambda: with_one(together.start().update, records),
        "talib.stream": lambda: seven_calls([opened(name, history) for name in SEVEN], records),
    }
    for name, run in (("wickra", by_wickra), ("screamer", by_screamer)):
        if library := peer(name):
            entrants[name] = lambda run=run, library=library: run(library, records)
    seconds = timed(entrants)
    ours = seconds.pop("ours")
    for name, theirs in seconds.items():
        figure = f"{theirs / ours:.1f}× ({ours / SINGLES * 1e9:.0f} ns a bar)"
        yield Result(f"All seven in one `update`: speed against {name}", figure)
    for name, each in OURS.items():
        values, run = (records, with_three) if name == "atr" else (closes, with_one)
        seconds = timed(
            {
                "ours": lambda each=each, values=values: with_one(each.start().update, values),
                "talib": lambda n=name, run=run, values=values: run(opened(n, history), values),
            }
        )
        figure = (
            f"{seconds['ours'] / seconds['talib']:.1f}× ({seconds['ours'] / SINGLES * 1e9:.0f} ns)"
        )
        yield Result(f"`update` of {name}: time against talib.stream", figure)


def rolling_mean():
    ticks = reactivex.from_iterable(list(synthetic_batches(ROWS, symbols=500)))
    frame = to_frame(ticks)

    def in_pandas():
        average = frame.groupby("symbol").price.rolling(100, min_periods=1).mean().droplevel(0)
        return frame.assign(average=average).assign(difference=lambda f: f.price - f.average)

    seconds = timed(
        {"ours": lambda: to_frame(ticks.pipe(rolling(100))), "pandas": in_pandas},
        lambda ours, theirs: alike(ours.difference, theirs.difference),
        3,
    )
    figure = f"{seconds['pandas'] / seconds['ours']:.1f}×"
    yield Result(f"`rolling`, {ROWS:,} ticks: speed against pandas", figure)


def filtering():
    batches = list(synthetic_batches(3 * ROWS, symbols=500))
    least = float(np.median(batches[0].volume))

    def run(ticks, *operators):
        return len(to_frame(reactivex.from_iterable(ticks).pipe(*operators, bars("5min")), "arrow"))

    expected = run([batch.take(batch.volume >= least) for batch in batches])
    seconds = timed(
        {"ours": lambda: run(batches, only_where(volume >= least)), "none": lambda: run(batches)},
        lambda ours, _: ours == expected,
    )
    figure = f"{seconds['ours'] / seconds['none']:.1f}×"
    yield Result("`only_where` of half the ticks before `bars`: time against none", figure)


FIRST = """
import time, numpy
prices = 100 + numpy.sin(numpy.arange({rows}))
began = time.process_time()
from rxtrading.indicators import bbands
bbands(20).compute(prices)
print(time.process_time() - began)
"""


def first_compute():
    def seconds(rows, folder):
        command = [sys.executable, "-c", FIRST.format(rows=rows)]
        return float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": folder}))

    with tempfile.TemporaryDirectory() as folder:
        for rows, cache in ((1000, "cold"), (ROWS, "cold"), (ROWS, "warm")):
            work = f"Import and first `compute` of bbands: {rows:,} values, cache {cache}"
            yield Result(work, f"{seconds(rows, folder):.2f} s")


NESTED = """
import time, numpy
from rxtrading.indicators import ema
prices, chain = 100 + numpy.sin(numpy.arange(200_000)), ema(3)
for period in range(4, 3 + {count}):
    chain = ema(period).of(chain)
began = time.process_time()
chain.compute(prices)
print(time.process_time() - began)
"""


def cold_starts():
    def seconds(*command, folder):
        began, cache = time.perf_counter(), {"NUMBA_CACHE_DIR": folder}
        done = subprocess.run(
            [sys.executable, *command], env=os.environ | cache, check=True, capture_output=True
        )
        return time.perf_counter() - began, done.stdout

    for count in (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            figure = float(seconds("-c", NESTED.format(count=count), folder=folder)[1])
        yield Result(f"{count} nested EMAs on 200,000 values, cache cold", f"{figure:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/ticks.csv"
        synthetic_market(800_000, symbols=50).pipe(write_rows(path)).subscribe()
        cold, warm = (seconds("-m", "rxtrading", "run", path, folder=folder)[0] for _ in "ab")
    work = "`rxtrading run` on 800,000 ticks, by the wall clock: cache cold, then warm"
    yield Result(work, f"{cold:.1f} s, then {warm:.1f} s")


def memory():
    def peak(events):
        rows = synthetic_market(events, symbols=100).pipe(with_indicators(**OURS))
        return peak_bytes(lambda: bursts_of(rows).subscribe(deque(maxlen=0).append)) / 1e6

    _, short, long = map(peak, (300_000, 300_000, 3_000_000))
    figure = f"{short:.1f} and {long:.1f} MB"
    yield Result("Peak memory of all seven over 300,000 and 3,000,000 ticks", figure)


PARTS = [
    all_candles,
    many_symbols,
    own_steps,
    single_values,
    rolling_mean,
    filtering,
    first_compute,
    cold_starts,
    memory,
]


def measure():
    for part in PARTS:
        yield from part()
