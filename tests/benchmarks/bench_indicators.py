"""Indicators one value at a time against talipp, and their memory over a longer input."""

import math
from collections import deque
from itertools import chain, repeat

from talipp import indicators as theirs
from talipp.ohlcv import OHLCV

from rxtrading.indicators import atr, bbands, ema, macd, rsi
from tests.benchmarks.harness import Result, interleaved, peak_bytes
from tests.indicators.samples import wandering_bars

TITLE = "Indicators, one value at a time"
BARS = 50_000

# Ours, talipp's, and the names of talipp's outputs in our order.
RIVALS = {
    "ema(30)": (ema(30), lambda: theirs.EMA(30), ()),
    "rsi(14)": (rsi(14), lambda: theirs.RSI(14), ()),
    "macd(12, 26, 9)": (macd(), lambda: theirs.MACD(12, 26, 9), ("macd", "signal", "histogram")),
    "bbands(20, 2, 2)": (bbands(), lambda: theirs.BB(20, 2), ("ub", "cb", "lb")),
    "atr(14)": (atr(14), lambda: theirs.ATR(14), ()),
}


def run_ours(indicator, values):
    update = indicator.start().update
    for value in values:
        latest = update(value)
    return latest if indicator.output_names else [latest]


def run_theirs(make, names, values):
    running = make()
    add = running.add
    for value in values:
        add(value)
    return [getattr(running[-1], name) for name in names] or [running[-1]]


def agree(ours, other):
    """The last values, since the two libraries warm up differently."""
    return all(math.isclose(a, b, abs_tol=1e-9) for a, b in zip(ours, other, strict=True))


def peak_of_updates(indicator, values, times):
    update = indicator.start().update
    return peak_bytes(lambda: deque(map(update, chain.from_iterable(repeat(values, times))), 0))


def compare(name, bars):
    indicator, make, outputs = RIVALS[name]
    if name.startswith("atr"):
        values = bars
        their_values = [OHLCV(b.open, b.high, b.low, b.close, b.volume) for b in bars]
    else:
        values = their_values = [bar.close for bar in bars]
    seconds = interleaved(
        {
            "ours": lambda: run_ours(indicator, values),
            "talipp": lambda: run_theirs(make, outputs, their_values),
        },
        runs=21,
        same=agree,
    )
    ratio, each = seconds["talipp"] / seconds["ours"], seconds["ours"] / len(bars) * 1e6
    yield Result(f"{name} against talipp", f"{ratio:.1f}× ({each:.2f} µs a value)")
    short, long = (peak_of_updates(indicator, values[:5000], times) for times in (1, 10))
    yield Result(f"{name}: peak memory, 5,000 and 50,000 values", f"{short:,} and {long:,} B")


def measure():
    bars = wandering_bars(BARS)
    for name in RIVALS:
        yield from compare(name, bars)
