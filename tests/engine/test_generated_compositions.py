"""Random expressions: a frame, a stream that is saved half way, and `update` all equal Python."""

import json
import math
import random

import numpy as np
import pytest
from reactivex import compose

from rxtrading import Bar, Tick, explain, only_trades, with_indicators
from rxtrading.core.streams.feed import Feed
from rxtrading.core.time import HOUR
from rxtrading.indicators import (
    close,
    combine,
    crosses,
    crosses_below,
    ema,
    hold,
    macd,
    moving,
    rsi,
    sma,
    stddev,
    volume,
    where,
)
from tests.engine import tiers
from tests.engine.compiler.programs import rows
from tests.plain_loop import cut

FORMS = [
    *(lambda a, b, sign=sign: eval(f"a {sign} b") for sign in ("+", "-", "*", "/", "//", "%")),
    lambda a, _: a**2,
    lambda a, _: abs(a) ** 0.5,
    lambda a, _: 2 - a,
    lambda a, b: a > b,
    lambda a, b: (a >= 1) & ~(b == 0),
    lambda a, b: where(a > 1, b, 0),
    lambda a, b: where(a < b, a.lag(2), b),
    lambda a, b: (a > 1) | (b.lag() < 2),
    lambda a, b: where(a > b, a, None).ffill(),
    lambda a, b: a.lag().fill(b),
    lambda a, b: crosses(a, b),
    lambda a, b: crosses_below(a, b),
    lambda a, b: hold(a > 1, b > 2),
    lambda a, b: combine(max, a, b),
    lambda a, _: combine(math.atan, a),
    lambda a, _: a.lag(),
    lambda a, _: a.skip(2),
    lambda a, _: sma(3).of(a).restart("1d"),
    lambda a, b: moving("sum").of(a).restart(b > 5),
    lambda a, b: moving("covariance", 4).of(a, b),
    *(
        lambda a, _, made=made: made.of(a)
        for made in (
            *(ema(3), sma(4), rsi(3), stddev(3), macd(2, 3, 2).hist),
            *(moving("max", 3), moving("median", 4), moving("mean", "9h")),
        )
    ),
]


def expression(chance, depth):
    if depth == 0:
        return chance.choice([close, close, volume])
    return chance.choice(FORMS)(*(expression(chance, chance.randrange(depth)) for _ in "ab"))


def texts(values, column=False):
    """A column has no negative zero."""
    return [repr(v + 0.0 if column and type(v) is float else v) for v in values]


def is_trade(tick):
    return tick.price is not None and math.isfinite(tick.price) and not (tick.volume or 0) < 0


def check(seed, rows_by):
    chance = random.Random(seed)
    made = chance.choice(FORMS)(expression(chance, 3), expression(chance, 2))
    start = 1_700_000_000 * 10**9
    ticks = [Tick(m, start + at * HOUR, x, y) for at, (m, x, y, _) in enumerate(rows(seed, 400))]

    # In a table of bars, a negative volume is a vendor's mark for none.
    bars = [Bar(symbol, time, *[x] * 4, y and abs(y), time, time) for symbol, time, x, y in ticks]
    trades = [tick for tick in ticks if is_trade(tick)]

    def by_update(ticks):
        running = {}
        return [
            running.setdefault(tick.symbol, made.start(allow_nonpositive=True)).update(tick)
            for tick in ticks
        ]

    with tiers.forced("python"):
        expected, of_trades = by_update(bars), by_update(trades)
    assert explain(made).compiled, made
    with tiers.forced("compiled"):
        assert texts(by_update(bars)) == texts(expected), made
        assert texts(
            v for t, v in zip(ticks, by_update(ticks), strict=True) if is_trade(t)
        ) == texts(of_trades)

        rows_by.clear()
        computed = made.compute(dict(zip(Bar._fields, zip(*bars, strict=True), strict=True)))
        np.testing.assert_array_equal(computed, np.array(expected, float), repr(made))
        assert rows_by["loops"] > 200, made

        streamed, saved = [], None
        query = compose(only_trades(allow_nonpositive=True), with_indicators(x=made))
        for some in (ticks[:150], ticks[150:]):
            with Feed(query, saved) as feed:
                streamed += [r.x for batch in cut(some, seed) for b in feed.push(batch) for r in b]
                saved = json.loads(json.dumps(feed.save()))
        assert texts(streamed) == texts(of_trades, column=True), made


@pytest.mark.parametrize("first", range(0, 70, 10))
@pytest.mark.slow
def test_every_way_of_running_a_compiled_expression_equals_python(first, rows_by, own_cache):
    for seed in range(first, first + 10):
        check(seed, rows_by)
