"""Bursts, schemas, watermarks and counts across stock operators."""

import itertools
import time
from concurrent.futures import Future
from dataclasses import replace

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler, ThreadPoolScheduler

import rxtrading as rt
from rxtrading.core.columns import Columns, Watermark
from rxtrading.core.schema import TICKS, Schema
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import as_stream, bursts_of, schema_of
from rxtrading.indicators import moving
from tests.core.streams.parts import NEW_YORK, dropping_the_scheduler, given, pass_through
from tests.support import SAMPLE, collect

MINUTE = 60 * 10**9
ZONED = replace(TICKS, timezone="Asia/Tokyo", watermarked=True)


def batch(*minutes):
    return rt.TickBatch.of("A" * len(minutes), [m * MINUTE for m in minutes], minutes)


def prices(bursts):
    return [[tick.price for tick in burst] for burst in bursts]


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


def test_a_stock_operator_and_what_follows_take_each_event_in_turn(recognition):
    order = []
    noting = rt.keyed_scan(lambda _, tick: (order.append(-tick.price), None))
    collect(given(EARLY).pipe(ops.do_action(lambda tick: order.append(tick.price)), noting))
    assert order == [1, -1, 2, -2, 6, -6]


@pytest.mark.parametrize(
    ("operator", "kept"),
    [
        (ops.filter(lambda tick: 1 / (tick.price - 6)), [1, 2]),
        (ops.map(lambda tick: tick._replace(price=20 / abs(tick.price - 6))), [4, 5]),
    ],
)
def test_a_function_that_reads_only_its_event_takes_a_batch_up_to_a_fault(operator, kept):
    seen = []
    bursts_of(given(EARLY).pipe(operator)).subscribe(seen.append, seen.append)
    assert (prices(seen[:-1]), type(seen[-1])) == ([kept], ZeroDivisionError)


def test_a_filter_sees_at_once_what_the_subscriber_has_changed(recognition):
    orders = []
    limited = given(EARLY, LATER).pipe(ops.filter(lambda _: len(orders) < 2), rt.only_trades())
    limited.subscribe(orders.append)
    assert len(orders) == 2


@pytest.mark.parametrize("feed", [rt.read_ticks, lambda path: rx.of(*collect(rt.read_ticks(path)))])
@pytest.mark.parametrize("merged", [rx.merge, lambda ticks, fills: ticks.pipe(ops.merge(fills))])
def test_a_limit_that_is_fed_back_through_a_subject_holds(feed, merged, recognition):
    def order(filled, event):
        return (filled + 1, None) if event == "fill" else (filled, event if filled < 3 else None)

    fills, orders = rx.Subject(), []
    limited = merged(feed(SAMPLE), fills).pipe(rt.keyed_scan(order, 0, key=None))
    limited.subscribe(lambda tick: (orders.append(tick), fills.on_next("fill")))
    assert len(orders) == 3


def through_a_subject(ticks):
    def subscribe(observer, _):
        subject = rx.Subject()
        subject.subscribe(observer)
        return ticks.subscribe(subject)

    return rx.create(subscribe)


def days_of_each_symbol(*before):
    by_symbol = ops.group_by(lambda tick: tick.symbol)
    return lambda ticks: ticks.pipe(*before, by_symbol, ops.flat_map(rt.bars("1d")))


def daily(between):
    return lambda ticks: between(ticks).pipe(rt.bars("1d"))


ELSEWHERE = ops.observe_on(ThreadPoolScheduler(1))
EVENING = rt.TickBatch.of(
    "AAA", ["2026-03-02T23:00", "2026-03-03T01:00", "2026-03-03T06:00"], [1, 2, 3]
)
IN_BETWEEN = {
    "piped": lambda ticks: ticks.pipe(pass_through, rt.bars("1d")),
    "called": daily(pass_through),
    "composed": rx.compose(dropping_the_scheduler, rt.bars("1d")),
    "defer": daily(lambda ticks: rx.defer(lambda _: ticks)),
    "concat": daily(lambda ticks: rx.concat(rx.empty(), ticks)),
    "merge, then a thread": daily(lambda ticks: rx.merge(ticks).pipe(ELSEWHERE)),
    "merge in time": daily(lambda ticks: rt.merge(pass_through(ticks), given())),
    "a history": lambda ticks: rt.live(list, history=lambda: ticks, reconnect=False).pipe(
        rt.bars("1d", flush=True)
    ),
    "subscribe_on": daily(ops.subscribe_on(ThreadPoolScheduler(1))),
    "a subject": daily(through_a_subject),
    "group_by": days_of_each_symbol(),
    "a thread, then group_by": days_of_each_symbol(ELSEWHERE),
}


@pytest.mark.parametrize("query", IN_BETWEEN.values(), ids=IN_BETWEEN)
def test_days_are_the_sources_whatever_stands_between(query, recognition):
    days = query(given(EVENING, schema=NEW_YORK)).pipe(ops.to_list()).run()
    assert [(rt.format_time(day.start), day.close) for day in days] == [
        ("2026-03-02T05:00:00.000", 2),
        ("2026-03-03T05:00:00.000", 3),
    ]


@pytest.mark.parametrize(
    "between",
    [
        pass_through,
        rt.stateless(pass_through),
        ops.filter(bool),
        lambda bars: rx.concat(bars, rx.empty()).pipe(ops.map(lambda bar: bar)),
        lambda bars: rt.merge(rx.defer(lambda _: bars)),
    ],
    ids=["foreign", "stateless", "filter", "concat", "merge in time"],
)
def test_bars_keep_their_width_and_hours_whatever_stands_between(between, recognition):
    ticks = rt.read_ticks(SAMPLE, timezone="America/New_York")
    hourly, daily = (ticks.pipe(rt.bars(width, hours="XNYS")) for width in ("1h", "1d"))
    two_hours = rt.windows(rt.tumbling("2h"), mean=moving("mean"))
    rows = collect(hourly.pipe(between, two_hours))
    assert rt.format_time(rows[0].start, "America/New_York").startswith("2026-03-02T09:30")
    assert rows == collect(hourly.pipe(two_hours))
    equity = rt.performance(daily.pipe(between, rt.backtest(1))).equity
    assert str(equity.iloc[0, 0]).startswith("2026-03-02 00:00")


def test_longer_timeframes_take_a_zone_that_is_learnt_late():
    hourly = given(EVENING, schema=NEW_YORK).pipe(rt.bars("1h"))
    yesterday = rt.with_timeframe("1d", last=rt.close)
    rows = collect(rx.defer(lambda _: hourly).pipe(yesterday))
    assert [row.last for row in rows] == [None, None, 2]


@pytest.mark.parametrize("scheduler", [None, ImmediateScheduler()])
def test_a_pipeline_inside_a_subscriber_keeps_its_own_days(scheduler):
    days = []
    inner = rx.from_iterable(EVENING).pipe(rt.bars("1d"))
    given(batch(1), schema=ZONED).pipe(pass_through).subscribe(
        lambda _: inner.subscribe(days.append, scheduler=scheduler)
    )
    assert [day.close for day in days] == [1, 3]


def test_a_zone_that_is_learnt_late_reaches_frames_and_files(tmp_path, recognition):
    days = rx.defer(lambda _: rx.merge(given(EVENING, schema=NEW_YORK))).pipe(rt.bars("1d"))
    frame = rt.to_frame(days.pipe(rt.write_rows(tmp_path / "days.csv")))
    assert str(frame["start"][0]) == "2026-03-02 00:00:00-05:00"
    assert "A,2026-03-02T00:00:00.000-05:00" in (tmp_path / "days.csv").read_text()


def test_under_a_checkpoint_a_zone_that_is_learnt_late_must_be_given(tmp_path):
    feed = rt.live(list, history=lambda: given(EVENING, schema=NEW_YORK), reconnect=False)
    with pytest.raises(rt.ParameterError, match=r"America/New_York.*timezone="):
        collect(feed.pipe(rt.bars("1d"), rt.checkpoint(tmp_path)))
    (day,) = collect(feed.pipe(rt.bars("1d", timezone="America/New_York"), rt.checkpoint(tmp_path)))
    assert day.close == 2


@pytest.mark.parametrize("meet", [rx.merge, rx.concat, rt.merge])
def test_where_two_zones_meet_days_need_a_zone(meet, recognition):
    both = meet(given(EVENING, schema=NEW_YORK), given(EVENING, schema=ZONED))
    with pytest.raises(rt.ParameterError, match=r"America/New_York and Asia/Tokyo.*timezone="):
        collect(both.pipe(rt.bars("1d")))
    assert collect(both.pipe(rt.bars("1d", timezone="UTC")))


@pytest.mark.parametrize("behind", [ops.filter(lambda _: SAMPLE), ops.merge(rx.of())])
def test_a_run_says_once_that_it_is_on_the_slow_path(behind, caplog, monkeypatch):
    monkeypatch.setattr("rxtrading.core.streams.edge._SLOW_EVENTS", 1000)
    collect(rt.read_ticks(SAMPLE).pipe(behind, rt.only_trades(), behind, rt.bars()))
    (notice,) = caplog.messages
    assert "one at a time" in notice and "only_where" in notice


def test_an_error_on_a_stock_timers_thread_fails_the_run():
    def ticks():
        while True:
            yield rt.Tick("A", 0, 1.0)
            time.sleep(0.02)

    failing = rt.from_iterable(ticks).pipe(ops.debounce(0.001), rt.keyed_scan(lambda *_: 1 / 0))
    with pytest.raises(rt.StepError):
        failing.subscribe(print)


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


def test_a_stop_is_not_retried(recognition):
    class Stopping(Stage):
        def process(self, burst):
            self.scope.run.stopping.set()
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
        (ops.merge(given()), replace(ZONED, watermarked=False)),
        (ops.flat_map(rx.of), Schema(timezone="Asia/Tokyo")),
        (ops.scan(max), Schema(timezone="Asia/Tokyo")),
        (
            ops.merge(given(schema=replace(TICKS, timezone="UTC"))),
            replace(TICKS, zones=("Asia/Tokyo", "UTC")),
        ),
    ],
)
def test_a_stock_operator_leaves_what_is_still_true_of_a_schema(stock, left):
    assert schema_of(given(schema=ZONED).pipe(stock)) == left


def test_a_watermark_passes_a_filter_after_its_events_and_no_subscriber_sees_it():
    kept = given(EARLY, Watermark(7), schema=ZONED).pipe(ops.filter(lambda tick: tick.price > 1))
    *bursts, mark = collect(kept.bursts)
    assert ([*itertools.chain(*prices(bursts))], mark.time, len(collect(kept))) == ([2, 6], 7, 2)
    assert all(map(len, collect(as_stream(rx.concat(kept)).bursts)))


def test_streams_merged_from_two_threads_lose_and_repeat_nothing():
    halves = [
        [batch(*range(at, at + 200)) for at in range(s, s + 20_000, 200)] for s in (0, 20_000)
    ]
    merged = rx.merge(*(given(*half) for half in halves)).pipe(ops.filter(bool))
    bursts = bursts_of(merged).pipe(ops.to_list())
    done = Future()
    bursts.subscribe(done.set_result, done.set_exception, scheduler=ThreadPoolScheduler(2))
    assert sorted(itertools.chain(*prices(done.result(60)))) == list(range(40_000))
