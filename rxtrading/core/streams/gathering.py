"""Bursts across stock operators: whole where those only forward, and else gathered again."""

import sys
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from threading import Lock, get_ident
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from reactivex import Subject, abc
from reactivex.internal.concurrency import synchronized
from reactivex.observer import AutoDetachObserver
from reactivex.scheduler import CurrentThreadScheduler, TimeoutScheduler
from reactivex.scheduler.periodicscheduler import PeriodicScheduler

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.streams.scope import Scope

_LONGEST_WAIT = 0.01  # seconds for which a slow stock operator may keep earlier events waiting
_LONGEST_STRIDE = 64  # events between two looks at the clock
_MOST_HELD = 1 << 16
_NOTHING = object()
_UNDER_LOCK = synchronized(None)(print).__code__  # type: ignore[arg-type]


class _Parcel(NamedTuple):
    burst: Burst


class Gatherer:
    """The observer of a stock observable, which gives the next operator of ours bursts.

    While a stream of ours is unpacked into the stock operators, what comes out of them is held
    until the end of that burst. Anything else is passed on at once.
    """

    def __init__(self, observer: abc.ObserverBase[Burst], watermarks: bool) -> None:
        self.scope = Scope.current()
        self._observer, self._watermarks = observer, watermarks
        self._turn = Lock()  # merged streams may unpack at once, and only one is gathered
        self._unpacking: int | None = None  # its thread, or 0 while nothing may be held
        self._thread: int | None = None  # the same, once its events' route is known
        self._burst: Any = ()
        self._event: Any = _NOTHING
        self._row = 0
        self._rows: list[int] = []  # of the events that came through as they were
        self._held: list[Any] = []

    def receiver(self, observer: Any) -> Callable[[Burst], None]:
        """What a stream of ours does with each burst, given its stock `observer`."""
        whole = _end_of_forwarding(observer) is self

        def on_burst(burst: Burst) -> None:
            if type(burst) is Watermark:
                if self._watermarks:
                    self._observer.on_next(burst)
            elif whole:
                observer.on_next(_Parcel(burst))
            elif len(burst) > 1 and self._turn.acquire(blocking=False):
                try:
                    self._gather(burst, observer)
                finally:
                    self._turn.release()
            else:
                unpack(burst, observer)

        return on_burst

    def on_next(self, item: Any) -> None:
        if self._thread == get_ident() or self._may_hold():
            if item is self._event:
                self._event = _NOTHING
                self._rows.append(self._row)
                return
            if type(item) is not _Parcel and not isinstance(item, Columns):
                if self._rows or len(self._held) >= _MOST_HELD:
                    self._leave_columns()
                self._event = _NOTHING
                self._held.append(item)
                return
            self._flush()
        if type(item) is _Parcel:
            self._observer.on_next(item.burst)
        else:
            self._observer.on_next(item if isinstance(item, Columns) else [item])

    def on_error(self, error: Exception) -> None:
        self._flush()
        self._observer.on_error(error)

    def on_completed(self) -> None:
        self._flush()
        self._observer.on_completed()

    def _gather(self, burst: Burst, observer: Any) -> None:
        self._burst, self._unpacking = burst, get_ident()
        columnar, held, send = isinstance(burst, Columns), self._held, observer.on_next
        events, stride, due = enumerate(burst), 1, perf_counter() + _LONGEST_WAIT
        self._row = -1
        try:
            while self._row < len(burst) - 1 and not observer.is_stopped:
                for self._row, event in islice(events, stride):
                    if columnar and not held:
                        self._event = event
                    send(event)
                if perf_counter() < due:
                    stride = min(2 * stride, _LONGEST_STRIDE)
                else:
                    self._flush()
                    stride, due = 1, perf_counter() + _LONGEST_WAIT
        finally:
            self._thread = self._unpacking = None
            self._event = _NOTHING
        self._flush()

    def _may_hold(self) -> bool:
        """Not what came through a subject: its other observers would get ahead of ours."""
        if self._unpacking != get_ident():
            return False
        frame: Any = sys._getframe()
        while frame.f_code is not Gatherer._gather.__code__:
            if frame.f_code.co_name == "on_next" and isinstance(
                frame.f_locals.get("self"), Subject
            ):
                self._unpacking = 0
                return False
            frame = frame.f_back
        self._thread = self._unpacking
        return True

    def _leave_columns(self) -> None:
        if self._rows:
            self._held += self._burst.take(np.array(self._rows))
            self._rows = []
        else:
            self._flush()

    def _flush(self) -> None:
        rows, held = self._rows, self._held.copy()
        self._rows = []
        self._held.clear()
        state = self._thread, self._unpacking
        self._thread, self._unpacking = None, 0  # what the subscriber feeds back is not held
        try:
            if rows:
                self._observer.on_next(self._burst.take(np.array(rows, np.intp)))
            if held:
                self._observer.on_next(held)
        finally:
            self._thread, self._unpacking = state


def unpack(burst: Burst, observer: Any) -> None:
    for event in burst:
        if observer.is_stopped:
            return
        observer.on_next(event)


def _end_of_forwarding(observer: Any) -> object:
    """Who gets `observer`'s events, past operators that never look at them, such as `concat`."""
    send = observer.on_next
    while True:
        if getattr(send, "__code__", None) is _UNDER_LOCK:  # as `merge` forwards
            send = send.__closure__[_UNDER_LOCK.co_freevars.index("fn")].cell_contents
        elif getattr(send, "__func__", None) is AutoDetachObserver.on_next:
            send = send.__self__._on_next
        else:
            return getattr(send, "__self__", None)


class Carrier(PeriodicScheduler):
    """Takes a gatherer upstream: the scheduler is all that stock operators hand on to a source.

    In place of no scheduler it is false, so that each of them still picks its own default.
    """

    def __init__(self, gatherer: Gatherer, given: abc.SchedulerBase | None) -> None:
        self.gatherer, self.given = gatherer, given
        self._timers = given or TimeoutScheduler.singleton()

    def __bool__(self) -> bool:
        return self.given is not None

    @property
    def now(self) -> datetime:
        return self._timers.now

    def schedule(self, action: Any, state: Any = None) -> abc.DisposableBase:
        return (self.given or CurrentThreadScheduler.singleton()).schedule(action, state)

    def schedule_relative(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_relative(duetime, action, state)

    def schedule_absolute(self, duetime: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        return self._timers.schedule_absolute(duetime, action, state)

    def schedule_periodic(self, period: Any, action: Any, state: Any = None) -> abc.DisposableBase:
        timers: Any = self._timers
        periodic: abc.DisposableBase = timers.schedule_periodic(period, action, state)
        return periodic
