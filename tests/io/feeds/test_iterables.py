import asyncio
import itertools
import json
import threading

import pytest
import reactivex as rx
from reactivex import operators as ops
from reactivex.scheduler import NewThreadScheduler
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

from rxtrading import (
    ParameterError,
    Tick,
    TickBatch,
    bars,
    breakouts,
    emas,
    from_async,
    from_iterable,
    read_ticks,
)
from rxtrading.io.feeds import event_loop
from tests.support import SAMPLE, collect

MINUTE = 60 * 10**9


class Endless:
    """A feed that records how far it has been read, and that it was closed."""

    def __init__(self):
        self.read = 0
        self.closed = threading.Event()

    def plain(self):
        try:
            for self.read in itertools.count(1):
                yield Tick("A", self.read * MINUTE, 1.0)
        finally:
            self.closed.set()

    async def awaited(self, then_quiet_after=None):
        try:
            for tick in self.plain():
                if self.read == then_quiet_after:
                    await asyncio.Event().wait()
                yield tick
        finally:
            await asyncio.sleep(0.01)
            self.cleaned_up = True


def test_a_generator_is_not_read_ahead_and_is_closed_on_disposal():
    feed = Endless()
    ticks = feed.plain()
    (bar,) = collect(from_iterable(ticks).pipe(bars("5min"), ops.take(1)))
    assert (bar.end, feed.read, feed.closed.is_set()) == (5 * MINUTE, 5, True)


def test_a_generator_is_closed_when_the_subscriber_raises():
    feed = Endless()
    ticks = feed.plain()
    with pytest.raises(ZeroDivisionError):
        from_iterable(ticks).subscribe(lambda _: 1 / 0)
    assert feed.closed.is_set()


def test_a_long_list_gives_its_first_result_before_its_last_tick_is_read():
    seen, at_first_bar = [], []
    ticks = [Tick("A", n * MINUTE, 1.0) for n in range(100_000)]
    pipeline = from_iterable(ticks).pipe(ops.do_action(seen.append), bars(), ops.take(1))
    pipeline.subscribe(lambda _: at_first_bar.append(len(seen)))
    assert 6 <= at_first_bar[0] <= 1024  # what is waiting anyway goes as one burst
    assert collect(from_iterable(ticks)) == ticks


@pytest.mark.parametrize("container", [list, iter])
def test_batches_and_any_other_events_come_out_singly_in_order(container):
    batch = TickBatch.of("AB", [1, 2], [3, 4])
    assert collect(from_iterable(container([0, None, batch, [], "x"]))) == [
        0,
        None,
        *batch,
        [],
        "x",
    ]


def test_an_error_in_a_feed_reaches_the_subscriber_after_its_events():
    async def failing():
        yield 1
        raise ConnectionResetError

    for source in from_async(failing()), from_iterable(1 // n for n in (1, 0)):
        seen = []
        with pytest.raises((ConnectionResetError, ZeroDivisionError)):
            source.subscribe(seen.append)
        assert seen == [1]


def test_a_slow_subscriber_holds_an_async_feed_back():
    feed, ahead = Endless(), []

    def slow(tick):
        if tick.time % (500 * MINUTE) == 0:
            feed.closed.wait(0.02)
            ahead.append(feed.read - tick.time // MINUTE)

    from_async(feed.awaited()).pipe(ops.take(10_000)).subscribe(slow)
    assert len(ahead) == 20 and max(ahead) < 1024
    assert feed.cleaned_up


def test_disposing_a_quiet_async_feed_closes_it_and_ends_its_thread():
    feed, arrived, threads = Endless(), threading.Event(), set(threading.enumerate())
    source = from_async(feed.awaited(then_quiet_after=2))
    subscription = source.subscribe(lambda _: arrived.set(), scheduler=NewThreadScheduler())
    assert arrived.wait(30)
    subscription.dispose()
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()
    assert feed.cleaned_up


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("block", [collect, lambda source: source.run()])
def test_blocking_the_feeds_own_loop_is_refused_and_does_not_hang(block, monkeypatch):
    monkeypatch.setattr(event_loop, "_TIMEOUT_SECONDS", 0.1)

    async def main():
        block(from_async(Endless().awaited()))

    with pytest.raises(ParameterError, match="to_thread"):
        asyncio.run(main())


@pytest.mark.parametrize("source", [from_iterable, from_async])
def test_what_is_no_feed_is_refused(source):
    for wrong in 5, Endless().awaited() if source is from_iterable else [1]:
        with pytest.raises(ParameterError):
            source(wrong)


def failing_once():
    attempts = itertools.count()

    def plain():
        yield from (1, 2)
        if not next(attempts):
            raise ConnectionResetError
        yield 3

    async def awaited():
        for item in plain():
            yield item

    return {from_iterable: plain, from_async: awaited}


@pytest.mark.parametrize("source", [from_iterable, from_async])
def test_retry_needs_a_function_that_makes_the_feed(source):
    assert collect(source(failing_once()[source]).pipe(ops.retry(3))) == [1, 2, 1, 2, 3]
    first, second, third = (failing_once()[source]() for _ in range(3))
    for spent in source(first), source(lambda: second), rx.defer(lambda _: source(third)):
        with pytest.raises(ParameterError, match="give a function that makes a new one"):
            collect(spent.pipe(ops.retry(3)))


def test_any_iterator_serves_one_subscription():
    once = from_iterable(iter([1]))
    assert collect(once) == [1]
    with pytest.raises(ParameterError, match="read before"):
        collect(once)


@pytest.mark.parametrize("query", [emas(), breakouts()])
def test_a_live_websocket_and_a_replay_of_the_same_ticks_give_identical_results(query):
    async def publish(socket):
        for tick in collect(read_ticks(SAMPLE)):
            await socket.send(json.dumps(tick))

    async def live():
        async with serve(publish, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            async with connect(f"ws://127.0.0.1:{port}", proxy=None) as socket:
                ticks = from_async(Tick(*json.loads(message)) async for message in socket)
                return await asyncio.to_thread(collect, ticks.pipe(query))

    replayed = collect(read_ticks(SAMPLE).pipe(query))
    assert len(replayed) > 3
    assert asyncio.run(live()) == replayed
