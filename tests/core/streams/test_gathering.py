"""Bursts, schemas, watermarks and counts across stock operators."""

import itertools
import time
from concurrent.futures import Future
from dataclasses import replace

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import ThreadPoolScheduler

import rxtrading as rt
from rxtrading.core.columns import Columns, Watermark
from rxtrading.core.schema import TICKS, Schema
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stream import Stage, bursts_of, operator, schema_of
from tests.support import collect

MINUTE = 60 * 10**9
ZONED = replace(TICKS, timezone="Asia/Tokyo", watermarked=True)


def batch(*minutes):
    return rt.TickBatch.of("A" * len(minutes), [m * MINUTE for m in minutes], minutes)


class Given(Reader):
    def __init__(self, bursts):
        self.bursts = bursts

    def read(self):
        for burst in self.bursts:
            if isinstance(burst, Exception):
                raise burst
            yield burst


def given(*bursts, schema=TICKS):
    return source(lambda: Given(bursts), schema)


def prices(bursts):
    return [[tick.price for tick in burst] for burst in bursts]


@pytest.fixture
def unhurried(monkeypatch):
    monkeypatch.setattr("rxtrading.core.streams.gathering._LONGEST_WAIT", 1e9)


EARLY, LATER = batch(1, 2, 6), batch(11, 12)
FORWARDING = {
    "concat": lambda: rx.concat(given(EARLY), given(LATER)),
    "merge": lambda: rx.merge(given(EARLY), given(LATER)),
    "defer": lambda: rx.defer(lambda _: given(EARLY, LATER)),
    "retry": lambda: given(EARLY, LATER).pipe(ops.retry(3)),
    "catch": lambda: given(EARLY, OSError()).pipe(ops.catch(given(LATER))),
    "catch by a function": lambda: given(EARLY, OSError()).pipe(ops.catch(lambda *_: given(LATER))),
    "all at once": lambda: rx.concat(rx.merge(given(EARLY)), given(LATER)).pipe(ops.retry(2)),
}


@pytest.mark.parametrize("ticks", FORWARDING.values(), ids=FORWARDING)
def test_an_operator_that_only_forwards_makes_no_tick_and_is_counted(ticks, monkeypatch):
    monkeypatch.delattr(Columns, "__iter__")
    health = rt.Health()
    made = collect(bursts_of(ticks().pipe(rt.bars(), rt.monitor(health))))
    assert [close for burst in made for close in burst.values("close")] == [2, 6, 12]
    assert (health.counts["events"], health.counts["bars"]) == (5, 3)


@pytest.mark.parametrize("ticks", FORWARDING.values(), ids=FORWARDING)
def test_a_subscriber_after_such_an_operator_still_gets_single_ticks(ticks):
    assert collect(ticks()) == [*EARLY, *LATER]


def test_what_a_filter_lets_through_is_columns_again(unhurried):
    kept = rx.concat(given(EARLY), given(LATER)).pipe(ops.filter(lambda tick: tick.price != 2))
    bursts = collect(bursts_of(kept))
    assert prices(bursts) == [[1, 6], [11, 12]]
    assert {type(burst) for burst in bursts} == {rt.TickBatch}


@pytest.mark.parametrize("changed", [1, 2, 6])
def test_changed_events_are_gathered_in_their_order(changed, unhurried):
    marked = ops.map(lambda tick: tick._replace(price=0) if tick.price == changed else tick)
    expected = [0 if price == changed else price for price in (1, 2, 6)]
    assert prices(collect(bursts_of(given(EARLY).pipe(marked)))) == [expected]


def test_what_was_gathered_comes_before_an_end_or_an_error(unhurried):
    assert prices(collect(bursts_of(given(EARLY).pipe(ops.take(2))))) == [[1, 2]]
    seen = []
    failing = given(EARLY).pipe(ops.filter(lambda tick: 1 / (tick.price - 6)))
    bursts_of(failing).subscribe(seen.append, seen.append)
    assert (prices(seen[:1]), type(seen[1])) == ([[1, 2]], ZeroDivisionError)


def test_a_slow_stock_operator_keeps_nothing_waiting():
    slow = given(EARLY).pipe(ops.do_action(lambda _: time.sleep(0.02)))
    assert prices(collect(bursts_of(slow))) == [[1], [2], [6]]


@pytest.mark.parametrize("before", [lambda ticks: ticks, rx.concat], ids=["direct", "late"])
def test_the_branches_of_a_shared_stream_stay_in_step(before):
    shared = before(given(batch(1, 2, 6, 7, 11))).pipe(ops.share())
    joined = shared.pipe(ops.with_latest_from(shared.pipe(rt.bars())))
    assert [(tick.price, bar.close) for tick, bar in collect(joined)] == [(6, 2), (7, 2), (11, 7)]


def test_a_stock_source_is_given_no_scheduler_unless_the_subscriber_gave_one():
    seen = []
    probe = rx.create(lambda _, scheduler: seen.append(scheduler or "its own default"))
    probe.pipe(rt.bars()).subscribe()
    assert seen == ["its own default"]


def test_a_stop_is_not_retried():
    class Stopping(Stage):
        def process(self, burst):
            self.scope.stopping.set()
            yield burst

    seen = []
    endless = given(EARLY, LATER).pipe(ops.retry(), operator(Stopping))
    endless.subscribe(seen.append, lambda error: seen.append(str(error)))
    assert seen == [*EARLY, "the run was stopped"]


@pytest.mark.parametrize(
    ("stock", "left"),
    [
        (ops.filter(bool), ZONED),
        (rx.compose(ops.skip(1), ops.do_action(print), ops.take(5)), ZONED),
        (ops.map(str), Schema(timezone="Asia/Tokyo", watermarked=True)),
        (ops.share(), replace(ZONED, watermarked=False)),
        (ops.concat(given(schema=ZONED)), replace(ZONED, watermarked=False)),
        (ops.retry(2), replace(ZONED, watermarked=False)),
        (ops.merge(given()), Schema(timezone="Asia/Tokyo")),
        (ops.flat_map(rx.of), Schema(timezone="Asia/Tokyo")),
        (ops.scan(max), Schema(timezone="Asia/Tokyo")),
        (
            ops.merge(given(schema=replace(TICKS, timezone="UTC"))),
            Schema(zones=("Asia/Tokyo", "UTC")),
        ),
    ],
)
def test_a_stock_operator_leaves_what_is_still_true_of_a_schema(stock, left):
    assert schema_of(stock(given(schema=ZONED))) == left


def test_a_watermark_passes_a_filter_after_its_events_and_no_subscriber_sees_it(unhurried):
    kept = given(EARLY, Watermark(7), schema=ZONED).pipe(ops.filter(lambda tick: tick.price > 1))
    ticks, mark = collect(bursts_of(kept, watermarks=True))
    assert (prices([ticks]), mark.time, len(collect(kept))) == ([[2, 6]], 7, 2)
    assert len(collect(bursts_of(rx.concat(kept), watermarks=True))) == 1


def test_streams_merged_from_two_threads_lose_and_repeat_nothing():
    halves = [
        [batch(*range(at, at + 200)) for at in range(s, s + 20_000, 200)] for s in (0, 20_000)
    ]
    merged = rx.merge(*(given(*half) for half in halves)).pipe(ops.filter(bool))
    bursts = bursts_of(merged).pipe(ops.to_list())
    done = Future()
    bursts.subscribe(done.set_result, done.set_exception, scheduler=ThreadPoolScheduler(2))
    assert sorted(itertools.chain(*prices(done.result(60)))) == list(range(40_000))
