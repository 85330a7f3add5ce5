"""History at full speed, and then a feed, as one source."""

import os
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, TypeVar, overload

from reactivex import Observable

from rxtrading.core.columns import TickBatch
from rxtrading.core.errors import ParameterError, check_count
from rxtrading.core.records import Bar, Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.source import source
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.time import SECOND, Duration, parse_duration
from rxtrading.io.feeds.connection import ReconnectPolicy
from rxtrading.io.feeds.event_loop import running_loop
from rxtrading.io.feeds.forgetting import forgetting
from rxtrading.io.feeds.history import takes_a_time
from rxtrading.io.feeds.inbox import checked_iterable
from rxtrading.io.feeds.iterables import FeedFactory, is_factory
from rxtrading.io.feeds.reader import LiveReader

_Event = TypeVar("_Event")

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
    forget: Duration | None = ...,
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
    forget: Duration | None = ...,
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
    forget: Duration | None = ...,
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
    forget: Duration | None = None,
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
            `None` is a heartbeat. The stream ends once that has twice in a row ended within a
            second, with nothing new.
        history: Ticks or closed bars: a source, an iterable, or a function that gives one. A
            function that takes the time from which they are needed, `None` at first, is also
            asked for the gap after each reconnection.
        reconnect: Call `connect` again when the feed fails or ends, with pauses of up to 30 s.
        silence: A feed that gives nothing for this long is connected again, at once.
        give_up: Raise `ServiceError` once the feed has failed for this long, with no new tick.
        max_waiting: With this many of its items waiting, the feed is pulled no further.
        forget: Have every operator forget a symbol that is silent this long, and holds no units.

    The feed counts as connected at its first item, or after two seconds without a failure. Its
    ticks wait while the history is read, and none is dropped. A `NameError`, `TypeError`,
    `AttributeError` or `ImportError` before the first tick is a mistake in `connect`, and is raised
    at once. The count for `give_up` starts again after a silence, and after a connection that
    worked for 15 s.

    A gap starts at the earliest of the symbols' last times, but at most about 20 minutes before the
    feed's last tick. A history that was read before the connection's first item is asked once more
    then. One that fails in a gap is retried as the feed is.

    An overlap is a tick from before its symbol's last time, or at that time with the price and size
    of one that was seen. With no trade ids, a new trade that equals a seen one in all three cannot
    be told from it, if it is the first to come. After a history of bars, ticks before the last
    bar's end are overlaps, and the next bar lacks the trades up to the feed's first tick.

    Yield `None` only for something that was received, since silence may be a stalled socket. A
    heartbeat moves market time on by the wall clock since the latest tick. The rows are those of a
    replay as long as no tick comes later than the watermark's grace.

    What an operator holds of a forgotten symbol comes out first, and its partial matches with no
    `within` are dropped. A symbol stays while it has a window or deadline to come, is quoted, is
    the reference of `paired_with`, or comes from another feed. Stock operators, `sweep` and the
    console forget nothing.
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
        is_factory(history) and takes_a_time(history),
    )
    feed, loop = FeedFactory(connect), running_loop()
    past = history if history is None or is_factory(history) else FeedFactory(history)
    # A feed's fields are not known until it gives some.
    schema = schema_of(history).becoming() if isinstance(history, Observable) else Schema()
    events = source(lambda: LiveReader(feed, past, policy, loop), schema)
    return events if forget is None else forgetting(parse_duration(forget, "forget"))(events)
