import json
import math
import random

import pytest
import reactivex as rx
from reactivex import operators as ops

from rxtrading import (
    Health,
    ParameterError,
    Request,
    TickBatch,
    answers,
    bars,
    breakouts,
    emas,
    literal_breakouts,
    literal_emas,
    monitor,
)
from rxtrading.core.streams.feed import Feed
from tests.plain_loop import MINUTE, cut, plain_bars, plain_signals, untidy_ticks
from tests.support import collect


def run(batches, query):
    health = Health()
    return collect(rx.from_iterable(batches).pipe(query, monitor(health))), health.drops


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_fused_equals_literal_over_any_cut(seed):
    rng = random.Random(seed)
    ticks = untidy_ticks(seed, symbols=rng.choice([1, 5, 40]))
    options = {
        "window": rng.choice(["700ms", "1min", "5min", "7min", "1h"]),
        "fast": rng.randint(1, 4),
        "slow": rng.randint(5, 9),
        "start": rng.choice(["zero", "mean"]),
        "flush": rng.random() < 0.5,
        "allow_nonpositive": rng.random() < 0.3,
        "timezone": rng.choice([None, "America/New_York", "Asia/Kathmandu"]),
    }
    for fused, literal in ((emas, literal_emas), (breakouts, literal_breakouts)):
        expected = run(cut(ticks, seed), literal(**options))
        assert expected[0]
        assert run(cut(ticks, seed + 100, rng.choice([3, 50, 5000])), fused(**options)) == expected


@pytest.mark.slow
def test_fused_and_literal_equal_the_plain_loop_over_thousands_of_symbols():
    ticks = untidy_ticks(1, count=24_000, symbols=2100, step=MINUTE // 200)
    _, expected = plain_signals(plain_bars(ticks, 5 * MINUTE, challenge=True)[0], 2, 4)
    assert len({symbol for symbol, _, side in expected if side == "sell"}) > 100
    assert len({tick.symbol for tick in ticks}) > 2048
    for query in (breakouts, literal_breakouts):
        assert run(cut(ticks, 1, 3000), query(fast=2, slow=4))[0] == expected


def test_the_literal_pipeline_names_a_tick_far_ahead(caplog):
    run([TickBatch.of("AAA", [0, 10**17, 1], [1, 1, 1])], literal_breakouts())
    assert "'A' at 1973-03-03T09:46:40.000" in caplog.text


def test_the_whole_query_goes_on_from_saved_state():
    ticks, saved, signals = untidy_ticks(3), None, []
    for batch in cut(ticks, 3):
        with Feed(breakouts(fast=2, slow=5), saved) as feed:
            signals += [signal for burst in feed.push(batch) for signal in burst]
            saved = json.loads(json.dumps(feed.save()))
    assert signals == plain_signals(plain_bars(ticks, 5 * MINUTE, challenge=True)[0], 2, 5)[1]


@pytest.mark.parametrize("query", [breakouts, literal_breakouts])
@pytest.mark.parametrize("keep", [1, 3])
def test_each_batch_is_answered_for_its_subscription(query, keep):
    ticks, rng = untidy_ticks(5, count=1500, symbols=30), random.Random(5)
    requests = [
        Request(batch, [f"S{rng.randrange(33)}" for _ in range(rng.choice([0, 3, 12]))])
        for batch in cut(ticks, 5, 60)
    ]
    given = collect(rx.from_iterable(requests).pipe(answers(query(fast=2, slow=5), keep=keep)))
    read, subscription = 0, []
    for request, answer in zip(requests, given, strict=True):
        read += len(request.ticks)
        subscription = list(dict.fromkeys(request.subscription)) or subscription
        lines, signals = plain_signals(
            plain_bars(ticks[:read], 5 * MINUTE, challenge=True)[0], 2, 5
        )
        traded = {tick.symbol for tick in ticks[:read] if 0 < tick.price < math.inf}
        assert answer.emas == [(s, *lines.get(s, (0, 0))) for s in subscription if s in traded]
        assert answer.signals == [
            signal for s in subscription for signal in [x for x in signals if x[0] == s][-keep:]
        ]
    assert [signal for answer in given for signal in answer.new_signals] == signals


def test_a_filter_in_the_query_cannot_starve_the_answers():
    requests = [Request(batch, ["S0"]) for batch in cut(untidy_ticks(1), 1)]
    query = rx.compose(ops.filter(lambda _: False), breakouts())
    given = collect(rx.from_iterable(requests).pipe(answers(query)))
    assert [answer.emas for answer in given] == [[]] * len(requests)


def test_a_query_with_no_crossovers_cannot_answer():
    with pytest.raises(ParameterError, match="needs a crossovers"):
        collect(rx.empty().pipe(answers(bars())))


@pytest.mark.parametrize("options", [{"fast": 0}, {"fast": 100}, {"slow": 2.5}, {"start": "one"}])
def test_bad_parameters_are_refused_when_the_query_is_built(options):
    for query in (breakouts, literal_breakouts):
        with pytest.raises(ParameterError):
            query(**options)
