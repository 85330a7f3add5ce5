"""How an operator of ours is written: as a `Stage`, which turns each burst into further ones."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Heartbeat, Watermark
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import chosen
from rxtrading.core.streams.edge import (
    SchemaUpdate,
)
from rxtrading.core.streams.input_checks import check_lacking
from rxtrading.core.streams.scope import Part, Scope, Silence
from rxtrading.core.streams.stream import Operator, Stream, as_stream
from rxtrading.core.streams.subscribing import Observer, fail, scoped


class Stage(Part):
    """The state and work of one operator, for one subscription."""

    given: Schema
    """The schema of its input. Like those below, it is set before `restore` and `open`."""
    schema: Schema
    """The schema of its output."""
    scheduler: abc.SchedulerBase | None
    """The scheduler that the subscriber gave, if any."""
    lock: threading.RLock
    """Held while the stage works. One for all stages could deadlock with a stock operator's."""
    emit: Callable[[Callable[[], Iterable[Burst]]], bool]
    """For timers: `emit(produce)` sends what `produce()` yields. Hold `scope.lock`, then `lock`."""

    def process(self, burst: Burst) -> Iterable[Burst]:
        """Yield the bursts that follow from this one. Before raising, yield what came earlier."""
        raise NotImplementedError

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        """Yield what follows from the input's watermark. A stage that holds events overrides it."""
        return (mark,) if self.schema.watermarked else ()

    def beat(self, beat: Heartbeat) -> Iterable[Burst]:
        """Yield what follows from the passing of time. A stage that holds events overrides it."""
        return (beat,)

    def release(self, silence: Silence) -> Iterable[Burst]:
        """Yield what it holds of symbols that are about to be forgotten, as far as that is due."""
        return ()

    def final_outputs(self, silence: Silence) -> Iterable[Burst]:
        """Yield its last outputs for symbols that no part needs, just before it forgets them."""
        return ()

    def finish(self) -> Iterable[Burst]:
        """Yield the bursts that follow from the end of the input."""
        return ()

    def rebind(self) -> None:
        """Redo what was taken from the schemas. They have changed before the first event."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)


def operator(
    make_stage: Callable[[], Stage], gives: Callable[[Schema], Schema] = Schema.becoming
) -> Operator[Any]:
    """Return an Rx operator that runs a fresh stage for each subscription.

    `gives` makes the output's schema from the input's when the pipeline is built, or refuses it.
    """

    def apply(source: Observable[Any]) -> Observable[Any]:
        stream = as_stream(source)
        schema = gives(stream.schema)

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            stage = make_stage()
            stage.given, stage.schema = stream.schema, schema
            stage.upstream = stream.plan
            scope.join(stage)
            link = _Link(stage, gives, observer)
            stage.scheduler = chosen(scheduler)
            stage.lock, stage.emit = threading.RLock(), link.emit
            return stream.bursts.subscribe(
                link.on_burst, observer.on_error, link.on_completed, scheduler=scheduler
            )

        return Stream(scoped(subscribe), schema, stream.plan.then("stage"))

    return apply


class _Link:
    """Carries bursts through a stage. Only the stage's own faults become `on_error`."""

    def __init__(self, stage: Stage, gives: Callable[[Schema], Schema], observer: Any) -> None:
        self._stage, self._gives, self._observer = stage, gives, observer
        self._has_begun = False

    def on_burst(self, burst: Burst) -> None:
        stage = self._stage
        with stage.scope.lifetime, stage.lock:
            if type(burst) is Watermark:
                self.emit(stage.advance, burst)
            elif type(burst) is Heartbeat:
                self.emit(stage.beat, burst)
            elif type(burst) is SchemaUpdate:
                self._update(burst.schema)
            else:
                self._has_begun = True
                is_checked = stage.reads or stage.scope.run.check_unit.left
                self.emit(self._checked if is_checked else stage.process, burst)

    def _update(self, given: Schema) -> None:
        stage, before = self._stage, self._stage.schema
        try:
            with stage.scope.opening.lock:  # another thread may be opening it
                after = before if given == stage.given else self._schema_after(given)
        except Exception as error:
            fail(self._observer, error)
            return
        if after != before:
            self._observer.on_next(SchemaUpdate(after))

    def _schema_after(self, given: Schema) -> Schema:
        """Have the stage take on a `given` schema if it still can, and return its output's."""
        stage = self._stage
        is_open = stage not in stage.scope.opening.parts
        if not (self._has_begun or (is_open and stage.scope.resumable)):
            stage.given, stage.schema = given, self._gives(given)
            if is_open:
                stage.rebind()
            return stage.schema
        # Its state is on the clock that it began with. One that goes by days refuses a second.
        zones = {stage.given.timezone or "UTC", given.timezone, *given.zones} - {None}
        if len(zones) == 1 or stage.given.zones:
            return stage.schema
        return self._gives(
            replace(stage.given, timezone=None, zones=tuple(sorted(map(str, zones))))
        )

    def _checked(self, burst: Burst) -> Iterable[Burst]:
        stage, run = self._stage, self._stage.scope.run
        if run.check_unit.left:
            run.check_unit(burst)
        check_lacking(stage.title or stage.signature, stage.reads, run.lacking, burst)
        return stage.process(burst)

    def on_completed(self) -> None:
        with self._stage.scope.lifetime, self._stage.lock:
            if self.emit(self._stage.finish):
                self._observer.on_completed()

    def emit(self, produce: Callable[..., Iterable[Burst]], *args: Burst) -> bool:
        observer, scope = self._observer, self._stage.scope
        results = None
        while not observer.is_stopped:
            try:
                if results is None:
                    scope.open()  # a stock source may emit before the subscription is complete
                    results = iter(produce(*args))
                burst = next(results, None)
            except Exception as error:
                fail(observer, error)
                break
            if burst is None:
                return True
            if len(burst):
                scope.show(burst, self._stage.schema)
                observer.on_next(burst)
            elif type(burst) is Heartbeat or (
                type(burst) is Watermark and self._stage.schema.watermarked
            ):
                observer.on_next(burst)
        return False
