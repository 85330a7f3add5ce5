"""Bars to run indicators on, made without the library, and a way to compare results."""

import json
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
import talib
from talib import abstract

from rxtrading import Bar
from rxtrading.core.columns import Columns
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import MINUTE
from rxtrading.indicators import high, low, volume
from rxtrading.indicators.catalog import built_ins
from tests.support import us_trades

SYMBOLS = ["AIG", "BAC", "IBM", "SPY"]
PRICES = ("open", "high", "low", "close")
BUILT_IN = built_ins()
IN_TALIB = sorted(set(BUILT_IN) - {"vwap", "zscore"})  # TA-Lib's own vwap never starts anew
OF_TWO_SERIES = ("add", "beta", "correl", "div", "mult", "sub")
CANDLES = [name for name in BUILT_IN if name.startswith("cdl")]


def slow_but_for(quick):
    """Every built-in's name as a test's parameter. CI runs them all, and the README these."""
    return [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in BUILT_IN]


def make(name, **parameters):
    """A built-in that runs on bars. These have no field `periods`, so their volume gives one."""
    made = BUILT_IN[name](**parameters)
    if name in OF_TWO_SERIES:
        return made.of(high, low)
    return made.of(periods=volume % 35) if name == "mavp" else made


@cache
def real_ticks():
    ticks = pd.concat(pd.read_csv(path, engine="pyarrow") for path in us_trades())
    return ticks.assign(time=ticks.time.astype("datetime64[ns]"))


@cache
def real_frame(symbol, window):
    """A symbol's real bars as pandas makes them, indexed by their start."""
    ticks = real_ticks()[real_ticks().symbol == symbol]
    windows = ticks.groupby(ticks.time.dt.floor(window))
    return windows.price.ohlc().assign(volume=windows.volume.sum().astype(float))


@cache
def real_bars(symbol, window):
    width = pd.Timedelta(window).value
    return [
        Bar(symbol, start.value, *prices, start.value + width, start.value + width)
        for start, *prices in real_frame(symbol, window).itertuples()
    ]


def bar(place, open, high, low, close, volume, symbol="A"):
    start, end = place * 5 * MINUTE, (place + 1) * 5 * MINUTE
    return Bar(symbol, start, open, high, low, close, volume, end, end)


def wandering_bars(count, seed=0, symbol="A"):
    """Synthetic bars that stay between 64 and 128."""
    chance, price, bars = random.Random(seed), 100.0, []
    for place in range(count):
        opening, price = price, price + chance.uniform(-1, 1) + (100 - price) / 50
        high = max(opening, price) + chance.random()
        low = min(opening, price) - chance.random()
        bars.append(bar(place, opening, high, low, price, 1 + 999 * chance.random(), symbol))
    return bars


@cache
def _erratic_candles():
    """A million synthetic candles in whole cents, of every shape and with every kind of gap."""
    chance, count = np.random.default_rng(0), 1_000_000

    def lengths(*usual):
        return np.round(chance.choice(usual, count) * chance.uniform(0.5, 1.5, count))

    turns = np.cumsum(chance.random(count) < 0.4)
    body = lengths(0, 2, 6, 6, 12, 30, 40) * np.where(turns % 2, 1, -1)
    retraced = (
        np.roll(body, 1) * chance.choice([0, 0, 0.5, 1], count) * chance.uniform(0, 1.3, count)
    )
    gap = np.round(lengths(0, 0, 3, 10, 20) * chance.choice([-1, 1], count) - retraced)
    close = np.cumsum(gap + body)
    shadows = (chance.random(count) > 0.3) * np.array([lengths(0, 1, 4, 12, 40) for _ in "ab"])
    high, low = np.maximum(close - body, close), np.minimum(close - body, close)
    return np.array([close - body, high + shadows[0], low - shadows[1], close]) - low.min() + 1e4


@cache
def candle_bars(name, examples=2, variants=0):
    """Synthetic bars in which TA-Lib finds that pattern, with each value that it can have.

    Each example comes again in `variants` forms, with one of its last candles changed.
    """
    candles, chance, parts = _erratic_candles(), np.random.default_rng(1), []
    found = getattr(talib, name.upper())(*candles)
    for value in np.unique(found[found != 0]):
        for place in np.flatnonzero(found[20:] == value)[:examples] + 20:
            part = candles[:, place - 14 : place + 1]
            parts.append(part := part - part[0, 0] + 10_000)
            parts += [_changed(part, chance) for _ in range(variants)]
    prices = np.hstack(parts).T / 100
    return [bar(place, *each, 1.0) for place, each in enumerate(prices.tolist())]


def _changed(candles, chance):
    """One price moves, or becomes equal to another nearby, which is where `<` and `<=` differ."""
    candles, (price, other), (place, near) = (
        candles.copy(),
        chance.integers(4, size=2),
        -chance.choice([1, 1, 1, 2, 2, 2, 3, 3, 4, 5], 2),
    )
    moved = candles[price, place] + chance.integers(-30, 31)
    candles[price, place] = moved if chance.random() < 0.5 else candles[other, near]
    candles[1], candles[2] = candles.max(axis=0), candles.min(axis=0)
    return candles


def scaled(bars, factor):
    return [each._replace(**{p: getattr(each, p) * factor for p in PRICES}) for each in bars]


def as_columns(bars):
    symbols, (names, *columns) = Symbols(), zip(*bars, strict=True)
    arrays = dict(zip(Bar._fields[1:], map(np.array, columns), strict=True))
    return Columns(Bar, symbols, symbols.encode(names), arrays)


def through_json(saved):
    return json.loads(json.dumps(saved, allow_nan=False))


def table(indicator, bars):
    """The indicator's values, a row for each output, with NaN for None."""
    values, width = indicator.over(bars), len(indicator.output_names)
    if not width:
        return np.array([values], float)
    return np.array([value or [None] * width for value in values], float).T


def talib_table(name, bars, **parameters):
    """As `table`, from TA-Lib."""
    function = abstract.Function(name, **parameters)
    columns = {key: np.array([getattr(each, key) for each in bars]) for key in (*PRICES, "volume")}
    rows = np.atleast_2d(np.array(function(columns | {"periods": columns["volume"] % 35}), float))
    rows[np.isinf(rows)] = np.nan
    rows[:, : function.lookback] = np.nan  # whole-number outputs have 0 there
    return rows


def assert_agree(actual, expected, tolerance=1e-9, name=""):
    """Missing in the same places, and otherwise within `tolerance`, relative or absolute."""
    actual, expected = np.atleast_2d(actual).astype(float), np.atleast_2d(expected).astype(float)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected), name)
    error = np.nan_to_num(abs(actual - expected) / np.maximum(abs(expected), 1))
    worst = np.unravel_index(error.argmax(), error.shape)
    assert error[worst] <= tolerance, f"{name} {actual[worst]} is not {expected[worst]} at {worst}"
