"""Compiled, column by column in Python, and one value at a time: all give the same bits."""

import json
import math
import random
from collections import deque

import numpy as np
import pytest
import reactivex as rx

from rxtrading import ParameterError, StepError, Tick, explain, with_indicators
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import close, combine, ema, indicator, outputs, volume
from tests.engine import tiers
from tests.plain_loop import cut
from tests.support import collect

WEIGHT = 0.25


@indicator(start=-math.inf)
def peak(highest, price):
    highest = max(highest, price)
    return highest, highest


@indicator(start=(0, 0), inputs=(close, volume), warmup=lambda floor: floor)
def mean_turnover(state, price, size, *, floor=2):
    count, total = state[0] + 1, state[1] + math.log(price) * size
    return (count, total), WEIGHT * total / count if size > floor else None


@indicator(start=lambda n: deque(maxlen=n))
def spread(recent, price, n):
    recent.append(price)
    return recent, max(recent) - min(recent)


@indicator(start=1)
def cubes(seed, price):
    return seed * 1103515245 % 2**31, price**3 + seed


@indicator(start=0.0, outputs=("label", "step"))
def direction(before, price):
    return price, ("up" if price > before else "down", price - before)


@indicator(start=0.0)
def root_of_rise(before, price):
    return price, math.sqrt(price - before)


@indicator(start=0.0)
def per_rise(before, price):
    return price, 1 / (price - before)


@pytest.fixture(params=["compiled", "switching", "python"])
def tier(request, own_cache):
    with tiers.forced(request.param):
        yield request.param


def ticks():
    rng = random.Random(1)
    return [
        Tick(rng.choice("ABC"), at, rng.uniform(1, 9) if at % 97 else math.nan, rng.randrange(9))
        for at in range(1500)
    ]


@pytest.mark.parametrize(
    "recipe",
    [
        1 - close / peak(),
        mean_turnover(),
        ema(3).of(spread(4)) - close.lag(),
        cubes(),
        close / (volume - 3),
        (close > ema(5)) & ~(volume == 4),
        direction().label,
        outputs(now=close, mean=ema(4)).now,
        combine(math.hypot, close, 2),
    ],
    ids=repr,
)
def test_every_way_of_running_gives_the_same_values(recipe, tier, rows_by):
    with tiers.forced("python"):
        steppers = {symbol: recipe.start() for symbol in "ABC"}
        expected = [steppers[t.symbol].update(t) for t in ticks() if not math.isnan(t.price)]
    values, saved = [], None
    batches = list(cut(ticks(), 2, 100))
    for some in (batches[:20], batches[20:]):
        with Feed(with_indicators(x=recipe), saved) as feed:
            values += [row.x for batch in some for burst in feed.push(batch) for row in burst]
            saved = json.loads(json.dumps(feed.save()))
    assert list(map(repr, values)) == list(map(repr, expected))
    assert len(set(values) - {None}) >= 2
    if tier == "python":
        assert rows_by["loops"] == 0
    elif explain(recipe).compiled:
        assert rows_by["loops"] > 900
        assert (rows_by["python"] > 50) == (tier == "switching")


@pytest.mark.parametrize(
    ("recipe", "cause"), [(root_of_rise(), ValueError), (per_rise(), ZeroDivisionError)], ids=repr
)
def test_a_compiled_step_fails_where_and_as_python_does(recipe, cause, tier):
    prices = [*range(1, 41), 39 if cause is ValueError else 40, 50]
    (batch,) = cut([Tick("A", at * 10**9, price) for at, price in enumerate(prices)], 0, 1000)
    seen = []
    with pytest.raises(StepError, match="'A' at 1970-01-01T00:00:40") as caught:
        rx.of(batch).pipe(with_indicators(a=ema(2), x=recipe, b=ema(2))).subscribe(seen.append)
    assert isinstance(caught.value.__cause__, cause)
    assert [row.x for row in seen] == [1] * 40


def test_a_changed_global_is_not_frozen_into_a_compiled_step(tier, monkeypatch):
    rows = rx.from_iterable(list(cut(ticks(), 2))).pipe(with_indicators(x=mean_turnover(floor=-0)))
    before = [row.x for row in collect(rows)]
    monkeypatch.setitem(globals(), "WEIGHT", 0.5)
    assert [row.x for row in collect(rows)] == [x and 2 * x for x in before]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: with_indicators(x=peak),
        lambda: with_indicators(),
        lambda: with_indicators(x=direction(), x_step=close),
        lambda: direction() + 1,
        lambda: spread(),
        lambda: spread(-1),
        lambda: spread(close),
        lambda: mean_turnover().of(close),
        lambda: close + "volume",
        lambda: close.lag(-1),
        lambda: 1 < close < 2,
    ],
)
def test_a_mistake_is_refused_when_the_indicator_is_built(mistake):
    with pytest.raises(ParameterError):
        mistake()


@pytest.mark.parametrize("size", [8, 18, 38])
def test_a_list_that_is_longest_in_the_middle_of_a_row_stays_compiled(size, rows_by):
    @indicator(start=list)
    def oldest(recent, price, size):
        recent.append(price)
        if len(recent) > size:
            recent.pop(0)
        return recent, recent[0]

    with tiers.forced("compiled"):
        found = oldest(size).compute(np.arange(500.0))
    assert found.tolist() == [max(at + 1 - size, 0) for at in range(500)]
    assert rows_by["python"] < 10


@pytest.mark.parametrize("odd", [(1.0, 2), (1, 2), (1.0, True), (1.0, 2**63), (1.0, 2, 3), None])
def test_a_long_list_of_tuples_keeps_each_items_type_when_it_is_compiled(odd):
    first = [*((at / 2, at) for at in range(40)), odd]

    @indicator(start=lambda: list(first))
    def starts_long(pairs, price):
        pairs.append((price, len(pairs)))
        return pairs, price

    saved = []
    for tier in ("compiled", "python"):
        with tiers.forced(tier):
            running = starts_long().start()
            for price in range(60):
                running.update(float(price))
            saved.append(repr(running.save()))
    assert saved[0] == saved[1]
