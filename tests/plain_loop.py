"""The rules of docs/semantics.md as one plain loop, with none of the library: the tests' oracle."""

import math
import random
from collections import Counter
from operator import attrgetter

import numpy as np

from rxtrading import Tick, TickBatch

SECOND = 10**9
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
TIME = attrgetter("time")


def untidy_ticks(seed, count=3000, symbols=6, step=MINUTE // 4):
    """Random walks with late ticks, long gaps and bad prices."""
    rng = random.Random(seed)
    prices, now, ticks = {}, 1_636_000_000 * 10**9, []
    for _ in range(count):
        now += rng.randrange(2 * step) if rng.random() > 0.004 else rng.randrange(DAY // 4)
        symbol = f"S{int(symbols * rng.random() ** 2)}"
        price = prices[symbol] = round(prices.get(symbol, 50.0) * rng.uniform(0.97, 1.03), 4)
        if rng.random() < 0.03:
            price = rng.choice([0.0, -1.5, math.nan, math.inf])
        lag = rng.randrange(12 * MINUTE) if rng.random() < 0.1 else 0
        ticks.append(Tick(symbol, now - lag, price, float(rng.randrange(100))))
    return ticks


def with_wrong_times(ticks, seed):
    """The same, with some ticks, the first too, dated ahead, and some of negative size."""
    rng = random.Random(seed)
    for at, tick in enumerate(ticks):
        if rng.random() < 0.02 or at == 0:
            tick = tick._replace(time=tick.time + rng.randrange(rng.choice([4 * HOUR, 400 * DAY])))
        yield tick._replace(volume=-1.0) if rng.random() < 0.01 else tick


def cut(ticks, seed, longest=200):
    """The ticks as batches of random sizes, some empty, each numbering its symbols afresh."""
    rng, at = random.Random(seed), 0
    while at < len(ticks):
        part = ticks[at : (at := at + rng.randrange(longest))]
        symbol, time, price, volume = list(zip(*part, strict=True)) or [()] * 4
        yield TickBatch.of(symbol, np.array(time, np.int64), price, volume)


def confirmed_ticks(ticks, drops, nonpositive=False):
    """The ticks in the order in which they take effect, less those that prove too far ahead."""
    newest, held = -math.inf, []
    for tick in ticks:
        for entry in list(held):
            suspect = entry[0]
            if tick.time >= suspect.time - HOUR:
                held.remove(entry)
                newest = max(newest, suspect.time)
                yield suspect
            elif tick.symbol == suspect.symbol and (tick.price > 0 or nonpositive):
                entry[1] += not math.isnan(tick.price)
                if entry[1] == 2:
                    held.remove(entry)
                    drops["too far ahead"] += 1
        if tick.time > newest + HOUR:
            held.append([tick, 0])
        else:
            newest = max(newest, tick.time)
            yield tick
    yield from (suspect for suspect, _ in held)


def plain_bars(
    ticks, width, flush=None, carry=False, grace=None, nonpositive=False, challenge=False
):
    """Bars as (symbol, start, open, high, low, close, volume, end, time), late ticks, drops."""
    latest, trades, bars, late, drops = {}, {}, [], [], Counter()
    watermark = -math.inf

    def close(symbol, time):
        taken, start = trades.pop(symbol), latest[symbol][0]
        prices = [tick.price for tick in (taken if challenge else sorted(taken, key=TIME))]
        volumes = [tick.volume for tick in taken if tick.volume is not None]
        latest[symbol] = start, prices[-1]
        values = prices[0], max(prices), min(prices), prices[-1], sum(volumes) if volumes else None
        bars.append((symbol, start, *values, start + width, time))

    def close_until(limit):
        by_start = sorted(latest.items(), key=lambda item: item[1][0])
        for symbol, (start, _) in latest.items() if limit == math.inf else by_start:
            if symbol in trades and start + width <= limit:
                close(symbol, start + width)

    for tick in ticks if challenge else confirmed_ticks(ticks, drops, nonpositive):
        symbol, time, price, volume = tick
        if not math.isfinite(price) or (price <= 0 and not nonpositive):
            drops["bad price"] += 1
            continue
        if volume is not None and volume < 0:
            drops["negative size"] += 1
            continue
        if grace is not None:
            watermark = max(watermark, time - grace)
            close_until(watermark)
        start, last = time // width * width, latest.get(symbol)
        if symbol in trades and start == last[0]:
            trades[symbol].append(tick)
        elif start + width <= watermark or (last and start <= last[0]):
            drops["late"] += 1
            late.append(tick)
            continue
        else:
            if symbol in trades:
                close(symbol, time if grace is None else last[0] + width)
            if carry and last and last[0] // DAY == time // DAY:
                for gap in range(last[0] + width, start, width):
                    bars.append((symbol, gap, *[latest[symbol][1]] * 4, 0.0, gap + width, time))
            latest[symbol], trades[symbol] = (start, None), [tick]
    if not challenge if flush is None else flush:
        close_until(math.inf)
    return bars, late, drops


def plain_signals(bars, fast=38, slow=100):
    """Each symbol's last EMAs, and the signals as (symbol, time, side)."""
    emas, signals = {}, []
    for symbol, *_, close, _volume, _end, time in bars:
        was_fast, was_slow = emas.get(symbol, (0.0, 0.0))
        now_fast = was_fast + 2 / (1 + fast) * (close - was_fast)
        now_slow = was_slow + 2 / (1 + slow) * (close - was_slow)
        emas[symbol] = now_fast, now_slow
        if now_fast > now_slow and was_fast <= was_slow:
            signals.append((symbol, time, "buy"))
        if now_fast < now_slow and was_fast >= was_slow:
            signals.append((symbol, time, "sell"))
    return emas, signals
