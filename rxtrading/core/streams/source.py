"""The one way in which our sources meet Rx: they are pulled, so a slow subscriber slows them."""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, ClassVar
from weakref import WeakSet

from reactivex import Observable, abc
from reactivex.scheduler import CurrentThreadScheduler, ImmediateScheduler, TrampolineScheduler

from rxtrading.core.columns import Burst, Columns, TickBatch, Watermark
from rxtrading.core.schema import Schema
from rxtrading.core.streams.inline import Inline
from rxtrading.core.streams.input_checks import UnitCheck
from rxtrading.core.streams.part import Part
from rxtrading.core.streams.scope import Scope, Stopped
from rxtrading.core.streams.stream import Observer, Stream, scoped


class Reader(Part):
    """The state and work of one source, for one subscription.

    One that can resume has a `signature`, and `save` gives its position just after the burst
    that it yielded last. One that cannot says why in `unsavable`.
    """

    marks_follow = False
    """Whether a watermark completes each batch. A save between the two would lose it."""

    def read(self) -> Generator[Burst, None, None]:
        """The input, burst by burst.

        A reader that waits yields an empty burst several times a second, so that the run can
        be stopped or saved while it is quiet. Where the schema says so, it yields watermarks too.
        """
        raise NotImplementedError

    def note(self, burst: Burst, seconds: float) -> None:
        """Record in the run's health that `burst` has passed through in `seconds`."""
        health = self.scope.health
        health.counts["events"] += len(burst)
        health.latencies.append(seconds)
        if isinstance(burst, TickBatch):
            health.market_time = int(burst.time[-1])


def source(make_reader: Callable[[], Reader], schema: Schema | None = None) -> Observable[Any]:
    """An observable that pulls a fresh reader for each subscription, on the subscriber's thread."""

    def subscribe(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        reader = make_reader()
        scope.join(reader)
        scope.has_source = True
        scope.unended += 1
        # Scheduled, so that `take` can dispose it and Rx does not swallow what it raises.
        on = scheduler or CurrentThreadScheduler.singleton()
        start = on.start_source if isinstance(on, Inline) else on.schedule
        return start(_Pump(reader, observer, schema).run)

    return Stream(scoped(subscribe), schema)


class _Pump:
    """Pushes a reader's bursts, and between two gives way to whatever else is scheduled."""

    running: ClassVar[WeakSet["_Pump"]] = WeakSet()

    def __init__(self, reader: Reader, observer: Any, schema: Schema | None) -> None:
        self._reader, self._observer, self._schema = reader, observer, schema
        self._bursts = _read(reader)
        self._check_unit = UnitCheck()
        self.running.add(self)

    def run(self, scheduler: abc.SchedulerBase, has_run: bool | None = None) -> None:
        try:
            while self._push():
                if self._gives_way(scheduler, bool(has_run)):
                    scheduler.schedule(self.run, True)
                    return
        except BaseException:
            self._reader.scope.close()  # Rx tells nobody when a subscriber raises
            self.running.discard(self)
            raise
        self.running.discard(self)

    def _gives_way(self, scheduler: abc.SchedulerBase, has_run: bool) -> bool:
        if isinstance(scheduler, TrampolineScheduler):
            # A turn costs more than a lone tick does, so it is skipped when nobody waits for one.
            queued = getattr(scheduler.get_trampoline(), "_queue", True)
            return bool(queued) or not has_run or len(self.running) > 1
        return not isinstance(scheduler, ImmediateScheduler | Inline)

    def _push(self) -> bool:
        """Pass on one burst, or the end. False once there is no more to do."""
        observer, scope = self._observer, self._reader.scope
        with scope.lifetime:
            if observer.is_stopped or scope.lifetime.over:
                if not scope.lifetime.over:  # or else closing the scope does it
                    self._bursts.close()
                return False
            try:
                burst = next(self._bursts, None)
                if burst is not None and self._check_unit.left:
                    self._check_unit(burst)
                    scope.check_unit.left = 0
            except Exception as error:
                with scope.lock:
                    observer.on_error(error)
                return False
            with scope.lock:
                if burst is None:
                    scope.unended -= 1
                    scope.input_ended = not scope.unended
                    observer.on_completed()
                    scope.drained = scope.input_ended
                elif len(burst):
                    began = time.perf_counter()
                    scope.show(burst, self._schema)
                    observer.on_next(burst)
                    self._reader.note(burst, time.perf_counter() - began)
                elif type(burst) is Watermark:
                    observer.on_next(burst)
            return burst is not None


def _read(reader: Reader) -> Generator[Burst, None, None]:
    """The reader's bursts, with the scope's own work done in the gaps between them."""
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
            if scope.stopping.is_set():
                raise Stopped("the run was stopped")
