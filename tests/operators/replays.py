"""Ways to run an operator: on marbles, in random cuts with restarts, and beside pandas."""

import json
import random
from functools import cache

import pandas as pd
from reactivex.testing.marbles import marbles_testing

from rxtrading import Tick, TickBatch
from rxtrading.core.streams.feed import Feed
from tests.plain_loop import SECOND
from tests.support import us_trades


def tick(second, price=1.0, volume=1.0, symbol="A"):
    return Tick(symbol, round(second * SECOND), float(price), float(volume))


def random_ticks(seed, count=400, disorder=0):
    """Three symbols, with bursts, pauses, equal times and up to `disorder` seconds of delay."""
    rng, now, ticks = random.Random(seed), 1000, []
    for _ in range(count):
        now += rng.choice([0, 0, 1, 1, 2, 13])
        price, volume = rng.randint(9000, 11000) / 100, rng.randint(1, 9)
        ticks.append(tick(now - rng.randint(0, disorder), price, volume, rng.choice("AABC")))
    return ticks


def assert_marbles(query, given, expected, events, results, show=lambda result: result):
    """Each character of a diagram is one second on the wall clock."""
    with marbles_testing(timespan=1.0) as (start, cold, _, exp):
        seen = start(query(cold(given, events, None)))
        for record in seen:
            if record.value.kind == "N":
                record.value.value = show(record.value.value)
        assert seen == exp(expected, results, None)


def run(query, events):
    """The results of one burst and the end of the input, and the run's health."""
    with Feed(query) as feed:
        bursts = feed.push(events) + feed.finish()
    return [result for burst in bursts for result in burst], feed.scope.health


def run_in_cuts(query, events, seed):
    """The results of random bursts, with the state sent through JSON after each."""
    rng, saved, bursts, at = random.Random(seed), None, [], 0
    while at < len(events):
        burst = events[at : at + rng.choice([1, 2, 7, 40])]
        at += len(burst)
        if isinstance(burst[0], Tick) and rng.random() < 0.5:
            burst = TickBatch.of(*zip(*burst, strict=True))
        with Feed(query, saved) as feed:
            bursts += feed.push(burst)
            saved = json.loads(json.dumps(feed.save()))
    with Feed(query, saved) as feed:
        bursts += feed.finish()
    return [result for burst in bursts for result in burst]


def assert_cuts_change_nothing(query, events, seed):
    whole, _ = run(query, events)
    assert whole
    assert run_in_cuts(query, events, seed) == whole


def state_size(query, events):
    with Feed(query) as feed:
        feed.push(events)
        return len(json.dumps(feed.save()))


@cache
def real_trades(days=1):
    trades = pd.concat(map(pd.read_csv, us_trades()[:days]), ignore_index=True)
    return trades.assign(time=pd.to_datetime(trades.time).astype("datetime64[ns]").astype("int64"))


def batch_of(trades):
    return TickBatch.of(trades.symbol.tolist(), trades.time, trades.price, trades.volume)


def frame_of(records):
    return pd.DataFrame([record._asdict() for record in records])


def pandas_bars(trades, width):
    groups = trades.assign(start=trades.time // width * width).groupby(["symbol", "start"])
    bars = groups.price.agg(open="first", high="max", low="min", close="last")
    bars = bars.assign(volume=groups.volume.sum()).reset_index()
    return bars.assign(end=bars.start + width)
