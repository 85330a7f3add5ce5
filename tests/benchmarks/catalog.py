"""Every function of TA-Lib against ours, on one symbol and a million synthetic bars."""

import time
from functools import partial

import numpy as np
import talib
from talib import abstract

from rxtrading import compute
from tests.benchmarks.harness import Result, interleaved
from tests.indicators.samples import BUILT_IN, CANDLES, make

BARS = 1_000_000

timed = partial(interleaved, runs=3, clock=time.process_time)


def synthetic_bars(count):
    """A walk that keeps near 100, all in one day, since TA-Lib's vwap knows no days."""
    chance = np.random.default_rng(0)
    walk = np.cumsum(chance.normal(0, 0.3, count + 1))
    prices = 70 + abs(walk % 120 - 60)
    open, close = prices[:-1] + chance.normal(0, 0.05, count), prices[1:]
    return {
        "open": open,
        "high": np.maximum(open, close) + chance.exponential(0.1, count),
        "low": np.minimum(open, close) - chance.exponential(0.1, count),
        "close": close,
        "volume": chance.uniform(1, 1000, count),
        "periods": chance.uniform(0, 35, count),
        "start": np.arange(count).astype("datetime64[ms]"),
    }


def their_call(name, bars):
    """The plain function, which costs less than the abstract one."""
    names = abstract.Function(name).input_names.values()
    fields = [field for each in names for field in ([each] if isinstance(each, str) else each)]
    return partial(getattr(talib, name.upper()), *(bars[field] for field in fields))


def agree(name, theirs, ours):
    """At every eleventh bar, with room for the drift of TA-Lib's running sums over a million."""
    first = abstract.Function(name).lookback
    theirs, ours = (
        [column[first::11] for column in (each if isinstance(each, tuple) else [each])]
        for each in (theirs, ours)
    )
    return np.allclose(ours, theirs, 1e-6, 1e-6, equal_nan=True)


def ratio_of(name, bars):
    if name in ("acos", "asin"):
        bars = bars | {"close": (bars["close"] - 100) / 31}
    made = BUILT_IN[name]() if name == "mavp" else make(name)
    entrants = {"TA-Lib": their_call(name, bars), "ours": partial(made.compute, bars)}
    seconds = timed(entrants, same=partial(agree, name))
    return seconds["ours"] / seconds["TA-Lib"]


def all_candles():
    bars = synthetic_bars(BARS)
    calls = {name: their_call(name, bars) for name in CANDLES}
    patterns = {name: BUILT_IN[name]() for name in CANDLES}
    seconds = timed(
        {
            "TA-Lib": lambda: {name: call() for name, call in calls.items()},
            "ours": lambda: compute(bars, **patterns),
        },
        same=lambda theirs, ours: all(agree(name, theirs[name], ours[name]) for name in CANDLES),
    )
    each = seconds["ours"] / len(bars["close"]) * 1e9
    figure = f"{seconds['ours'] / seconds['TA-Lib']:.2f}× its time ({each:.0f} ns a bar)"
    yield Result("61 candle patterns in one `compute`, against 61 calls", figure)


def ratios():
    """Return our time over TA-Lib's, for each of its functions."""
    bars = synthetic_bars(BARS)
    return {name: ratio_of(name, bars) for name in map(str.lower, talib.get_functions())}
