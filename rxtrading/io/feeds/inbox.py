"""A bounded queue that a feed fills on another thread, and the subscriber's thread empties."""

import asyncio
import inspect
import threading
from collections import deque
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any
from weakref import WeakSet

from reactivex import Observable

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.scope import Stopped
from rxtrading.io.feeds.event_loop import FeedLoop

QUIET_SECONDS = 0.1
_LONGEST_BURST = 8192


class Packed(list[Any]):
    """Events that go through an inbox as one item."""


class _Desk(threading.local):
    """A thread waits for all its inboxes at once, or a quiet feed would hold up a merged one."""

    def __init__(self) -> None:
        self.bell = threading.Event()
        self.inboxes: WeakSet[Inbox] = WeakSet()


_desk = _Desk()


def wait_for_any(seconds: float = QUIET_SECONDS) -> None:
    """Return when one of the inboxes that this thread empties has news."""
    _desk.bell.clear()
    if not any(inbox.has_news for inbox in _desk.inboxes):
        _desk.bell.wait(seconds)


class Inbox:
    """The feed is asked for an item only while under `limit` have yet to pass the pipeline."""

    def __init__(self, limit: int, loop: FeedLoop) -> None:
        self.limit, self._loop = limit, loop
        self.received = self.passed = 0
        self.pulling = self.ended = False
        self.error: BaseException | None = None
        self._items: deque[Any] = deque()
        self._bell = _desk.bell
        self._leaving = False
        self._make_room: Callable[[], object] = lambda: None
        self._cancel: Callable[[], object] = lambda: None
        self._room = threading.Event()

    @property
    def waiting(self) -> int:
        return self.received - self.passed

    @property
    def has_news(self) -> bool:
        return bool(self._items) or self.ended

    def fill_from(self, make_feed: Callable[[], Any]) -> "Inbox":
        """`make_feed` may block. It gives an iterable or an async one, or an awaitable of those."""
        self._thread = threading.Thread(
            target=self._fill, args=[make_feed], name="rxtrading-feed", daemon=True
        )
        self._thread.start()
        return self

    def wait(self) -> None:
        """Until it has news, or for a short while. Another feed on this thread ends it too."""
        self._bell = _desk.bell
        _desk.inboxes.add(self)
        if not self.has_news:
            wait_for_any()

    def take(self) -> Iterator[Burst]:
        """All that is waiting, or after a short wait an empty burst."""
        self.wait()
        count = min(len(self._items), _LONGEST_BURST)
        items = [self._items.popleft() for _ in range(count)]
        yield from bursts_in(items) if items else [[]]
        self.passed += count
        self._make_room()

    def set_aside(self) -> None:
        """Its news is to wake nobody, until somebody next waits for it."""
        _desk.inboxes.discard(self)

    def drain(self) -> Iterator[Burst]:
        """The feed to its end, and then its error."""
        while not self.ended or self._items:
            yield from self.take()
        if self.error is not None:
            raise self.error

    def leave(self) -> None:
        """Stop the feed. One that is not async stops when it next yields."""
        self.set_aside()
        if not self._leaving:
            self._leaving = True
            self._make_room()
            self._cancel()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def put(self, item: Any) -> bool:
        """For the feed's thread: add `item` and wait for room. False once nobody wants more."""
        self._add(item)
        while self._is_full():
            self._room.clear()
            self._make_room = self._room.set
            if self._is_full():
                self._room.wait()
        return not self._leaving

    def _add(self, item: Any) -> None:
        if not self._leaving:
            self.received += 1
            self._items.append(item)
            if not self._bell.is_set():
                self._bell.set()

    def _is_full(self) -> bool:
        return self.received - self.passed >= self.limit and not self._leaving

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
        self.ended = True
        self._bell.set()

    def _pull(self, feed: Any) -> None:
        self.pulling = True
        items = iter([feed] if isinstance(feed, Columns) else checked_iterable(feed))
        try:
            for item in items:
                if not self.put(item):
                    break
        finally:
            if hasattr(items, "close"):
                items.close()

    async def _pull_async(self, feed: Any) -> Any:
        """Gives back what turns out not to be async."""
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
            while not self._leaving:
                self._add(await anext(items))
                while self._is_full():
                    room.clear()
                    self._make_room = lambda: soon(room.set)
                    if self._is_full():
                        await room.wait()
                    self._make_room = lambda: None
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
    if hasattr(events, "columns"):
        raise ParameterError(
            "a frame is no iterable of events: use from_frame for ticks, "
            "or pass its rows, as from frame.itertuples()"
        )
    if not isinstance(events, Iterable):
        raise ParameterError(f"expected an iterable of events, not {type(events).__name__}")
    return events


def bursts_in(events: Iterable[Any]) -> Iterator[Burst]:
    for kind, run in groupby(events, type):
        items = list(run)
        yield from items if issubclass(kind, Columns | Packed) else [items]
