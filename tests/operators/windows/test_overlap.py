"""Overlapping windows share their work, and give what each would have by itself."""

import statistics

import numpy as np
import pytest
from reactivex import compose

from rxtrading import Row, TickBatch, by_count, reorder, sessions, sliding, tumbling, windows
from rxtrading.core.columns import Columns
from rxtrading.core.streams.feed import Feed
from rxtrading.indicators import close, combine, ema, field, moving, outputs, volume
from tests.engine.tiers import forced
from tests.operators.replays import assert_cuts_change_nothing, random_ticks, run, tick


def only_if(condition, value):
    return value if condition else None


SHAPES = [sliding("40s", every="2s"), by_count(12, every=1), by_count(7, every=3), tumbling("9s")]
AGGREGATES = {
    **{name: moving(name) for name in ("count", "sum", "mean", "min", "max", "median")},
    "variance": moving("variance"),
    "deviation": moving("stddev", ddof=0),
    "joint": moving("covariance").of(close, volume),
    "vwap": moving("sum").of(close * volume) / moving("sum").of(volume),
    "span": outputs(width=moving("max") - moving("min"), up=moving("mean") > 100),
    "last": close,
    "last_large": combine(only_if, volume > 7, close),
    "first": combine(only_if, moving("count") < 2, close),
}


def by_hand(events):
    prices, sizes = [each.price for each in events], [each.volume for each in events]
    several = len(events) > 1
    return {
        "count": len(prices),
        "sum": sum(prices),
        "mean": statistics.mean(prices),
        "min": min(prices),
        "max": max(prices),
        "median": statistics.median(prices),
        "variance": statistics.variance(prices) if several else None,
        "deviation": statistics.pstdev(prices),
        "joint": statistics.covariance(prices, sizes) if several else None,
        "vwap": np.average(prices, weights=sizes),
        "span_width": max(prices) - min(prices),
        "span_up": statistics.mean(prices) > 100,
        "last": prices[-1],
        "last_large": next((each.price for each in events[::-1] if each.volume > 7), None),
        "first": prices[0],
    }


@pytest.mark.parametrize("shape", SHAPES, ids=repr)
@pytest.mark.parametrize("disorder", [0, 15])
def test_each_window_has_the_statistics_of_its_own_events(shape, disorder):
    ticks = random_ticks(disorder, 200, disorder)
    rows, _ = run(windows(shape, flush=True, **AGGREGATES), ticks)
    for row, plain in zip(rows, run(windows(shape, flush=True), ticks)[0], strict=True):
        expected = plain._asdict()
        expected |= by_hand(expected.pop("events"))
        assert list(row._asdict()) == list(expected)
        for name, value in expected.items():
            near = pytest.approx(value, rel=1e-12, abs=1e-12) if isinstance(value, float) else value
            assert getattr(row, name) == near, name


@pytest.mark.parametrize("shape", SHAPES[:2], ids=repr)
@pytest.mark.slow
def test_cuts_and_restarts_change_no_digit(shape):
    assert_cuts_change_nothing(windows(shape, **AGGREGATES), random_ticks(1, 150, disorder=9), 1)


@pytest.mark.parametrize("shape", SHAPES[:3], ids=repr)
@pytest.mark.slow
def test_compiled_code_gives_the_digits_that_python_does(shape):
    names = "count", "variance", "max", "vwap", "last", "median"
    query = windows(shape, **{name: AGGREGATES[name] for name in names})
    ticks = random_ticks(2, 3000, disorder=15)
    with forced("python"):
        expected, health = run(query, ticks)
    with forced("compiled"):
        rows, compiled_health = run(query, ticks)
    assert rows == expected
    assert (compiled_health.drops, compiled_health.counts) == (health.drops, health.counts)


@pytest.mark.parametrize("shape", [*SHAPES, sessions("5s")], ids=repr)
def test_columns_give_columns(shape):
    batch = TickBatch.of(*zip(*random_ticks(3), strict=True))
    with Feed(compose(reorder("2s"), windows(shape, top=moving("max"), fast=ema(3)))) as feed:
        assert {type(burst) for burst in feed.push(batch) + feed.finish()} == {Columns}


def test_a_window_by_count_spans_its_earliest_and_latest_time():
    rows, _ = run(
        windows(by_count(3, every=1), flush=False, n=moving("count")), [*map(tick, [5, 2, 9, 7, 8])]
    )
    assert [(row.start // 10**9, row.end // 10**9) for row in rows] == [(2, 9), (2, 9), (7, 9)]


def test_a_wild_value_leaves_no_trace_and_equal_values_have_no_variance():
    ticks = [tick(n, 1e18 if n == 3 else 0.1) for n in range(30)]
    query = windows(
        by_count(5, every=1), flush=False, mean=moving("mean"), variance=moving("variance")
    )
    assert {(row.mean, row.variance) for row in run(query, ticks)[0][4:]} == {(0.1, 0.0)}


def test_an_event_is_read_once_however_many_windows_hold_it():
    read = []
    noted = combine(lambda price: read.append(price) or price, close)
    query = windows(by_count(1000, every=1), flush=False, mean=moving("mean").of(noted))
    rows, _ = run(query, [tick(n, n + 1) for n in range(3000)])
    assert len(read) == 3000
    assert [row.mean for row in rows] == [500.5 + n for n in range(2001)]


@pytest.mark.parametrize("shape", [by_count(3), by_count(3, every=1)], ids=repr)
def test_a_ratio_is_of_its_parts_own_values_and_of_the_whole_window(shape):
    def ratio(*pairs):
        events = [Row(symbol="A", time=0, a=a, b=b) for a, b in pairs]
        total = moving("sum").of
        return run(windows(shape, ratio=total(field("a")) / total(field("b"))), events)[0][0].ratio

    assert ratio((1, 2), (None, 100), (5, 1)) == (1 + 5) / (2 + 100 + 1)
    assert ratio((1, 2), (1, 1), (1, -3)) is None
    assert ratio((None, 1), (None, 1), (None, 1)) is None


def test_work_that_cannot_be_shared_is_announced(caplog):
    run(windows(by_count(100, every=1), mean=moving("mean"), last=close), [tick(0)])
    assert not caplog.text
    run(windows(by_count(100, every=1), mean=moving("mean"), fast=ema(3)), [tick(0)])
    assert "computes fast anew in each of the 100 windows" in caplog.text
