"""How our sources meet Rx: they are pulled, so a slow subscriber slows them."""

import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from reactivex import abc
from reactivex.disposable import Disposable
from reactivex.scheduler import CurrentThreadScheduler, ImmediateScheduler, TrampolineScheduler

from rxtrading.core.columns import Burst, Columns, Heartbeat, TickBatch, Watermark
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.edge import SchemaUpdate
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import Part, Scope, Stopped
from rxtrading.core.streams.stream import Stream
from rxtrading.core.streams.subscribing import Observer, scoped

PAUSE: Burst = []
"""A reader yields this very list to rest until its `wake` is called."""

_BURSTS_A_TURN = 64  # a turn on Rx's trampoline costs more than a lone tick does


class Reader(Part):
    """The state and work of one source, for one subscription.

    One that can resume has a `signature`, and `save` gives its position just after the burst
    that it yielded last. One that cannot says why in `unsavable`.
    """

    is_source = True
    has_ended = False
    marks_follow = False
    """Whether a watermark completes each batch. A save between the two would lose it."""
    wake: Callable[[], None]
    """Has the reading go on after a `PAUSE`. Any thread may call it, at any time."""

    def read(self) -> Generator[Burst, None, None]:
        """Yield the input, burst by burst.

        A reader that waits yields an empty burst several times a second, so that the run can
        be stopped or saved while it is quiet. Where the schema says so, it yields watermarks too.
        """
        raise NotImplementedError

    def note(self, burst: Burst, seconds: float) -> None:
        """Record in the run's health that `burst` has passed through in `seconds`."""
        health = self.scope.health
        health.counts["events"] += len(burst)
        health.latencies.append(seconds)
        health.batches += 1
        health.busy_seconds += seconds
        if isinstance(burst, TickBatch):
            health.market_time = int(burst.time[-1])


def source(make_reader: Callable[[], Reader], schema: Schema | None = None) -> Stream[Any]:
    """Return a stream that pulls a fresh reader for each subscription."""

    def subscribe(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        reader = make_reader()
        scope.join(reader)
        pump = _Pump(reader, observer, schema)
        if scope.barrier is not None:
            scope.barrier.starts.append(pump.run)
            return Disposable()  # a pump ends by itself once its observer has left
        # Scheduled, so that `take` can dispose it and Rx does not swallow what it raises.
        return (scheduler or CurrentThreadScheduler.singleton()).schedule(pump.run)

    return Stream(scoped(subscribe), schema, Plan("source"))


class _Pump:
    """Pushes a reader's bursts, and between two gives way to whatever else is scheduled."""

    def __init__(self, reader: Reader, observer: Any, schema: Schema | None) -> None:
        self._reader, self._observer, self._schema = reader, observer, schema
        self._bursts = _read(reader)
        self._check_unit = UnitCheck()
        self._waking = threading.Lock()
        self._is_woken = False
        self._paused_on: abc.SchedulerBase | None = None
        reader.wake = self._wake

    def run(self, scheduler: abc.SchedulerBase, _: object = None) -> None:
        scope, room = self._reader.scope, _BURSTS_A_TURN
        takes_turns = not isinstance(scheduler, ImmediateScheduler | Carrier)
        is_trampoline = isinstance(scheduler, TrampolineScheduler)
        try:
            while True:
                scope.turn_due = not is_trampoline
                burst = self._push()
                if burst is None or (burst is PAUSE and self._pauses(scheduler)):
                    return
                room = room - 1 if len(burst) else 0
                if takes_turns and (scope.turn_due or room <= 0):
                    scheduler.schedule(self.run)
                    return
        except BaseException:
            scope.close()  # Rx tells nobody when a subscriber raises
            raise

    def _pauses(self, scheduler: abc.SchedulerBase) -> bool:
        with self._waking:
            self._paused_on = None if self._is_woken else scheduler
            self._is_woken = False
            return self._paused_on is not None

    def _wake(self) -> None:
        with self._waking:
            scheduler, self._paused_on = self._paused_on, None
            self._is_woken = scheduler is None
        if scheduler is not None:
            scheduler.schedule(self.run)

    def _push(self) -> Burst | None:
        """Pass on one burst and return it, or else pass on the end."""
        reader, observer, scope = self._reader, self._observer, self._reader.scope
        with scope.lifetime:
            if observer.is_stopped or scope.lifetime.over:
                if not scope.lifetime.over:  # or else closing the scope does it
                    self._bursts.close()
                return None
            try:
                burst = next(self._bursts, None)
                if burst is not None and self._check_unit.left:
                    self._check_unit(burst)
                    scope.run.check_unit.left = 0
            except Exception as error:
                with scope.lock:
                    observer.on_error(error)
                return None
            with scope.lock:
                if burst is None:
                    reader.has_ended = True
                    readers = (part for part in scope.parts if isinstance(part, Reader))
                    scope.input_ended = all(each.has_ended for each in readers)
                    observer.on_completed()
                elif len(burst):
                    began = time.perf_counter()
                    scope.show(burst, self._schema)
                    observer.on_next(burst)
                    reader.note(burst, time.perf_counter() - began)
                elif type(burst) in (Watermark, Heartbeat, SchemaUpdate):
                    observer.on_next(burst)
            return burst


def _read(reader: Reader) -> Generator[Burst, None, None]:
    """Yield the reader's bursts, and do the scope's own work in the gaps between them."""
    scope = reader.scope
    scope.open()
    with closing(reader.read()) as bursts:
        scope.on_close(bursts.close)
        for burst in bursts:
            yield burst
            if reader.marks_follow and isinstance(burst, Columns):
                continue
            for work in scope.between_batches:
                work()
            if scope.run.stopping.is_set():
                raise Stopped("the run was stopped")
