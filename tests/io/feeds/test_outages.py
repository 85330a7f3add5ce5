"""A feed that is quiet, closes, fails or replays, and the ticks and signals of the time between."""

import asyncio
import itertools
import json
import queue
import random
import threading
import time
from contextlib import suppress

import pytest
import reactivex
from reactivex import operators as ops
from websockets.asyncio.client import connect as connect_async

from rxtrading import (
    Health,
    ParameterError,
    Row,
    ServiceError,
    Tick,
    TickBatch,
    bars,
    checkpoint,
    crossovers,
    from_iterable,
    live,
    merge,
    monitor,
    only_live,
    portfolio,
    read_ticks,
    write_rows,
)
from rxtrading.indicators import ema
from rxtrading.io.feeds import connection
from tests.io.feeds.exchange import busy_market, serving
from tests.io.feeds.test_live import SECOND, at, connections, prices_and_volumes
from tests.support import collect, wait_until

TICKS = busy_market(600)
MINUTE = 60 * SECOND


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_PAUSE", 0.001)


def trade(second, price, size=1.0, symbol="A"):
    return Tick(symbol, second * SECOND, price, size)


class Tape:
    """A feed that gives only these stretches of the ticks, and a history of what it has reached."""

    def __init__(self, ticks, *stretches):
        self.ticks, self.stretches, self.asked = ticks, list(stretches), []
        self.reached, self._may_go_on = 0, threading.Semaphore()

    def connect(self):
        if self.stretches:
            assert self._may_go_on.acquire(timeout=30)
            self.reached, end = self.stretches.pop(0)
            yield from self.ticks[self.reached : end]
            if self.stretches:
                raise ConnectionResetError

    def history(self, since):
        self.asked.append(since)
        past = [tick for tick in self.ticks[: self.reached] if tick.time >= (since or 0)]
        self._may_go_on.release()
        return past


def whole_seconds(*places):
    """Without ids, a trade cannot be told from an equal one of its time that a history has."""
    times = [tick.time for tick in TICKS]
    return [times.index(times[place]) for place in places]


def test_a_quiet_feed_is_connected_again_at_once_for_as_long_as_it_is_quiet(monkeypatch):
    monkeypatch.setattr(connection, "_FIRST_PAUSE", 20.0)  # any pause would outlast the test
    health, began = Health(), []

    async def connect():
        began.append(health.down_since)
        if len(began) == 5:
            yield at(1)[0]
        await asyncio.Event().wait()

    ticks = live(connect, silence="10ms", give_up="1ms").pipe(monitor(health), ops.take(1))
    assert collect(ticks) == at(1)
    assert began[:5] == [None] * 5


def test_generators_that_were_left_waiting_on_a_queue_lose_no_tick():
    ticks, waiting = queue.Queue(), []

    def connect():
        waiting.append(True)
        if len(waiting) == 4:
            threading.Timer(0.02, lambda: [*map(ticks.put, at(*range(10)))]).start()
        while True:
            yield ticks.get()

    assert collect(live(connect, silence="100ms").pipe(ops.take(10))) == at(*range(10))


@pytest.mark.parametrize("takers", [(2, 0, 1, 3, 3), (3, 1, 3, 0, 2)], ids=str)
def test_the_order_in_which_such_generators_take_the_ticks_does_not_matter(takers):
    ready, numbers = threading.Event(), itertools.count()

    def connect():
        if (number := next(numbers)) == 3:
            ready.set()
        assert ready.wait(30)
        yield from (
            each for each, taker in zip(at(*range(5)), takers, strict=True) if taker == number
        )
        yield from at(5) if number >= 3 else ()

    ticks = live(connect, silence="100ms").pipe(ops.take_while(lambda each: each != at(5)[0]))
    assert collect(ticks) == at(*range(5))


def test_generators_that_were_left_waiting_on_their_own_sockets_repeat_no_tick():
    opened, waiting = threading.Event(), []

    def connect():
        waiting.append(True)
        if len(waiting) == 3:
            opened.set()
        assert opened.wait(30)
        yield from at(0, 1, 2)

    assert collect(live(connect, silence="10ms")) == at(0, 1, 2)


@pytest.mark.parametrize("code", [1000, 1001])
def test_a_websocket_that_closes_cleanly_is_connected_again(code, caplog):
    class Closing:
        parts = iter([at(0, 1), at(2), [], at(3)])

        def admit(self, *_):
            return None

        def publish(self, socket):
            for tick in next(self.parts, ()):
                socket.send(json.dumps(tick))
            socket.close(code)

    async def connect():
        async with connect_async(url, proxy=None) as socket:
            async for message in socket:
                yield Tick(*json.loads(message))

    health = Health()
    with serving(Closing()) as url:
        assert collect(live(connect).pipe(monitor(health))) == at(0, 1, 2, 3)
    assert health.counts["reconnections"] == 2 == caplog.text.count("the feed is back after")
    assert "the feed has ended" in caplog.messages[-1]


def test_a_feed_has_ended_once_it_has_twice_closed_at_once_with_nothing_new(caplog):
    calls = []
    assert collect(live(lambda: calls.append(1) or at(0, 10**6))) == at(0, 10**6)
    assert len(calls) == 3 and "is a time wrong" not in caplog.text
    spent = iter(at(0))
    assert collect(live(lambda: spent)) == at(0)


def test_a_long_replay_that_closes_at_its_last_tick_has_ended_too(monkeypatch):
    monkeypatch.setattr(connection, "_BRIEF", 0.1)

    def connect():
        yield from at(0)
        time.sleep(0.12)
        yield from at(1)

    assert collect(live(connect)) == at(0, 1)


def test_a_feed_that_ends_after_a_while_has_not_ended(monkeypatch):
    monkeypatch.setattr(connection, "_BRIEF", 0.01)
    calls = itertools.count()

    def connect():
        time.sleep(0.02)
        yield from at(1) * (next(calls) == 4)

    assert collect(live(connect).pipe(ops.take(1))) == at(1)


def test_a_feed_that_only_replays_and_fails_is_given_up():
    seen = []
    failing = connections(*[[*at(0, 1), None, OSError("gone")]] * 1000)
    with pytest.raises(ServiceError, match=r"OSError: gone.*giving up"):
        live(failing, give_up="100ms").subscribe(seen.append)
    assert seen == at(0, 1)


def test_a_feed_that_fails_after_each_new_tick_is_not_given_up():
    failing = connections(*([*at(second), OSError()] for second in range(20)))
    assert collect(live(failing, give_up="1ms")) == at(*range(20))


def test_a_server_that_drops_idle_clients_all_night_is_not_given_up(monkeypatch):
    monkeypatch.setattr(connection, "_SETTLED", 0.02)
    calls = itertools.count()

    def connect():
        yield at(1)[0] if next(calls) == 5 else None
        time.sleep(0.03)
        raise ConnectionResetError

    assert collect(live(connect, give_up="1ms").pipe(ops.take(1))) == at(1)


def test_other_trades_in_the_second_at_which_the_feed_dropped_are_kept():
    before = [trade(5, 10.0), trade(5, 10.0), trade(5, 11.0)]
    for after, new in [
        ([trade(5, 12.0), trade(5, 10.0)], slice(None)),
        ([trade(5, 10.0, size=2.0)], slice(None)),
        ([trade(4, 9.0), *before, trade(5, 10.0), trade(6, 9.0)], slice(4, None)),
        ([trade(5, 11.0), trade(5, 11.0)], slice(1, None)),
    ]:
        assert collect(live(connections([*before, OSError()], after))) == before + after[new]


def test_a_history_may_have_one_times_trades_in_another_order_and_no_sizes(tmp_path):
    def run(*feed, history=None):
        return collect(live(connections(feed), history=history).pipe(checkpoint(tmp_path)))

    run(trade(5, 10.0), trade(5, 11.0))
    history = [trade(5, price, None) for price in (12.0, 11.0, 10.0)]
    assert run(trade(5, 12.0), trade(6, 1.0), history=history) == [history[0], trade(6, 1.0)]


@pytest.mark.parametrize("seed", range(5))
def test_the_gap_is_filled_and_its_signals_are_delivered(seed):
    edges = whole_seconds(*sorted(random.Random(seed).sample(range(100, 550, 25), 5)))
    tape = Tape(TICKS, *zip(edges[::2], [*edges[1::2], None], strict=True))
    strategy = bars("10s", flush=False), crossovers(ema(2), ema(5))
    warm_up = collect(from_iterable(TICKS[: edges[0]]).pipe(*strategy))
    made = collect(live(tape.connect, history=tape.history).pipe(*strategy, only_live()))
    assert warm_up + made == collect(from_iterable(TICKS).pipe(*strategy))
    assert len(made) > 10
    assert tape.asked[0] is None and TICKS[0].time < tape.asked[1] <= TICKS[edges[1] - 1].time


@pytest.mark.parametrize("form", ["list", "generator", "async", "batches"])
def test_a_history_may_come_symbol_by_symbol_under_a_watermark(form):
    def fetch(since):
        ticks = sorted(tape.history(since), key=lambda tick: tick.symbol)
        groups = itertools.groupby(ticks, lambda tick: tick.symbol)

        async def awaited():
            for tick in ticks:
                yield tick

        batches = (TickBatch.of(*zip(*group, strict=True)) for _, group in groups)
        return {"list": ticks, "generator": iter(ticks), "batches": batches}.get(form) or awaited()

    start, end, resumed = whole_seconds(100, 200, 400)
    tape, closed = (
        Tape(TICKS, (start, end), (resumed, None)),
        bars("10s", watermark="2s", flush=True),
    )
    made = collect(live(tape.connect, history=fetch).pipe(closed))
    assert sorted(made) == sorted(collect(from_iterable(TICKS).pipe(closed)))


def test_the_gap_may_be_filled_with_closed_bars():
    ticks = [trade(second, 100.0 + second % 7) for second in range(0, 600, 10)]
    tape, five = Tape(ticks, (6, 15), (42, None)), bars("5min", flush=True)

    def candles(since):
        return collect(from_iterable(tape.history(since)).pipe(bars("1min")))

    made = collect(live(tape.connect, history=candles).pipe(five))
    assert prices_and_volumes(made) == prices_and_volumes(collect(from_iterable(ticks).pipe(five)))


def test_a_symbol_that_has_long_been_quiet_does_not_widen_the_gap():
    ticks = at(0, symbol="B") + at(*range(60, 9000, 60))
    tape = Tape(ticks, (1, 140), (145, None))
    assert collect(live(tape.connect, history=tape.history)) == ticks
    assert ticks[139].time - 20 * MINUTE == tape.asked[1]


def test_the_history_is_asked_again_if_the_feed_was_slow_to_connect(monkeypatch):
    monkeypatch.setattr(connection, "_TIME_TO_SUBSCRIBE", 0.0)
    published, asked = at(0), threading.Event()

    def connect():
        assert asked.wait(30)
        published.extend(at(1, 2))  # the first of them before the subscription took effect
        yield published[-1]

    def history(_since):
        past = list(published)
        asked.set()
        return past

    assert collect(live(connect, history=history, reconnect=False).pipe(only_live())) == at(1, 2)


def test_a_history_that_breaks_off_is_asked_for_the_same_gap_again(caplog):
    ticks = [tick for second in range(6) for symbol in "AB" for tick in at(second, symbol=symbol)]
    tape, asked = Tape(ticks, (1, 2), (10, None)), []

    def history(since):
        asked.append(since)
        for tick in sorted(tape.history(since), key=lambda tick: tick.symbol):
            if tick.symbol == "B" and len(asked) in (2, 3):
                raise TimeoutError("slow")
            yield tick

    assert sorted(collect(live(tape.connect, history=history))) == sorted(ticks)
    assert asked[:4] == [None, 0, 0, 0]
    assert caplog.text.count("the history failed (TimeoutError: slow)") == 2


def test_a_gap_that_cannot_be_filled_is_an_error_and_is_never_passed_over():
    def history(since):
        if since is not None:
            raise OSError("no")
        return []

    seen, tape = [], Tape(at(0, 1, 2), (0, 1), (2, None))
    ticks = live(tape.connect, history=lambda t: tape.history(t) and history(t), give_up="50ms")
    with pytest.raises(ServiceError, match=r"history failed.*giving up"):
        ticks.subscribe(seen.append)
    assert seen == at(0)


def test_a_warm_up_that_was_cut_short_is_read_again_whole(tmp_path):
    ticks = at(1, 2, 3) + at(1, 2, 3, symbol="B")

    def history(since):
        yield from (tick for tick in ticks[:3] if tick.time >= (since or 0))
        wait_until(lambda: len(seen) >= 3 and (tmp_path / "checkpoint.jsonl").exists())
        if not runs:
            time.sleep(0.2)
            raise OSError
        yield from (tick for tick in ticks[3:] if tick.time >= (since or 0))

    seen = []
    for runs in range(2):
        with suppress(OSError):
            source = live(list, history=history, reconnect=False)
            source.pipe(checkpoint(tmp_path, every="0s")).subscribe(seen.append)
        assert seen == ticks[: 3 + 3 * runs]


class Killed(Exception):
    pass


@pytest.mark.parametrize("merged", [False, True])
def test_only_live_delivers_all_that_follows_the_first_live_tick(merged, tmp_path):
    def run(history, feed, dies=False):
        def sink(tick):
            if dies:
                raise Killed

        ticks = live(lambda: at(*feed), history=at(*history))
        if merged:
            ticks = merge(ticks, live(list))
        with suppress(Killed):
            saving = checkpoint(tmp_path, every="1h")
            return collect(ticks.pipe(only_live(), ops.do_action(sink), saving))

    assert run([0], []) == []
    assert run([0, 1], []) == []  # still a warm-up
    run([0, 1, 2], [3], dies=True)
    assert run(range(6), [6]) == at(3, 4, 5, 6)
    assert run(range(9), []) == at(7, 8)


def test_the_warm_ups_bars_that_a_portfolio_held_stay_dropped_after_a_restart(tmp_path):
    def run(*seconds):
        history = collect(from_iterable(at(0, 60)).pipe(bars("1min")))
        book = bars("1min", watermark="30s"), portfolio(1), only_live(), checkpoint(tmp_path)
        return [
            row.start // SECOND
            for row in collect(live(lambda: at(*seconds), history=history).pipe(*book))
        ]

    assert (run(125), run(215)) == ([], [120])


def test_max_age_drops_and_counts_what_is_older_by_the_wall_clock():
    now, health = time.time_ns(), Health()
    ticks = [Tick("A", now - age * MINUTE, 1.0) for age in (90, 31, 29, 0)]
    for form in (), (ops.map(Tick._asdict),):
        fresh = live(lambda: ticks, reconnect=False).pipe(*form, only_live("30min"))
        assert len(collect(fresh.pipe(monitor(health)))) == 2
    assert health.drops == {"too old": 4}
    with pytest.raises(Exception, match="takes events with a time"):
        collect(live(lambda: ticks).pipe(ops.map(lambda _: Row(x=1)), only_live("1h")))
    with pytest.raises(ParameterError, match="max_age"):
        only_live("soon")


def test_a_recording_gets_the_ticks_of_a_gap(tmp_path):
    start, end, resumed = whole_seconds(100, 200, 400)
    tape, path = Tape(TICKS, (start, end), (resumed, None)), tmp_path / "feed.csv"
    collect(live(tape.connect, history=tape.history).pipe(write_rows(path)))
    assert collect(read_ticks(path)) == TICKS


def test_health_says_since_when_the_feed_is_down():
    health, while_down = Health(), []

    def connect():
        while_down.append(health.down_since)
        if len(while_down) < 4:
            raise ConnectionRefusedError
        yield at(0)[0]
        wait_until(lambda: health.down_since is None)

    before = time.time()
    collect(live(connect).pipe(monitor(health)))
    assert while_down[0] is None
    assert before <= while_down[1] == while_down[2] == while_down[3] <= time.time()


def test_only_live_drops_the_warm_up_in_every_branch_of_a_shared_feed():
    feed = live(lambda: at(1), history=at(0)).pipe(ops.share())
    assert collect(reactivex.merge(feed.pipe(only_live()), feed.pipe(only_live()))) == at(1, 1)
