import asyncio
import itertools
import json
import threading
import time
from types import SimpleNamespace
from urllib.request import urlopen

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import NewThreadScheduler
from websockets.asyncio.client import connect as connect_async
from websockets.sync.client import connect as connect_plain

from rxtrading import (
    Bar,
    Health,
    InputError,
    ParameterError,
    Row,
    ServiceError,
    Tick,
    TickBatch,
    across_symbols,
    bars,
    checkpoint,
    from_iterable,
    live,
    monitor,
    only_live,
    parse_time,
    read_ticks,
    reorder,
    serve_metrics,
    write_rows,
)
from rxtrading.io.feeds import connection
from tests.io.feeds.exchange import Exchange, busy_market, serving
from tests.support import collect, wait_until

TICKS = busy_market(1000)
SECOND = 10**9


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_PAUSE", 0.001)


def at(*seconds, symbol="A"):
    return [Tick(symbol, second * SECOND, 1.0, 1.0) for second in seconds]


def first_of_its_time(place):
    return [tick.time for tick in TICKS].index(TICKS[place].time)


def connections(*attempts):
    """Each attempt gives its items, and raises any that is an exception."""
    rest = iter(attempts)

    def connect():
        for item in next(rest, ()):
            if isinstance(item, Exception):
                raise item
            yield item

    return connect


async def slowly(ticks):
    for tick in ticks:
        await asyncio.sleep(0)
        yield tick


async def fetched(ticks):
    return ticks


HISTORIES = {
    "list": list,
    "generator": iter,
    "async": slowly,
    "source": from_iterable,
    "stock": rx.from_iterable,
    "batch": lambda ticks: TickBatch.of(*zip(*ticks, strict=True)),
    "function": lambda ticks: lambda: from_iterable(ticks),
    "coroutine": lambda ticks: lambda since: fetched(ticks),
}


@pytest.mark.parametrize("make", HISTORIES.values(), ids=HISTORIES)
def test_a_tick_in_both_history_and_feed_counts_once(make):
    health, start = Health(), first_of_its_time(400)
    ticks = live(lambda: TICKS[start:], history=make(TICKS[:600]), reconnect=False)
    assert collect(ticks.pipe(monitor(health))) == TICKS
    assert (health.counts["events"], health.drops) == (1000, {"overlap": 600 - start})


def test_equal_ticks_at_the_last_time_are_overlaps_each_once():
    history = at(1, 2, 2) + at(1, symbol="B")
    feed = at(1, 2, 2, 2, 1) + at(0, symbol="C") + at(0, 1, 2, symbol="B")
    new = at(2, 1) + at(0, symbol="C") + at(2, symbol="B")
    assert collect(live(lambda: feed, history=history)) == history + new


def test_ticks_keep_their_further_fields():
    rows = [Row(symbol="A", time=second, price=1.0, side="buy") for second in range(3)]
    assert collect(live(lambda: rows[1:], history=rows[:2])) == rows


def prices_and_volumes(made):
    return sorted(bar[:-1] for bar in made)  # without `time`, when each became known


def test_the_history_may_be_closed_bars():
    closed = collect(from_iterable(TICKS[:600]).pipe(bars("1min", flush=False)))
    five = bars("5min", flush=True)
    made = collect(live(lambda: TICKS[300:], history=closed).pipe(five))
    assert prices_and_volumes(made) == prices_and_volumes(collect(from_iterable(TICKS).pipe(five)))


@pytest.mark.parametrize("stop", [590, 600, 610])
def test_after_a_restart_a_bar_that_ticks_had_begun_gets_only_the_rest(stop, tmp_path):
    asked = []

    def run(history_end, feed, flush):
        def history(since):
            asked.append(since)
            closed = collect(from_iterable(TICKS[:history_end]).pipe(bars("1min", flush=False)))
            return [bar for bar in closed if since is None or bar.start >= since]

        ticks = live(lambda: feed, history=history, reconnect=False)
        return collect(ticks.pipe(bars("5min", flush=flush), checkpoint(tmp_path)))

    made = run(400, TICKS[200:stop], False) + run(900, TICKS[700:], True)
    whole = collect(from_iterable(TICKS).pipe(bars("5min", flush=True)))
    assert prices_and_volumes(made) == prices_and_volumes(whole)
    last_minutes = {tick.symbol: tick.time // (60 * SECOND) for tick in TICKS[:stop]}
    assert asked == [None, min(last_minutes.values()) * 60 * SECOND]


def test_the_feed_is_connected_first_and_pulled_only_up_to_the_limit():
    pulled, when_history_began = [], []

    def connect():
        for tick in at(*range(1, 100)):
            pulled.append(tick)
            yield tick

    def history():
        when_history_began.append(len(pulled))
        wait_until(lambda: len(pulled) >= 10)
        time.sleep(0.05)
        assert len(pulled) == 10
        yield from at(0)

    assert collect(live(connect, history=history, max_waiting=10)) == at(*range(100))
    assert when_history_began[0] > 0


def test_the_history_waits_while_the_feed_refuses_but_not_for_a_quiet_one(monkeypatch):
    monkeypatch.setattr(connection, "_TIME_TO_SUBSCRIBE", 0.5)
    happened, read = [], threading.Event()

    def connect():
        happened.append("connect")
        if len(happened) < 3:
            raise ConnectionRefusedError
        assert read.wait(30)
        yield from at(1)

    def history():
        happened.append("history")
        read.set()
        return at(0)

    assert collect(live(connect, history=history)) == at(0, 1)
    assert happened[:4] == ["connect"] * 3 + ["history"]


def test_only_live_drops_and_counts_what_the_history_alone_gave_rise_to():
    health = Health()
    ticks = live(lambda: at(2, 3, 4), history=at(0, 1, 2), reconnect=False)
    made = ticks.pipe(bars("1s"), ops.map(lambda bar: bar.start // SECOND), only_live())
    assert collect(made.pipe(monitor(health))) == [2, 3]
    assert health.drops == {"from history": 2, "overlap": 1}


def test_a_flush_is_live_only_once_the_feed_has_given_something_new():
    for feed, expected in (at(0), 0), (at(0, 1), 1):
        made = live(feed.copy, history=at(0)).pipe(bars(flush=True), only_live())
        assert len(collect(made)) == expected


def test_a_bar_that_silence_closes_is_live():
    closed = threading.Event()

    def connect():
        yield from at(0)
        assert closed.wait(30)

    live(connect).pipe(bars(idle="10ms"), only_live()).subscribe(lambda _: closed.set())
    assert closed.is_set()


@pytest.mark.parametrize(
    "buffer",
    [ops.buffer_with_count(3), ops.buffer_with_time(60), ops.buffer_with_time_or_count(60, 3)],
)
@pytest.mark.parametrize("between", [[], [ops.flat_map(rx.from_iterable)]])
def test_only_live_refuses_batches_that_may_mix_the_history_with_the_feed(buffer, between):
    with pytest.raises(ParameterError, match=r"put only_live\(\) before it"):
        live(lambda: at(2), history=at(0, 1)).pipe(buffer, *between, only_live())


def test_a_window_that_a_live_tick_completes_is_live():
    ticks = live(lambda: at(3), history=at(0, 1, 2), reconnect=False)
    assert collect(ticks.pipe(ops.buffer_with_count(2, skip=1), only_live()))[0] == at(2, 3)
    assert collect(ticks.pipe(ops.buffer_with_count(2), ops.map(len), only_live())) == [2]


def test_only_live_drops_the_warm_up_inside_a_group_and_behind_a_subject(caplog):
    ticks = live(lambda: at(2, 3), history=at(0, 1), reconnect=False)
    by_symbol = ops.group_by(lambda tick: tick.symbol)
    grouped = ticks.pipe(by_symbol, ops.flat_map(lambda group: group.pipe(only_live())))
    subject, in_groups, behind = rx.Subject(), [], []
    grouped.subscribe(in_groups.append)
    subject.pipe(only_live()).subscribe(behind.append)
    ticks.subscribe(subject)
    assert in_groups == behind == at(2, 3)
    assert "drops nothing" not in caplog.text


def test_only_live_says_when_it_cannot_tell(caplog):
    assert collect(from_iterable(at(0)).pipe(only_live())) == at(0)
    assert "not from live()" in caplog.text
    moved = live(lambda: at(1), history=at(0)).pipe(ops.observe_on(NewThreadScheduler()))
    with pytest.raises(ParameterError, match="before observe_on"):
        moved.pipe(only_live()).run()


def test_merged_feeds_each_keep_their_history_apart_and_a_quiet_one_blocks_nothing(tmp_path):
    others_done = threading.Event()

    def quiet():
        yield None
        assert others_done.wait(30)
        yield from at(1, symbol="B")

    both = rx.merge(
        live(quiet, history=at(0, symbol="B")), live(lambda: at(1, 2), history=at(0))
    ).pipe(only_live(), checkpoint(tmp_path))
    watched = both.pipe(ops.do_action(lambda tick: tick == at(2)[0] and others_done.set()))
    assert collect(watched) == at(1, 2) + at(1, symbol="B")
    assert collect(both) == []


@pytest.mark.parametrize("style", ["async", "plain"])
def test_a_websocket_that_drops_stalls_repeats_and_refuses_gives_each_tick_once(style, caplog):
    async def awaited():
        async with connect_async(url, proxy=None) as socket:
            async for message in socket:
                yield Tick(*json.loads(message))

    def plain():
        with connect_plain(url, proxy=None) as socket:
            for message in socket:
                yield Tick(*json.loads(message))

    health, faults = Health(), ["drop", "refuse", "refuse", "stall", "drop"]
    with serving(Exchange(TICKS, 300, faults)) as url:
        ticks = live(awaited if style == "async" else plain, history=TICKS[:300], silence="1500ms")
        assert collect(ticks.pipe(monitor(health))) == TICKS
    assert health.counts["reconnections"] == 3 == caplog.text.count("the feed is back after")
    assert "HTTP 503" in caplog.text and "silent for 1.5 s" in caplog.text


def test_heartbeats_and_a_slow_subscriber_are_no_silence():
    def beating():
        yield from at(0, 1)
        for _ in range(30):
            time.sleep(0.02)
            yield None

    health = Health()
    ticks = live(beating, silence="500ms", max_waiting=1, reconnect=False).pipe(monitor(health))
    ticks.subscribe(lambda tick: tick.time or time.sleep(0.6))
    assert (health.counts["events"], health.counts["reconnections"]) == (2, 0)


def test_a_stall_of_our_own_process_is_no_silence(monkeypatch):
    health, now, looks = Health(), [0], []
    clock = SimpleNamespace(monotonic=lambda: looks.append(now[0]) or looks[-1], time=time.time)
    monkeypatch.setattr(connection, "time", clock)

    def stalled():
        yield from at(0)
        wait_until(lambda: health.counts["events"])
        now[0] = 3600  # and the subscriber's thread is the first to wake
        wait_until(lambda: looks.count(3600) > 1)
        yield from at(1)

    assert collect(live(stalled, reconnect=False).pipe(monitor(health))) == at(0, 1)


def test_pauses_grow_and_giving_up_is_an_error():
    attempts = []

    def refused():
        attempts.append(time.monotonic())
        raise ConnectionRefusedError("no")

    with pytest.raises(ServiceError, match=r"ConnectionRefusedError: no.*giving up"):
        collect(live(refused, give_up="300ms"))
    assert 2 <= len(attempts) <= 11
    for number, (before, after) in enumerate(itertools.pairwise(attempts)):
        assert after - before >= 0.00075 * 2**number


def test_without_reconnect_the_feeds_error_follows_its_ticks():
    seen = []
    with pytest.raises(ConnectionResetError):
        live(connections([*at(0), ConnectionResetError()]), reconnect=False).subscribe(seen.append)
    assert seen == at(0)


def test_mistakes_are_not_taken_for_outages():
    spent = connections([*at(0), OSError()])()
    for mistake, error, cause in [
        (lambda: live(spent), ParameterError, "not live"),
        (lambda: live(list, history="ticks.csv"), ParameterError, "use read_ticks"),
        (lambda: live(lambda: spent), ParameterError, "read before"),
        (lambda: live(lambda: 5), ParameterError, "expected an iterable"),
        (lambda: live(lambda: [Tick("A")]), TypeError, "missing"),
        (lambda: live(lambda: [{"price": 1}]), InputError, "expected an event"),
        (lambda: live(list, history=read_ticks("absent.csv")), InputError, "absent.csv"),
    ]:
        with pytest.raises(error, match=cause):
            collect(mistake())


def test_a_history_far_ahead_of_the_feed_is_named(caplog):
    assert collect(live(lambda: at(1), history=at(10**8))) == at(10**8)
    assert "'A' has been seen up to 1973" in caplog.text


def test_every_connection_runs_on_one_loop_and_leaving_closes_the_feed():
    loops, closed, threads = [], [], set(threading.enumerate())

    async def connect():
        loops.append(asyncio.get_running_loop())
        try:
            yield at(len(loops))[0]
            if len(loops) == 1:
                raise OSError
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            closed.append(True)

    assert collect(live(connect).pipe(ops.take(2))) == at(1, 2)
    assert (len(set(loops)), len(closed)) == (1, 2)
    wait_until(lambda: not set(threading.enumerate()) - threads)


def test_reconnections_are_in_the_metrics(caplog):
    caplog.set_level("INFO", "rxtrading")
    pages = []

    def scrape(_tick):
        url = next(text for text in caplog.messages if "/metrics" in text).split()[-1]
        with urlopen(url, timeout=30) as reply:
            pages.append(reply.read().decode())

    live(connections([OSError()], [None, *at(1)])).pipe(serve_metrics(0)).subscribe(scrape)
    assert "rxtrading_reconnections_total 1.0" in pages[0]


@pytest.mark.parametrize("name", ["feed.csv", "feed.csv.gz", "feed.jsonl"])
@pytest.mark.parametrize("saving", [False, True])
def test_a_recording_is_the_next_runs_history(name, saving, tmp_path):
    path, made = tmp_path / name, []
    for start, end in (0, 300), (200, 600), (500, 1000):
        ticks = live(lambda: TICKS[first_of_its_time(start) : end], history=read_ticks(path))  # noqa: B023
        more = [checkpoint(tmp_path / "saved")] if saving else []
        made = (made if saving else []) + collect(
            ticks.pipe(write_rows(path, append=True), bars("1min"), *more)
        )
        if end == 600 and not saving:
            path.write_bytes(path.read_bytes()[:-20])  # as a kill leaves it
    assert collect(read_ticks(path)) == TICKS
    assert made == collect(from_iterable(TICKS).pipe(bars("1min", flush=False)))


def test_a_recording_keeps_what_came_after_the_checkpoint(tmp_path):
    def record(*feed):
        ticks = live(connections(feed), reconnect=False)
        saving = checkpoint(tmp_path / "saved", every="1h")
        collect(ticks.pipe(write_rows(tmp_path / "feed.csv", append=True), saving))

    with pytest.raises(OSError):
        record(*at(0, 1, 2, 2), OSError())
    record(*at(2, 2, 2, 3))
    assert collect(read_ticks(tmp_path / "feed.csv")) == at(0, 1, 2, 2, 2, 3)


def test_the_history_is_not_written_over(tmp_path):
    path = tmp_path / "feed.csv"
    collect(from_iterable(TICKS).pipe(write_rows(path)))
    collect(live(list, history=read_ticks(path)).pipe(write_rows(path)))
    assert collect(read_ticks(path)) == TICKS


def test_a_history_function_keeps_an_argument_that_is_not_for_the_time():
    assert collect(live(lambda: at(9), history=lambda count=1: at(1, 2)[:count])) == at(1, 9)


def test_an_observable_is_no_feed():
    with pytest.raises(ParameterError, match="not an observable"):
        collect(live(lambda: rx.of(at(1), at(2))))


@pytest.mark.parametrize(
    "holder", [across_symbols("close", place="rank"), reorder("2min", flush=True)]
)
def test_only_live_drops_the_history_bars_that_a_live_tick_releases(holder):
    history = [
        Bar(symbol, start * SECOND, 1, 1, 1, 1, 1, (start + 60) * SECOND, (start + 60) * SECOND)
        for start in (0, 60, 120)
        for symbol in "AB"
    ]
    feed = [tick for time in (180, 250, 400) for symbol in "AB" for tick in at(time, symbol=symbol)]
    made = live(lambda: feed, history=history).pipe(bars("1min", watermark="30s"), holder)
    assert {bar.start // SECOND for bar in collect(made)} == {0, 60, 120, 180, 240}
    rows = collect(made.pipe(only_live()))
    assert sorted(bar.start // SECOND for bar in rows) == [180, 180, 240, 240]
    assert collect(live(lambda: feed, history=history).pipe(only_live())) == feed


def test_a_tick_in_the_far_future_makes_no_overlaps_of_those_after_a_reconnection():
    wrong = Tick("A", parse_time("2200-01-01"), 1.0)
    made = collect(live(connections([*at(1), wrong, OSError()], at(1, 2))))
    assert made == [*at(1), wrong, *at(2)]


def test_the_volume_of_a_history_bar_that_was_seen_in_part_as_ticks_is_not_counted_twice(tmp_path):
    def run(source):
        health = Health()
        made = collect(
            source.pipe(bars("5min", flush=False), checkpoint(tmp_path), monitor(health))
        )
        return made, health

    run(live(lambda: [Tick("A", 10 * SECOND, 1.0, 5.0)]))
    history = [
        Bar("A", start * SECOND, 1, 1, 1, 1, 8, (start + 60) * SECOND, (start + 60) * SECOND)
        for start in range(0, 300, 60)
    ]
    (bar,), health = run(live(list, history=history))
    assert (bar.volume, health.drops) == (5 + 4 * 8, {"volumes of bars seen in part": 1})
