"""A live source's history, read on another thread and outside the run's checkpoint."""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from itertools import chain
from math import inf
from typing import Any

import numpy as np
from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Columns, codes_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.edge import SchemaUpdate
from rxtrading.core.streams.history import Phase
from rxtrading.core.streams.scope import Scope, Stopped
from rxtrading.core.streams.stream import as_stream
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import MINUTE
from rxtrading.io.feeds.event_loop import FeedLoop
from rxtrading.io.feeds.inbox import Inbox, Packed, bursts_in, has_no_events
from rxtrading.io.feeds.iterables import from_iterable
from rxtrading.io.feeds.overlaps import are_bars, times_of

_EVENTS_AHEAD, _BATCHES_AHEAD = 8192, 3
_PATIENCE_SECONDS = 1.0
_MOST_SORTED = 1_000_000


class HistoryReading:
    schema = Schema()
    """What is known of the history by the time that its first burst comes."""

    def __init__(self, outer: Scope, loop: FeedLoop) -> None:
        self._outer = outer
        self._inbox = Inbox(_EVENTS_AHEAD, loop)
        self._own = Scope()
        self._over = threading.Event()
        self._most_held: float = _MOST_SORTED

    def bursts(self, make: Callable[..., Any], since: int | None) -> Iterator[Burst]:
        """Yield the history. It is often fetched symbol by symbol, so it may be held and sorted."""
        outer, own = self._outer, self._own
        parts = outer.parts_to_the_end()
        sorts_ticks = any(part.across_symbols and not part.is_sink for part in parts)
        held: list[Burst] = []
        count = 0
        for burst in self._inbox.fill_from(lambda: self._begin(make, since)).drain():
            outer.health.progress = own.health.progress
            outer.run.lacking.update(own.run.lacking)
            if has_no_events(burst):
                yield []
            elif self._most_held and (sorts_ticks or are_bars(burst)):
                held.append(burst)
                if (count := count + len(burst)) >= self._most_held:
                    yield from _in_time_order(held)
                    held, count = [], 0
                yield []
            else:
                yield from chain(_in_time_order(held), [burst])
                held, count = [], 0
        yield from _in_time_order(held)

    def close(self) -> None:
        self._inbox.stop()
        self._over.set()
        self._inbox.join(_PATIENCE_SECONDS)
        self._outer.health.drops.update(self._own.health.drops)
        self._outer.health.progress = None

    def _begin(self, make: Callable[..., Any], since: int | None) -> Any:
        history = make(since) if takes_a_time(make) else make()
        if isinstance(history, Observable):
            self._most_held = 0  # a reader has `merge=True`
        elif isinstance(history, list | tuple):
            history, self._most_held = from_iterable(history), inf
        else:
            return history
        stream, errors = as_stream(history), []
        self.schema = stream.schema

        def on_error(error: Exception) -> None:
            errors.append(error)
            self._over.set()

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            scope.health, scope.monitored = self._own.health, True
            scope.run.lacking, scope.run.eager = self._own.run.lacking, self._outer.run.eager
            scope.run.history.announce(Phase.WARM_UP)
            scope.before_opening(lambda: self._announce(scope, observer))
            return stream.bursts.subscribe(observer, scheduler=scheduler)

        with scoped(subscribe).subscribe(self._put, on_error, self._over.set):
            self._over.wait()
        if errors:
            raise errors[0]
        return ()

    def _announce(self, scope: Scope, observer: Observer) -> None:
        paths = [path for part in scope.parts for path in part.paths]
        with self._outer.lock:
            for prepare in self._outer.run.history.before_reading:
                prepare(paths)
        if paths and all(os.path.isfile(path) and not os.path.getsize(path) for path in paths):
            observer.on_completed()  # a recording, on its first run

    def _put(self, burst: Burst) -> None:
        if type(burst) is SchemaUpdate:
            self.schema = burst.schema
        if not len(burst):
            return
        self._inbox.limit = max(_EVENTS_AHEAD // len(burst), _BATCHES_AHEAD)
        items: Any = [burst] if isinstance(burst, Columns) else burst
        if len(items) > 1 and len(set(map(type, items))) == 1:
            items = [Packed(items)]
        for item in items:
            if not self._inbox.put(item):
                raise Stopped("the run has ended")


def _in_time_order(bursts: list[Burst]) -> Iterator[Burst]:
    """Merge the symbols, or a watermark would drop all but the first's. Each keeps its own order.

    Ticks that seem to be in the order of their arrival stay so.
    """
    if not bursts:
        return
    symbols = Symbols()
    codes = np.concatenate([codes_of(burst, symbols) for burst in bursts])
    times = np.concatenate(list(map(times_of, bursts)))
    lag = (np.maximum.accumulate(times) - times).max()
    is_grouped = np.count_nonzero(np.diff(codes)) < len(symbols)
    if all(map(are_bars, bursts)):
        places = times.tolist() if lag else []
    elif lag > (0 if is_grouped else MINUTE):
        latest, places = [int(times.min())] * len(symbols), []
        for code, time in zip(codes.tolist(), times.tolist(), strict=True):
            latest[code] = max(latest[code], time)
            places.append(latest[code])
    else:
        places = []
    if not places:
        yield from bursts
        return
    events, order = list(chain.from_iterable(bursts)), np.argsort(places, kind="stable").tolist()
    for first in range(0, len(order), _EVENTS_AHEAD):
        yield from bursts_in(map(events.__getitem__, order[first : first + _EVENTS_AHEAD]))


def takes_a_time(function: Any) -> bool:
    """An argument with a default of its own, such as `days=5`, is for something else."""
    try:
        signature = inspect.signature(function)
        (name,) = signature.bind(None).arguments
    except (TypeError, ValueError):
        return False
    default = signature.parameters[name].default
    return default is None or default is inspect.Parameter.empty
