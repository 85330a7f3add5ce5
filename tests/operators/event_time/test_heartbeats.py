"""Heartbeats make rows come sooner, and never make them other than a replay's."""

import asyncio
import random
import time

import numpy as np
import pytest
import reactivex
from reactivex import compose
from reactivex import operators as ops

import rxtrading as rt
from rxtrading import Quote, Tick
from rxtrading import indicators as ta
from rxtrading.core.columns import Heartbeat
from rxtrading.core.schema import TICKS
from rxtrading.core.streams.stream import Stream
from rxtrading.io.feeds.market_clock import MarketClock
from rxtrading.patterns import step
from tests.support import collect

SECOND = 10**9
MS = SECOND // 1000
OPEN = rt.parse_time("2026-03-02T09:30")
DIP, RISE = step("dip", lambda e: e.price < 100), lambda e: e.price > 101
MARKED = rt.bars("10s", watermark="2s")
FALL, GAIN = step("fall", lambda b: b.close < 100), lambda b: b.close > 101
TIMED = {
    "bars": MARKED,
    "hours": rt.bars("10s", watermark="2s", hours="09:31-09:45"),
    "carry": rt.bars("10s", watermark="2s", carry=True),
    "longer bars": compose(MARKED, rt.bars("30s")),
    "signals": compose(MARKED, rt.crossovers(ta.ema(2), ta.ema(3))),
    "portfolio": compose(MARKED, rt.portfolio(ta.across.rank(ta.close) == 1, size=0.5)),
    "windows": compose(MARKED, rt.windows(rt.tumbling("30s"), mean=ta.moving("mean"))),
    "absence": rt.match(DIP.then_no(RISE, within="5s"), watermark="1s"),
    "greedy": rt.match(DIP.one_or_more(greedy=True).within("8s"), watermark="1s"),
    "absence of bars": compose(MARKED, rt.match(FALL.then_no(GAIN, within="25s"))),
    "reordered": compose(rt.reorder("1s", across_symbols=True), MARKED),
    "past map": compose(ops.map(lambda tick: tick._replace(volume=2.0)), ops.filter(bool), MARKED),
    "gaps": rt.gaps("7s"),
}
ORDER_MAY_DIFFER = {"absence of bars", "greedy"}


def sparse_ticks(seed):
    rng, now, ticks = random.Random(seed), OPEN, []
    for _ in range(200):
        now += rng.choice([1, 300, 1000, 3000, 9000, 25_000]) * MS
        ticks.append(Tick(rng.choice("ABC"), now, rng.choice([99.0, 100.5, 102.0]), 1.0))
    return ticks


def stream_of(bursts):
    """It never ends, as a feed does not."""
    return Stream(reactivex.concat(reactivex.from_iterable(bursts), reactivex.never()), TICKS)


def with_heartbeats(ticks, is_heard=True):
    for tick, following in zip(ticks, [*ticks[1:], ticks[-1]], strict=True):
        yield [tick]
        for moment in range(tick.time, following.time, 700 * MS):
            yield Heartbeat(moment, is_heard=is_heard)


def rows_and_when(bursts, operator):
    """Each row, with the number of ticks that had come by then."""
    seen, rows = [], []
    counted = (seen.extend(burst) or burst for burst in bursts)
    stream_of(counted).pipe(operator).subscribe(lambda row: rows.append((row, len(seen))))
    return [row for row, _ in rows], sum(count for _, count in rows)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", TIMED)
def test_heartbeats_give_a_replays_rows_sooner_and_mere_silence_moves_only_gaps(name, seed):
    ticks = sparse_ticks(seed)
    replay, when = rows_and_when([[tick] for tick in ticks], TIMED[name])
    rows, sooner = rows_and_when(with_heartbeats(ticks), TIMED[name])
    order = (lambda rows: sorted(rows, key=repr)) if name in ORDER_MAY_DIFFER else list
    assert len(replay) > 10 and order(rows) == order(replay) and sooner < when
    rows, silent = rows_and_when(with_heartbeats(ticks, is_heard=False), TIMED[name])
    assert rows == replay and silent == (sooner if name == "gaps" else when)


def test_with_no_watermark_an_absence_fires_on_time_and_a_bar_waits():
    ticks = sparse_ticks(0)
    ticks += [Tick(symbol, ticks[-1].time + 60 * SECOND, 102.0) for symbol in "ABC"]
    for operator, is_sooner in (
        (rt.match(DIP.then_no(RISE, within="5s")), True),
        (rt.bars("10s"), False),
    ):
        replay, when = rows_and_when([[tick] for tick in ticks], operator)
        rows, with_beats = rows_and_when(with_heartbeats(ticks), operator)
        assert sorted(rows, key=repr) == sorted(replay, key=repr)
        assert (with_beats < when) == is_sooner


def test_with_no_watermark_an_absence_waits_for_as_long_as_ticks_have_lagged():
    def found(lag):
        dip = [Tick("A", OPEN, 101.0), Tick("A", OPEN, 99.0)]
        bursts = [dip, Heartbeat(OPEN + 6 * SECOND, lag), [Tick("A", OPEN + 4 * SECOND, 102.0)]]
        return len(collect(stream_of(bursts).pipe(rt.match(DIP.then_no(RISE, within="5s")))))

    assert (found(0), found(2 * SECOND)) == (1, 0)


def test_under_a_watermark_a_bar_is_the_same_however_the_symbols_interleave():
    ticks = sparse_ticks(0)
    lagging = sorted(ticks, key=lambda tick: tick.time + 1900 * MS * (tick.symbol == "A"))
    assert lagging != ticks
    made = (sorted(collect(rt.from_iterable(each).pipe(MARKED))) for each in (ticks, lagging))
    assert next(made) == next(made)


def test_a_heartbeat_does_not_overtake_what_a_stock_operator_holds():
    ticks, held = sparse_ticks(0), compose(ops.skip_last(3), ops.map(lambda tick: tick), MARKED)
    replay, _ = rows_and_when([[tick] for tick in ticks], held)
    assert rows_and_when(with_heartbeats(ticks), held)[0] == replay


def beating(*events, heartbeats=True):
    async def connect():
        for event in events:
            yield event
        while True:
            await asyncio.sleep(0.02)
            if heartbeats:
                yield None

    return connect


def first_of(rows):
    """The first row, or an error after a while."""
    return collect(rows.pipe(ops.take(1), ops.timeout(30)))[0]


LIVE = {
    "plain": rt.live,
    "merged": lambda connect: rt.merge(rt.live(connect), rt.live(beating(Tick("B", OPEN, 102.0)))),
    "stock merge": lambda connect: reactivex.merge(rt.live(connect), rt.live(beating())),
    "forgetting": lambda connect: rt.live(connect, forget="1h"),
}


@pytest.mark.parametrize("source", LIVE.values(), ids=LIVE)
def test_a_feed_that_gives_only_heartbeats_closes_a_bar_and_confirms_an_absence(source):
    connect, began = beating(Tick("A", OPEN, 99.0)), time.monotonic()
    found = first_of(source(connect).pipe(rt.match(DIP.then_no(RISE, within="200ms"))))
    assert time.monotonic() - began >= 0.2
    assert (found.time, found.end) == (OPEN + 200 * MS,) * 2
    bar = first_of(source(connect).pipe(rt.bars("100ms", watermark="50ms"), rt.only_live()))
    assert (bar.close, bar.time) == (99.0, OPEN + 100 * MS)


def test_mere_silence_closes_no_bar_and_is_told_by_gaps():
    feed, closed = rt.live(beating(Tick("A", OPEN, 99.0), heartbeats=False)), []
    assert first_of(feed.pipe(rt.gaps("200ms", watermark="0s"))) == rt.Row(
        symbol="A", time=OPEN + 200 * MS, since=OPEN
    )
    marked = feed.pipe(rt.bars("10ms", watermark="0s"), ops.do_action(closed.append))
    collect(marked.pipe(ops.take_until(reactivex.timer(0.4))))
    assert closed == []


def test_a_heartbeat_before_a_replay_makes_no_tick_late():
    ticks = [Tick("A", OPEN + step * 10 * MS, 1.0, 1.0) for step in range(10)]
    attempts = iter([ticks[:5], [None, *ticks[5:]]])

    def connect():
        for item in next(attempts, ()):
            yield item
            time.sleep(0.3 * (item is None))

    made = collect(rt.live(connect).pipe(rt.bars("20ms", watermark="0s", flush=True)))
    assert [bar.volume for bar in made] == [2] * 5


def test_heartbeats_of_live_quotes_let_a_tick_go_on():
    quotes = rt.live(beating(Quote("A", OPEN, 1.0, 2.0)))
    ticks = rt.live(beating(Tick("A", OPEN + MS, 1.5)))
    assert first_of(ticks.pipe(rt.with_quotes(quotes, max_lag="50ms"))).ask == 2.0


def test_the_market_clock_follows_the_latest_tick_and_notes_how_far_others_lag():
    clock = MarketClock()
    for second, moment in (0, 10.0), (4, 14.0), (2, 15.0), (9 * 10**6, 15.5):
        clock.note_live(np.array([OPEN + second * SECOND]), moment)
        if second == 2:
            assert (clock.at(16.0), clock.lag) == (OPEN + 6 * SECOND, 3 * SECOND)
    clock.note_live(np.array([rt.parse_time("2200-01-01")]), 16.0)
    assert clock.at(16.5) == OPEN + (9 * 10**6 + 1) * SECOND


@pytest.mark.parametrize("is_saved", [False, True])
def test_heartbeats_reach_every_branch_of_a_shared_feed(is_saved, tmp_path):
    feed = rt.live(beating(Tick("A", OPEN, 99.0))).pipe(ops.filter(bool), ops.share())
    rows = reactivex.merge(
        feed.pipe(rt.bars("100ms", watermark="0s")),
        feed.pipe(ops.map(lambda tick: tick), rt.gaps("200ms", watermark="0s")),
        feed.pipe(rt.match(DIP.then_no(RISE, within="300ms"))),
    ).pipe(*[rt.checkpoint(tmp_path)] * is_saved, ops.take(3), ops.timeout(30))
    assert sorted(row.time - OPEN for row in collect(rows)) == [100 * MS, 200 * MS, 300 * MS]
