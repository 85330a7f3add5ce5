"""Events from iterables and async iterables."""

import asyncio
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any, TypeVar

from reactivex import Observable

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.streams.described import described
from rxtrading.core.streams.source import Reader, source
from rxtrading.io.feeds.event_loop import FeedLoop, running_loop
from rxtrading.io.feeds.inbox import Inbox, bursts_in, checked_iterable

_Event = TypeVar("_Event")

_READ_AHEAD = 1024  # the most items that are taken before the pipeline is done with them


@described
def from_iterable(events: Iterable[_Event] | Callable[[], Iterable[_Event]]) -> Observable[_Event]:
    """Emit the items of `events`: ticks, `TickBatch`es or any other events.

    A generator is asked for its next item only when the last has passed through the pipeline,
    and is closed however the subscription ends. To subscribe again, as `retry` does, give a
    function that makes it. Single events from a generator therefore pass one by one, which is
    several times slower than a list, `TickBatch`es, or `live` and `from_async`, which gather them.

    >>> squares = from_iterable(lambda: (n * n for n in range(4)))
    >>> squares.run(), squares.run()
    (9, 9)
    """
    if inspect.isasyncgenfunction(events) or inspect.isasyncgen(events):
        raise ParameterError("this feed is async: use from_async")
    if not is_factory(events):
        checked_iterable(events)
    make = FeedFactory(events)
    return source(lambda: _IterableReader(make))


@described
def from_async(
    events: AsyncIterable[_Event] | Callable[[], AsyncIterable[_Event]],
) -> Observable[_Event]:
    """Emit the items of an async iterable, such as a generator that reads a WebSocket.

    Subscribing blocks until they end. In plain code `events` runs on an event loop of its own.
    Called in a coroutine, it runs on that coroutine's loop: subscribe in another thread then,
    with `await asyncio.to_thread(pipeline.subscribe, on_next)`. To subscribe again, as `retry`
    does, give a function that makes it.

    >>> async def feed():
    ...     yield 1.5
    >>> from_async(feed).run()
    1.5
    """
    if not isinstance(events, AsyncIterable) and not is_factory(events):
        raise ParameterError(f"expected an async iterable of events, not {type(events).__name__}")
    make, loop = FeedFactory(events), running_loop()
    return source(lambda: _AsyncReader(make, loop))


def is_factory(events: object) -> bool:
    """Return whether this is a function that makes a feed, and not a feed itself."""
    return callable(events) and not isinstance(events, Iterable | AsyncIterable | Observable)


class SpentFeed(ParameterError):
    """An iterator was given a second time."""


class FeedFactory:
    """A callable that returns the feed. It refuses a spent iterator, which would seem empty."""

    def __init__(self, feed: Any) -> None:
        self._feed = feed
        self._used: Any = None

    def __call__(self) -> Any:
        feed = self._feed() if is_factory(self._feed) else self._feed
        if isinstance(feed, Iterator | AsyncIterator):
            finished = getattr(feed, "gi_frame", getattr(feed, "ag_frame", True)) is None
            if finished or feed is self._used:
                raise SpentFeed(
                    "this feed has been read before, and cannot start again: give a function that "
                    "makes a new one each time, such as `feed` in place of `feed()`"
                )
            self._used = feed
        return feed


class _IterableReader(Reader):
    unsavable = "an iterable cannot be resumed where it stopped; use read_ticks, from_frame or live"

    def __init__(self, make: FeedFactory) -> None:
        self._make = make

    def read(self) -> Generator[Burst, None, None]:
        events = checked_iterable(self._make())
        if isinstance(events, Columns):
            yield events
        elif isinstance(events, list | tuple):  # nothing waits for these, so bursts delay nothing
            for start in range(0, len(events), _READ_AHEAD):
                yield from bursts_in(events[start : start + _READ_AHEAD])
        else:
            iterator = iter(events)
            try:
                for event in iterator:
                    yield event if isinstance(event, Columns) else [event]
            finally:
                if hasattr(iterator, "close"):
                    iterator.close()


class _AsyncReader(Reader):
    unsavable = "an async iterable cannot be resumed where it stopped; use live"

    def __init__(self, make: FeedFactory, loop: asyncio.AbstractEventLoop | None) -> None:
        self._make, self._loop = make, loop

    def read(self) -> Generator[Burst, None, None]:
        with closing(FeedLoop(self._loop)) as loop:
            inbox = Inbox(_READ_AHEAD, loop).fill_from(self._make)
            try:
                yield from inbox.drain()
            finally:
                inbox.stop()
