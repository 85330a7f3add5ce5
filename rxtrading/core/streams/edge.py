"""The edge between bursts and plain Rx.

An `Outlet` hands a stream's events to a subscriber or a stock operator one at a time, depth first,
so feedback behaves as in plain RxPY. An `Inlet` takes what comes out of such an operator, and
passes it straight on. An outlet tells the inlet below it whose zone and hours its events have.
"""

import time
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import Scope, Stopped, log
from rxtrading.core.streams.subscribing import Observer, scoped

_SLOW_EVENTS = 100_000
_LONGEST_TURN = 0.001  # seconds for which a subscriber's own Rx work may wait for a source


class SchemaUpdate(tuple[()]):
    """An empty burst with the schema of what follows, where the plan could not know its source."""

    schema: Schema

    def __new__(cls, schema: Schema) -> Self:
        update = super().__new__(cls)
        update.schema = schema
        return update


@dataclass(eq=False)
class _Sender:
    schema: Schema
    has_batches: bool = False


_sender: ContextVar[_Sender | None] = ContextVar("rxtrading_sender", default=None)
"""Whose event is on its way. It reaches an inlet even through a subject."""
_subscribing: ContextVar["Inlet | None"] = ContextVar("rxtrading_inlet", default=None)


def common_clock(schemas: list[Schema]) -> Schema:
    """Return the zone and hours of streams that meet. One that has none takes the others'."""

    def shared(name: str) -> Any:
        values = {getattr(each, name) for each in schemas} - {None}
        return values.pop() if len(values) == 1 else None

    zones = sorted({zone for each in schemas for zone in (each.timezone, *each.zones) if zone})
    if len(zones) > 1:
        widths = {each.width for each in schemas}
        return Schema(zones=tuple(zones), width=widths.pop() if len(widths) == 1 else None)
    return Schema(
        timezone=shared("timezone"),
        hours=shared("hours"),
        read_in=shared("read_in"),
        nonpositive=any(each.nonpositive for each in schemas),
    )


def common_schema(schemas: list[Schema]) -> Schema:
    """Return what is true of the events of all these streams, in whatever order they come."""
    if len(alike := {each.unordered() for each in schemas}) == 1:
        return alike.pop()
    kinds = {(each.events, each.fields, each.width) for each in schemas}
    events, fields, width = kinds.pop() if len(kinds) == 1 else (None, None, None)
    clock = common_clock(schemas)
    return replace(clock, events=events, fields=fields, width=width or clock.width)


def through_inlet(
    events: Observable[Any], schema: Schema, plan: Plan, *, whole: bool = False
) -> Observable[Burst]:
    """Return a burst for each of these `events`, which are bursts already if they are `whole`."""

    def subscribe(
        observer: Observer, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        scope = Scope.current()
        inlet = Inlet(scope, observer, schema, plan)
        token = _subscribing.set(inlet)
        try:
            return events.subscribe(
                observer.on_next if whole else inlet.on_event,
                observer.on_error,
                observer.on_completed,
                scheduler=Carrier(scope, scheduler, inlet=inlet),
            )
        finally:
            _subscribing.reset(token)

    return Observable(subscribe)


def through_outlet(
    bursts: Observable[Burst], schema: Schema, *, whole: bool = False, is_last: bool = False
) -> Observable[Any]:
    """Return the single events of these `bursts`, or else each burst `whole`.

    If it `is_last`, its observer is the subscriber, and no operator that might schedule work.
    """

    def subscribe(
        scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
    ) -> abc.DisposableBase:
        carrier = scheduler if isinstance(scheduler, Carrier) else None
        inlet = _subscribing.get() if carrier is None else carrier.inlet
        is_alone = is_last or (carrier is not None and carrier.is_alone)
        outlet = Outlet(scope, observer, inlet, whole, is_alone)
        outlet.announce(schema)
        return bursts.subscribe(
            outlet.on_burst, outlet.on_error, observer.on_completed, scheduler=scheduler
        )

    return scoped(subscribe)


def sent_as(events: Observable[Any], schema: Schema) -> Observable[Any]:
    """Return the same events, which keep their `schema` even where they have changed threads."""
    sender = _Sender(schema)

    def subscribe(observer: Observer, scheduler: abc.SchedulerBase | None = None) -> Any:
        def on_next(event: Any) -> None:
            token = _sender.set(_sender.get() or sender)
            try:
                observer.on_next(event)
            finally:
                _sender.reset(token)

        return events.subscribe(
            on_next, observer.on_error, observer.on_completed, scheduler=scheduler
        )

    return Observable(subscribe)


class Inlet:
    def __init__(self, scope: Scope | None, observer: Observer, schema: Schema, plan: Plan) -> None:
        self.observer, self.schema = observer, schema
        self._planned, self._call = schema, plan.call
        self._met: list[Schema] = []
        self._last_sender: object = object()
        self._opener = _sender.get()  # whose event led to this subscription, as in `group_by`
        self._run = scope.run if scope and scope.parts else None  # if it feeds a stage
        self._until_notice = _SLOW_EVENTS

    def on_event(self, event: Any) -> None:
        sender = _sender.get()
        if sender is not self._last_sender:
            self._last_sender = sender
            if known := sender or (None if self._met else self._opener):
                self.meet(known.schema)
        if isinstance(event, Columns):
            self.observer.on_next(event)
            return
        self._until_notice -= 1
        if not self._until_notice and sender and sender.has_batches:
            self._say_it_is_slow()
        self.observer.on_next([event])

    def meet(self, source: Schema) -> None:
        """Take on the clock of a stream that turns out to lie upstream."""
        if source in self._met or self._planned.zones:
            return
        self._met.append(source)
        clock = common_clock(self._met)
        if not (clock.timezone or clock.zones):
            clock = common_clock([clock, self._planned.becoming()])
        if (schema := clock.becoming(self._planned)) != self.schema:
            self.schema = schema
            self.observer.on_next(SchemaUpdate(schema))

    def _say_it_is_slow(self) -> None:
        if self._run and not self._run.has_said_slow:
            self._run.has_said_slow = True
            log.warning(
                "events pass %s one at a time, which is slow. only_where, with_indicators, "
                "keyed_scan and rxtrading.merge take whole batches, and a stock operator costs "
                "little after bars",
                self._call,
            )


class Outlet:
    def __init__(
        self, scope: Scope, observer: Any, inlet: Inlet | None, whole: bool, is_alone: bool
    ) -> None:
        self._scope, self._observer, self._inlet = scope, observer, inlet
        self._whole, self._is_alone = whole, is_alone
        self._turn_at = 0.0

    def announce(self, schema: Schema) -> None:
        self._sender = _Sender(schema)
        if self._inlet is not None:
            self._inlet.meet(schema)

    def on_burst(self, burst: Burst) -> None:
        observer, size = self._observer, len(burst)
        if not size:
            self._pass_on(burst)
            return
        if not self._is_alone:
            self._scope.turn_due = True
        elif (now := time.perf_counter()) > self._turn_at:
            self._scope.turn_due, self._turn_at = True, now + _LONGEST_TURN
        if self._whole:
            observer.on_next(burst)
            return
        if size > 1:
            self._sender.has_batches = True
        token = _sender.set(self._sender)
        try:
            for event in burst:
                if observer.is_stopped:
                    break
                observer.on_next(event)
        finally:
            _sender.reset(token)

    def _pass_on(self, mark: Burst) -> None:
        if type(mark) is SchemaUpdate:
            self.announce(mark.schema)
        elif type(mark) is Watermark and self._inlet and self._inlet.schema.watermarked:
            self._inlet.observer.on_next(mark)  # what lies between holds no event back

    def on_error(self, error: Exception) -> None:
        if self._inlet and isinstance(error, Stopped):  # no fault for `retry` or `catch` to mend
            self._inlet.observer.on_error(error)
        self._observer.on_error(error)
