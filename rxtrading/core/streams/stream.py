"""The private passing of bursts, and the one way in which our operators meet Rx.

To a subscriber or a stock operator a `Stream` is an observable of single events. The next
operator of ours takes its `bursts` instead, so no Python object is made for an event that
nobody looks at.
"""

import sys
import threading
from collections.abc import Callable, Iterable
from functools import partial
from types import FunctionType
from typing import Any, TypeVar

from reactivex import Observable, abc, operators
from reactivex.disposable import CompositeDisposable, Disposable
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.columns import Burst, Watermark
from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.gathering import Carrier, Gatherer, unpack
from rxtrading.core.streams.inline import Inline
from rxtrading.core.streams.input_checks import check_lacking
from rxtrading.core.streams.lineage import keep_clock, stock_operators
from rxtrading.core.streams.lineage import schema_of as schema_of
from rxtrading.core.streams.part import Part
from rxtrading.core.streams.scope import Scope, Stopped
from rxtrading.core.text import describe

_T = TypeVar("_T")
_TAKE_AN_OBSERVABLE = ("to_frame", "performance")  # the public functions that may end a pipe

Operator = Callable[[Observable[Any]], Observable[_T]]
"""A function from observable to observable. A query is one too."""

Observer = abc.ObserverBase[Any]
Subscribe = Callable[[Scope, Observer, abc.SchedulerBase | None], abc.DisposableBase]


class Stream(Observable[_T]):
    """An observable of single events that also offers them as `bursts`."""

    # Or `list(stream)` would call `__getitem__` for ever. A method would make it an `Iterable`.
    __iter__ = None

    def __init__(self, bursts: Observable[Burst], schema: Schema | None = None) -> None:
        super().__init__(self._one_by_one)
        self.bursts = bursts
        self.schema = schema or Schema()

    def pipe(self, *operators: Any) -> Any:
        """As in RxPY, but what is often taken for an operator is refused by name."""
        for each in operators:
            _check_operator(each)
        result: Any = self
        for each in operators:
            result = keep_clock(result, each(result))
        return result

    def _one_by_one(
        self, observer: Any, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        if not isinstance(scheduler, Carrier):
            on_burst = partial(unpack, observer=observer)
            return self.bursts.subscribe(
                on_burst, observer.on_error, observer.on_completed, scheduler=scheduler
            )
        gatherer = scheduler.gatherer

        def on_error(error: Exception) -> None:
            if isinstance(error, Stopped):  # no fault, so none for `retry` or `catch` to mend
                gatherer.on_error(error)
            observer.on_error(error)

        def subscribe(
            _: Scope, inner: Observer, on: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            return self.bursts.subscribe(inner, scheduler=on)

        bursts = self.bursts if Scope.current() else scoped(subscribe, gatherer.scope)
        return bursts.subscribe(
            gatherer.receiver(observer), on_error, observer.on_completed, scheduler=scheduler.given
        )


def _check_operator(value: object) -> None:
    """A value that is often taken for an operator says so in `_not_an_operator`."""
    if isinstance(mistake := getattr(value, "_not_an_operator", None), str):
        raise ParameterError(mistake)
    name = describe(value) if isinstance(value, FunctionType) else ""
    if getattr(sys.modules["rxtrading"], name, None) is value and name not in _TAKE_AN_OBSERVABLE:
        raise ParameterError(f"{name} makes an operator: call it, as in pipe({name}(...))")


def bursts_of(source: Observable[Any], *, watermarks: bool = False) -> Observable[Burst]:
    """The bursts of one of our streams, or those that can be gathered from any other observable.

    None is empty, unless `watermarks` are asked for.
    """
    marked = schema_of(source).watermarked
    if isinstance(source, Stream):
        if marked and not watermarks:
            return source.bursts.pipe(operators.filter(bool))
        return source.bursts

    def subscribe(
        observer: Observer, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        if isinstance(scheduler, Inline) and scheduler.scope.joining:
            scheduler.stock.update(stock_operators(source))
        gatherer: Any = Gatherer(observer, marked and watermarks)
        return source.subscribe(gatherer, scheduler=Carrier(gatherer, scheduler))

    return Observable(subscribe)


def scoped(subscribe: Subscribe, parent: Scope | None = None) -> Observable[Any]:
    """An observable whose `subscribe` is given the subscription's scope, made here if need be.

    Whoever makes the scope opens it, once all parts have joined. It closes when all have left.
    """

    def subscribe_in_scope(
        observer: Observer, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        scope = Scope.current()
        if scope is not None:
            return held(scope, observer, scheduler)
        subscription = CompositeDisposable()
        with Scope(parent).subscribing() as scope:
            try:
                subscription.add(held(scope, observer, scheduler))
                refused = getattr(observer, "is_stopped", False)  # a part would not join
                if not refused and not scope.joining:
                    scope.open()
            except BaseException:
                subscription.dispose()
                scope.close()
                raise
        if isinstance(scheduler, Inline):
            for part in scope.parts:
                scheduler.scope.inner_part = scheduler.scope.inner_part or part.signature
        scope.lifetime.release()
        return subscription

    def held(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        # Each part holds the scope, since after `share` the first ones outlive the last.
        subscription = subscribe(scope, observer, scheduler)
        scope.lifetime.hold()
        return CompositeDisposable(subscription, Disposable(scope.lifetime.release))

    return Observable(subscribe_in_scope)


def fail(observer: Observer, error: Exception) -> None:
    """Send `error` downstream, and make sure that it is raised if nobody there handles it."""
    try:
        observer.on_error(error)
    except Exception as unhandled:
        # A synchronous `create` source swallows what its observer raises. Rx's trampoline
        # runs this once that source has returned, and drops it if the first raise got through.
        def raise_again(*_: object, error: Exception = unhandled) -> None:
            raise error

        CurrentThreadScheduler.singleton().schedule(raise_again)
        raise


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
        """The bursts that follow from this one. Yield what came before a fault, then raise."""
        raise NotImplementedError

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        """The bursts that follow from the input's watermark. One that holds events overrides it."""
        return (mark,) if self.schema.watermarked else ()

    def finish(self) -> Iterable[Burst]:
        """The bursts that follow from the end of the input."""
        return ()


def operator(
    make_stage: Callable[[], Stage], gives: Callable[[Schema], Schema] = Schema.becoming
) -> Operator[Any]:
    """An Rx operator that runs a fresh stage for each subscription.

    `gives` makes the output's schema from the input's when the pipeline is built, or refuses it.
    """

    def apply(source: Observable[Any]) -> Observable[Any]:
        given = schema_of(source)
        schema = gives(given)

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            stage = make_stage()
            stage.given, stage.schema = given, schema
            scope.join(stage)
            link = _Link(stage, observer)
            stage.scheduler = scheduler.chosen if isinstance(scheduler, Inline) else scheduler
            stage.lock, stage.emit = threading.RLock(), link.emit
            return bursts_of(source, watermarks=True).subscribe(
                link.on_burst, observer.on_error, link.on_completed, scheduler=scheduler
            )

        return Stream(scoped(subscribe), schema)

    return apply


class _Link:
    """Carries bursts through a stage. Only the stage's own faults become `on_error`."""

    def __init__(self, stage: Stage, observer: Any) -> None:
        self._stage = stage
        self._observer = observer

    def on_burst(self, burst: Burst) -> None:
        stage = self._stage
        with stage.scope.lifetime, stage.lock:
            if type(burst) is Watermark:
                self.emit(stage.advance, burst)
            else:
                is_checked = stage.reads or stage.scope.check_unit.left
                self.emit(self._checked if is_checked else stage.process, burst)

    def _checked(self, burst: Burst) -> Iterable[Burst]:
        if (check_unit := self._stage.scope.check_unit).left:
            check_unit(burst)
        check_lacking(self._stage, burst)
        return self._stage.process(burst)

    def on_completed(self) -> None:
        stage = self._stage
        with stage.scope.lifetime, stage.lock:
            stage.scope.flushing += 1
            finished = self.emit(stage.finish)
            stage.scope.flushing -= 1
            if finished:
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
            elif type(burst) is Watermark and self._stage.schema.watermarked:
                observer.on_next(burst)
        return False
