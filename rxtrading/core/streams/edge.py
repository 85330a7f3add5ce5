"""The edge between bursts and plain Rx.

An `Outlet` hands a stream's events to a subscriber or a stock operator one at a time, depth first,
so feedback behaves as in plain RxPY. An `Inlet` takes what comes out of such an operator, and
passes it straight on. An outlet tells the inlet below it whose zone and hours its events have.
"""

import time
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from weakref import WeakKeyDictionary

from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Columns, Heartbeat, Watermark, part_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import Run, Scope, Stopped, log
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.time import DAY, HOUR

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
    run: Run | None = None
    has_batches: bool = False
    is_group: bool = False
    """Whether the event is itself an observable, as those of `group_by` and `window` are."""


_sender: ContextVar[_Sender | None] = ContextVar("rxtrading_sender", default=None)
"""Whose event is on its way. It reaches an inlet even through a subject."""
_subscribing: ContextVar["Inlet | None"] = ContextVar("rxtrading_inlet", default=None)
_branches: WeakKeyDictionary[object, WeakKeyDictionary["Inlet", None]] = WeakKeyDictionary()
"""The inlets below each multicast, in the order in which they subscribed."""


def common_clock(schemas: list[Schema]) -> Schema:
    """Return the zone, hours and width of streams that meet. One with no zone takes the others'."""
    known = [each for each in schemas if each != Schema()]
    zones = sorted({zone for each in known for zone in (each.timezone, *each.zones) if zone})
    read_in = {each.read_in for each in known} - {None}
    return Schema(
        timezone=_only(zones),
        zones=tuple(zones) if len(zones) > 1 else (),
        hours=_only({each.hours for each in known}),
        width=_only({each.width for each in known}),
        read_in="" if "" in read_in else _only(read_in),
        nonpositive=any(each.nonpositive for each in known),
    )


def common_schema(schemas: list[Schema]) -> Schema:
    """Return what is true of the events of all these streams, in whatever order they come."""
    if len(alike := {each.unordered() for each in schemas}) == 1:
        return alike.pop()
    events, fields = _only({(each.events, each.fields) for each in schemas}) or (None, None)
    return replace(common_clock(schemas), events=events, fields=fields)


def _only(values: Collection[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


def _is_bar_of(width: int | str, event: Any) -> bool:
    """A bar may be cut short by a session's close, or be longer on the day that clocks go back."""
    start, end = getattr(event, "start", None), getattr(event, "end", None)
    if type(start) is not int or type(end) is not int:
        return False
    return isinstance(width, str) or end - start <= width + HOUR * (width >= DAY)


def through_inlet(
    events: Observable[Any], schema: Schema, plan: Plan, *, whole: bool = False
) -> Observable[Burst]:
    """Return a burst for each of these `events`, which are bursts already if they are `whole`."""

    def subscribe(
        observer: Observer, scheduler: abc.SchedulerBase | None = None
    ) -> abc.DisposableBase:
        scope = Scope.current()
        inlet = Inlet(scope, observer, schema, plan)
        if not whole:  # or else each of its inputs has an inlet of its own
            inlet.join_branches()
        # What a stock source emits meanwhile is not of the stream in whose callback this happens.
        token, sending = _subscribing.set(inlet), _sender.set(None)
        try:
            return events.subscribe(
                inlet.on_burst if whole else inlet.on_event,
                observer.on_error,
                observer.on_completed,
                scheduler=Carrier(scope, scheduler, inlet=inlet),
            )
        finally:
            _sender.reset(sending)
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
    sender, group = _Sender(schema), _Sender(schema, is_group=True)

    def subscribe(observer: Observer, scheduler: abc.SchedulerBase | None = None) -> Any:
        def on_next(event: Any) -> None:
            token = _sender.set(
                group if hasattr(type(event), "subscribe") else _sender.get() or sender
            )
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
        self._upstream: list[Schema] = []
        self._last_sender: object = object()
        self._has_begun = False
        sender = _sender.get()
        self._group = sender if sender and sender.is_group else None  # which it subscribes to
        self._run = scope.run if scope and scope.parts else None  # if it feeds a stage
        self._until_notice = _SLOW_EVENTS
        self._plan, self._scope = plan, scope
        self._branches: Collection[Inlet] = ()

    def join_branches(self) -> None:
        """Become known to the other branches of each `share` above, and take part in their run."""
        for multicast in self._plan.multicasts_above(past_merges=True):
            inlets = _branches.setdefault(multicast, WeakKeyDictionary())
            running = (it._scope for it in inlets if it._scope and not it._scope.lifetime.over)
            if self._scope and (first := next(running, None)):
                self._scope.run.join(first.run)
            inlets[self] = None
        for multicast in self._plan.multicasts_above(past_merges=False):
            self._branches = _branches[multicast]

    def on_heartbeat(self, beat: Heartbeat) -> None:
        """Only the first branch of a `share` subscribes to its source, and it tells the others."""
        for inlet in list(self._branches or [self]):
            if inlet._is_prompt:
                inlet.observer.on_next(beat)

    @cached_property
    def _is_prompt(self) -> bool:
        """Whether no stock operator before it holds events back, which a heartbeat would pass."""
        return all(stage.is_predictable or stage.shares for stage in self._plan.stages())

    def on_event(self, event: Any) -> None:
        sender = _sender.get()
        if sender is not self._last_sender:
            self._last_sender = sender
            if known := sender or (None if self._upstream else self._group):
                self.adopt_clock(known.schema)
            if self._run and sender and sender.run and sender.run.history.is_live:
                self._run.join(sender.run)  # as inside `group_by`, or behind a subject
            self._begin(event)
        if isinstance(event, Columns):
            self.observer.on_next(event)
            return
        self._until_notice -= 1
        if not self._until_notice and sender and sender.has_batches:
            self._say_it_is_slow()
        self.observer.on_next([event])

    def on_burst(self, burst: Burst) -> None:
        if not self._has_begun and any(each.width for each in self._upstream):
            self._begin(next(iter(part_of(burst, slice(1)))))
        self._has_begun = True
        self.observer.on_next(burst)

    def _begin(self, first: Any) -> None:
        """Take on the width of the bars upstream, if the first event is still one of them."""
        if self._has_begun:
            return
        self._has_begun = True
        width = common_clock(self._upstream).width
        if width and self._planned.width is None and _is_bar_of(width, first):
            self._planned = replace(self._planned, width=width)
            self._update(replace(self.schema, width=width))

    def adopt_clock(self, source: Schema, replacing: Schema | None = None) -> None:
        """Take on the clock of a stream that turns out to lie upstream."""
        if source in self._upstream:
            return
        self._upstream = [each for each in self._upstream if each != replacing]
        self._upstream.append(source)
        if self._planned.zones:
            return
        clock = common_clock(self._upstream)
        if not (clock.timezone or clock.zones):
            clock = common_clock([clock, self._planned.becoming()])
        self._update(clock.becoming(self._planned))

    def _update(self, schema: Schema) -> None:
        if schema != self.schema:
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

    def announce(self, schema: Schema, replacing: Schema | None = None) -> None:
        self._sender = _Sender(schema, self._scope.run)
        if self._inlet is not None:
            self._inlet.adopt_clock(schema, replacing)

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
            self.announce(mark.schema, self._sender.schema)
        elif type(mark) is Watermark and self._inlet and self._inlet.schema.watermarked:
            self._inlet.observer.on_next(mark)  # what lies between holds no event back
        elif type(mark) is Heartbeat and self._inlet:
            self._inlet.on_heartbeat(mark)

    def on_error(self, error: Exception) -> None:
        if self._inlet and isinstance(error, Stopped):  # no fault for `retry` or `catch` to mend
            self._inlet.observer.on_error(error)
        self._observer.on_error(error)
