"""History at full speed, and then a feed, as one source."""

import asyncio
import os
import time
from collections.abc import AsyncIterable, Awaitable, Callable, Generator, Iterable, Iterator
from contextlib import closing
from math import inf
from typing import Any, TypeVar, overload

from reactivex import Observable

from rxtrading.core.columns import Burst, Columns, Heartbeat, TickBatch
from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.records import Bar, Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.edge import SchemaUpdate
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.time import SECOND, Duration, parse_duration
from rxtrading.io.feeds.connection import ReconnectingFeed, ReconnectPolicy
from rxtrading.io.feeds.event_loop import FeedLoop, running_loop
from rxtrading.io.feeds.history import HistoryReading
from rxtrading.io.feeds.inbox import Inbox, checked_iterable
from rxtrading.io.feeds.iterables import FeedFactory, is_factory
from rxtrading.io.feeds.market_clock import MarketClock
from rxtrading.io.feeds.overlaps import Deduplicator, closing_times, times_of

_Event = TypeVar("_Event")

_TIME_TO_REPLAY = 2.0  # a feed that has given no tick for this many seconds has caught up

_Events = Iterable[_Event] | AsyncIterable[_Event]
_Connect = Callable[[], _Events[_Event | None] | Awaitable[_Events[_Event | None]]]
_Source = Observable[_Event] | _Events[_Event]
_History = _Source[_Event] | Callable[..., _Source[_Event] | Awaitable[_Events[_Event]]]


@overload
def live(
    connect: _Connect[Tick | TickBatch],
    *,
    history: _History[Tick | TickBatch] | None = ...,
    reconnect: bool = ...,
    silence: Duration | None = ...,
    give_up: Duration | None = ...,
    max_waiting: int = ...,
) -> Observable[Tick]: ...
@overload
def live(
    connect: _Connect[Tick | TickBatch],
    *,
    history: _History[Bar],
    reconnect: bool = ...,
    silence: Duration | None = ...,
    give_up: Duration | None = ...,
    max_waiting: int = ...,
) -> Observable[Tick | Bar]: ...
@overload
def live(
    connect: _Connect[_Event],
    *,
    history: _History[_Event] | None = ...,
    reconnect: bool = ...,
    silence: Duration | None = ...,
    give_up: Duration | None = ...,
    max_waiting: int = ...,
) -> Observable[_Event]: ...
@described
def live(
    connect: _Connect[Any],
    *,
    history: _History[Any] | None = None,
    reconnect: bool = True,
    silence: Duration | None = "1min",
    give_up: Duration | None = "15min",
    max_waiting: int = 100_000,
) -> Observable[Any]:
    """Emit the history, then the feed's ticks. A tick in both, or sent again, counts once.

        history  --1--2--3|
        feed        --2--3--4--x  --4--5--|
        ticks    --1--2--3--4----------5--|

    >>> from rxtrading import Bar, Tick
    >>> ticks = [Tick("A", second * 10**9, 10.0 + second) for second in range(3)]
    >>> _ = live(lambda: ticks[1:], history=ticks[:2]).subscribe(lambda tick: print(tick.price))
    10.0
    11.0
    12.0

    Args:
        connect: A function that returns an iterable or an async iterable of ticks, in which
            `None` is a heartbeat. When that ends, so does the stream.
        history: Ticks or closed bars: a source, an iterable, or a function that gives one. The
            function may take the time from which a checkpoint needs them, or else gets `None`.
        reconnect: Call `connect` again when the feed fails, after pauses that grow to 30 s.
        silence: A feed that gives nothing for this long has failed.
        give_up: Raise `ServiceError` once connecting has failed for this long.
        max_waiting: With this many of its items waiting, the feed is pulled no further.
    """
    if not is_factory(connect):
        raise ParameterError(
            "live takes a function that connects, so that it can connect again: "
            "write live(feed) and not live(feed())"
        )
    if isinstance(history, str | os.PathLike):
        raise ParameterError("history takes events and not a path: use read_ticks or read_bars")
    if not isinstance(history, Observable | AsyncIterable | None) and not is_factory(history):
        checked_iterable(history)
    policy = ReconnectPolicy(
        bool(reconnect),
        None if silence is None else parse_duration(silence, "silence") / SECOND,
        None if give_up is None else parse_duration(give_up, "give_up", allow_zero=True) / SECOND,
        check_count("max_waiting", max_waiting),
    )
    feed, loop = FeedFactory(connect), running_loop()
    past = history if history is None or is_factory(history) else FeedFactory(history)
    # A feed's fields are not known until it gives some.
    schema = schema_of(history).becoming() if isinstance(history, Observable) else Schema()
    return source(lambda: _LiveReader(feed, past, policy, loop), schema)


class _LiveReader(Reader):
    signature = "live()"
    is_live = True

    def __init__(
        self,
        connect: FeedFactory,
        history: Any,
        policy: ReconnectPolicy,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._connect, self._history, self._policy, self._loop = connect, history, policy, loop
        self._seen, self._clock = Deduplicator(), MarketClock()
        self._beat_at = self._calm_at = -inf
        self._check_unit = UnitCheck()  # the feed's may differ from the history's
        self._is_history = True  # until the feed's first new tick, even what a timer or flush emits

    def read(self) -> Generator[Burst, None, None]:
        health = self.scope.health
        self.scope.run.history.announce(self._is_history)
        with (
            closing(FeedLoop(self._loop)) as loop,
            closing(ReconnectingFeed(self._connect, self._policy, loop, health)) as feed,
        ):
            if self._history is not None:
                yield from feed.establish()
                yield from self._read_history(feed, loop)
            self._calm_at = time.monotonic() + _TIME_TO_REPLAY
            for burst in feed.bursts(self._seen.expect_repeats):
                inbox = feed.inbox
                if inbox is None or not len(burst):
                    yield self._heartbeat(inbox)
                    continue
                new = self._new_in(burst, is_history=False)
                if len(new):
                    feed.reset_backoff()
                    self._clock.note_live(times_of(new), inbox.event_at)
                    self._calm_at = -inf
                yield new
        self.scope.run.history.announce(self._is_history)  # a merged source may have spoken since

    def save(self) -> Any:
        return self._seen.save()

    def restore(self, state: Any) -> None:
        self._seen.restore(state)

    def _heartbeat(self, inbox: Inbox | None) -> Burst:
        """Return how far market time has come, unless ticks from before then may be on the way."""
        now = time.monotonic()
        heard_at = inbox.heartbeat_at if inbox else -inf  # read first: ticks may come meanwhile
        if self._clock.latest is None or (inbox and inbox.last_event > inbox.passed):
            return []
        if inbox and heard_at > self._beat_at and heard_at >= inbox.event_at:
            is_in_step = inbox.flowing_since <= self._clock.set_at <= inbox.event_at
            if is_in_step or now - max(inbox.flowing_since, inbox.event_at) >= _TIME_TO_REPLAY:
                self._beat_at, self._calm_at = heard_at, -inf
                return Heartbeat(self._clock.at(heard_at))
        return Heartbeat(self._clock.at(now), is_heard=False) if now >= self._calm_at else []

    def _read_history(self, feed: ReconnectingFeed, loop: FeedLoop) -> Iterator[Burst]:
        reading, schema = HistoryReading(self.scope, loop), None
        with closing(reading):
            for burst in reading.bursts(self._history, self._seen.since()):
                feed.poll()
                if reading.schema is not schema and (schema := reading.schema).timezone:
                    yield SchemaUpdate(schema.becoming())
                new = self._new_in(burst, is_history=True)
                if len(new):
                    self._clock.note_history(times_of(new))
                yield new
        with self.scope.lock:
            for notify in self.scope.run.history.on_end:
                notify()

    def _new_in(self, burst: Burst, *, is_history: bool) -> Burst:
        if not len(burst) or (not isinstance(burst, Columns) and burst[0] is None):
            return []
        if not is_history and self._check_unit.left:
            self._check_unit(burst)
        new = self._seen.new_in(burst, warn=not is_history)
        if is_history:
            self.scope.run.history.note_bars(closing_times(burst))
        if self._seen.volumes_dropped:
            self.scope.health.drops["volumes of bars seen in part"] += self._seen.volumes_dropped
            self._seen.volumes_dropped = 0
        if repeats := len(burst) - len(new):
            self.scope.health.drops["seen before" if is_history else "overlap"] += repeats
        if len(new):
            self._is_history = is_history
            self.scope.run.history.announce(is_history)
        return new
