"""A bounded queue that a feed fills on another thread, and the subscriber's thread empties."""

import asyncio
import inspect
import threading
import time
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby, repeat, starmap
from math import inf
from typing import Any
from weakref import WeakSet

from reactivex import Observable

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.scope import Stopped
from rxtrading.io.feeds.event_loop import FeedLoop

QUIET_SECONDS = 0.1
_MAX_BURST = 8192
_BACKLOG, _TURN_SECONDS = 1024, 0.0002


class Packed(list[Any]):
    """A list of events that goes through an inbox as one item."""


class _Consumer(threading.local):
    """The inboxes that one thread empties, and the event that wakes it.

    The thread waits for all of them at once, or a quiet feed would hold up a merged one.
    """

    def __init__(self) -> None:
        self.wakeup = threading.Event()
        self.inboxes: WeakSet[Inbox] = WeakSet()


_consumer = _Consumer()


def wait_for_any(seconds: float = QUIET_SECONDS) -> None:
    """Wait until one of this thread's inboxes is ready, or for `seconds`."""
    _consumer.wakeup.clear()
    if not any(inbox.is_ready for inbox in _consumer.inboxes):
        _consumer.wakeup.wait(seconds)


class Inbox:
    """The queue between one feed and the pipeline.

    The feed is asked for an item only while fewer than `limit` have yet to pass the pipeline.
    """

    def __init__(self, limit: int, loop: FeedLoop) -> None:
        self.limit, self._loop = limit, loop
        self.received = self.passed = 0
        self.last_event = 0
        """How many items had been received with the last one that was not `None`."""
        self.event_at = self.heartbeat_at = -inf
        """When the last event, and the last `None`, arrived."""
        self.first_event_at = inf
        self.flowing_since = inf
        """When the first item came, or the feed was pulled again after a long wait for room."""
        self.pulling = self.ended = False
        self.ended_at = inf
        self.is_blocking = False
        """Whether the feed is a plain iterable, which `stop` cannot interrupt."""
        self.last_item: list[Any] = []
        """The event that such a feed gave after it had been stopped, if any."""
        self.error: BaseException | None = None
        self._items: deque[Any] = deque()
        self._wakeup = _consumer.wakeup
        self._is_stopped = False
        self._wake_feed: Callable[[], object] = lambda: None
        self._cancel: Callable[[], object] = lambda: None
        self._room = threading.Event()

    @property
    def waiting(self) -> int:
        return self.received - self.passed

    @property
    def is_ready(self) -> bool:
        return bool(self._items) or self.ended

    def fill_from(self, make_feed: Callable[[], Any]) -> "Inbox":
        """Start a thread that calls `make_feed`, which may block, and queues the feed's items.

        The feed is an iterable, an async iterable, or an awaitable that gives one of those.
        """
        self._thread = threading.Thread(
            target=self._fill, args=[make_feed], name="rxtrading-feed", daemon=True
        )
        self._thread.start()
        return self

    def wait(self) -> None:
        """Wait a short while, or until this inbox or another of this thread's is ready."""
        self._wakeup = _consumer.wakeup
        _consumer.inboxes.add(self)
        if not self.is_ready:
            wait_for_any()

    def take(self, linger: float = 0.0) -> Iterator[Burst]:
        """Yield the waiting items as bursts, or an empty burst if none comes in a short while.

        Once an event has come, `linger` for so many seconds for more.
        """
        self.wait()
        if linger and self.last_event > self.passed:
            time.sleep(linger)
        count = min(len(self._items), _MAX_BURST)
        items = list(starmap(self._items.popleft, repeat((), count)))
        yield from bursts_in(items) if items else [[]]
        self.passed += count
        self._wake_feed()

    def mute(self) -> None:
        """Keep this inbox from ending other waits, until it is next waited for itself."""
        _consumer.inboxes.discard(self)

    def drain(self) -> Iterator[Burst]:
        """Yield the feed's bursts until it ends, and then raise its error, if any."""
        while not self.ended or self._items:
            yield from self.take()
        if self.error is not None:
            raise self.error

    def stop(self) -> None:
        """Stop the feed. A feed that is not async stops when it next yields."""
        self.mute()
        if not self._is_stopped:
            self._is_stopped = True
            self._wake_feed()
            self._cancel()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def put(self, item: Any) -> bool:
        """Add `item` from the feed's thread and wait for room. Return False once stopped."""
        self._add(item)
        while self._is_full():
            self._room.clear()
            self._wake_feed = self._room.set
            if self._is_full():
                self._room.wait()
                self._note_wait()
        return not self._is_stopped

    def _add(self, item: Any) -> None:
        if not self._is_stopped:
            now = time.monotonic()
            if not self.last_event:
                self.flowing_since, self.first_event_at = min(self.flowing_since, now), now
            self.received += 1
            if item is None:
                self.heartbeat_at = now
            else:
                self.last_event, self.event_at = self.received, now
            self._items.append(item)
            if not self._wakeup.is_set():
                self._wakeup.set()
            if not self.received & 255 and self.received - self.passed > _BACKLOG:
                time.sleep(_TURN_SECONDS)  # a busy feed hogs the GIL, and its own items then wait
        elif item is not None:
            self.last_item = [item]

    def _note_wait(self) -> None:
        now = time.monotonic()
        if now - max(self.event_at, self.heartbeat_at) > QUIET_SECONDS:
            self.flowing_since = now

    def _is_full(self) -> bool:
        return self.received - self.passed >= self.limit and not self._is_stopped

    def _fill(self, make_feed: Callable[[], Any]) -> None:
        try:
            feed = make_feed()
            if isinstance(feed, Observable):  # it can be awaited, and would give its last event
                raise ParameterError("a feed is an iterable or an async one, not an observable")
            if isinstance(feed, AsyncIterable) or inspect.isawaitable(feed):
                feed = self._loop.run(self._pull_async(feed))
            if feed is not _PULLED:
                self._pull(feed)
        except BaseException as error:
            self.error = error
        self.ended_at, self.ended = time.monotonic(), True
        self._wakeup.set()

    def _pull(self, feed: Any) -> None:
        self.pulling = self.is_blocking = True
        items = iter([feed] if isinstance(feed, Columns) else checked_iterable(feed))
        try:
            for item in items:
                if not self.put(item):
                    break
        finally:
            if hasattr(items, "close"):
                items.close()

    async def _pull_async(self, feed: Any) -> Any:
        """Queue an async feed's items. If awaiting gives a plain iterable, return that."""
        loop, room, task = asyncio.get_running_loop(), asyncio.Event(), asyncio.current_task()

        def soon(call: Callable[[], object]) -> None:
            with suppress(RuntimeError):  # the loop has closed already
                loop.call_soon_threadsafe(call)

        self._cancel = lambda: soon(lambda: task and task.cancel())
        items = None
        try:
            if not isinstance(feed, AsyncIterable):
                feed = await feed
            if not isinstance(feed, AsyncIterable):
                return feed
            items, self.pulling = aiter(feed), True
            while not self._is_stopped:
                self._add(await anext(items))
                # This is `_is_full`, without a call for each tick.
                while self.received - self.passed >= self.limit and not self._is_stopped:
                    room.clear()
                    self._wake_feed = lambda: soon(room.set)
                    if self._is_full():
                        await room.wait()
                        self._note_wait()
                    self._wake_feed = lambda: None
        except StopAsyncIteration:
            pass
        except asyncio.CancelledError:
            raise Stopped("the event loop cancelled the feed") from None
        finally:
            task = None  # its clean-up is not to be cancelled
            if items is not None and hasattr(items, "aclose"):
                await items.aclose()
        return _PULLED


_PULLED = object()


def checked_iterable(events: Any) -> Iterable[Any]:
    """Return `events`, or raise if they are a frame or not iterable."""
    if hasattr(events, "columns"):
        raise ParameterError(
            "a frame is no iterable of events: use from_frame for ticks, "
            "or pass its rows, as from frame.itertuples()"
        )
    if not isinstance(events, Iterable):
        raise ParameterError(f"expected an iterable of events, not {type(events).__name__}")
    return events


def bursts_in(events: Iterable[Any]) -> Iterator[Burst]:
    """Yield each run of events of one type as a burst. Batches are bursts already."""
    for kind, run in groupby(events, type):
        items = list(run)
        yield from items if issubclass(kind, Columns | Packed) else [items]


def has_no_events(burst: Burst) -> bool:
    """Return whether a burst is empty, or a run of a feed's heartbeats."""
    return not len(burst) or (not isinstance(burst, Columns) and burst[0] is None)
