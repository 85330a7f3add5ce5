"""`Stream`: an observable that knows its plan and its schema.

To a subscriber or a stock operator it gives single events. The next operator of ours takes its
`bursts` instead, so no Python object is made for an event that nobody looks at.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FunctionType
from typing import Any, TypeVar, cast

import reactivex
from reactivex import ConnectableObservable, Observable, Subject, abc, operators
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, StateError
from rxtrading.core.schema import Schema
from rxtrading.core.streams import stock
from rxtrading.core.streams.carrier import Carrier
from rxtrading.core.streams.edge import (
    common_schema,
    sent_as,
    through_inlet,
    through_outlet,
)
from rxtrading.core.streams.plan import Call, Plan, opaque, unplaced
from rxtrading.core.text import describe

_T = TypeVar("_T")
_TAKE_AN_OBSERVABLE = (
    "to_frame",
    "performance",
    "chart",
    "merge",
)  # the public functions that may end a pipe

Operator = Callable[[Observable[Any]], Observable[_T]]
"""A function from observable to observable. A query is one too."""


class Stream(Observable[_T]):
    """An observable of single events that also offers them as `bursts`, and prints as its plan."""

    # Or `list(stream)` would call `__getitem__` for ever. A method would make it an `Iterable`.
    __iter__ = None

    def __init__(
        self,
        bursts: Observable[Burst],
        schema: Schema | None = None,
        plan: Plan | None = None,
        events: Observable[_T] | None = None,
    ) -> None:
        """`events` is the stock observable that it stands for, if it is not one of ours."""
        super().__init__()
        self.bursts, self.events = bursts, events
        self.schema, self.plan = schema or Schema(), plan or Plan("events")

    def __repr__(self) -> str:
        return str(self.plan)

    def planned_as(self, plan: Plan) -> "Stream[_T]":
        return Stream(self.bursts, self.schema, plan, self.events)

    def pipe(self, *operators: Any) -> Any:
        """Apply operators as RxPY does. Each joins the plan, so the result is a `Stream` again."""
        result: Any = self
        for each in operators:
            _check_operator(each)
            result = apply(each, result) if isinstance(result, Stream) else each(result)
        return result

    def subscribe(
        self,
        on_next: Any = None,
        on_error: Any = None,
        on_completed: Any = None,
        *,
        scheduler: abc.SchedulerBase | None = None,
    ) -> abc.DisposableBase:
        """Subscribe as RxPY does. With no `on_error`, an error on any thread is raised here."""
        is_operator = hasattr(on_next, "on_next") or isinstance(scheduler, Carrier)
        is_last = not is_operator and CurrentThreadScheduler.singleton().schedule_required()
        events = self.events or through_outlet(self.bursts, self.schema, is_last=is_last)
        if is_last and all(it.is_predictable and len(it.inputs) < 2 for it in self.plan.stages()):
            scheduler = Carrier(None, scheduler, is_alone=True)
        if is_last and on_error is None:
            return _raising_errors(events, on_next, on_completed, scheduler)
        return events.subscribe(on_next, on_error, on_completed, scheduler=scheduler)


def _raising_errors(
    events: Observable[Any], on_next: Any, on_completed: Any, scheduler: abc.SchedulerBase | None
) -> abc.DisposableBase:
    """Subscribe, and raise here an error that comes on a timer's thread meanwhile."""
    caller, has_returned = threading.get_ident(), False
    errors: list[Exception] = []

    def on_error(error: Exception) -> None:
        errors.append(error)
        if has_returned or threading.get_ident() == caller:
            raise error

    subscription = events.subscribe(on_next, on_error, on_completed, scheduler=scheduler)
    has_returned = True
    if errors:
        raise errors[0]
    return subscription


def _check_operator(value: object) -> None:
    """A value that is often taken for an operator says so in `_not_an_operator`."""
    if isinstance(mistake := getattr(value, "_not_an_operator", None), str):
        raise ParameterError(mistake)
    if not callable(value):
        advice = ": to join two, write merge(a, b)" * isinstance(value, Observable)
        raise ParameterError(f"pipe takes operators, not {value!r:.60}{advice}")
    name = describe(value) if isinstance(value, FunctionType) else ""
    if getattr(sys.modules["rxtrading"], name, None) is value and name not in _TAKE_AN_OBSERVABLE:
        raise ParameterError(f"{name} makes an operator: call it, as in pipe({name}(...))")


def apply(operator: Callable[[Any], Any], source: Stream[Any]) -> Any:
    """Return what `operator` makes of `source`: a `Stream`, if it is a plain observable."""
    if steps := stock.composed_of(operator):
        return source.pipe(*steps)
    result, call = operator(source), stock.call_of(operator)
    if call and stock.holds_events(call) and source.plan.has("checkpoint"):
        raise StateError(
            f"{call} cannot follow a checkpoint, which counts an event as delivered once it has "
            "passed: a crash would lose those that it holds. Handle each event as it comes, or "
            "put post, write_rows or write_kafka before the checkpoint"
        )
    if type(result) is Observable:
        name = call or _name_of(operator)
        result = _recognised(result, (name, source)) or _opaque(result, name, source)
    elif call and isinstance(result, Stream) and _adds_state(source.plan, result.plan):
        return result.planned_as(opaque(call, source.plan))  # as written, not as RxPY builds it
    if call is None or result is source or not isinstance(result, Stream):
        return result
    return result.planned_as(Plan(call, (source.plan,), result.plan))


def _adds_state(before: Plan, after: Plan) -> bool:
    return after.why_unsavable() is not None and before.why_unsavable() is None


def _name_of(operator: Any) -> str:
    """A foreign operator is often a nested function, whose maker has the telling name."""
    name = str(getattr(operator, "__qualname__", type(operator).__name__))
    outer = name.split(".<locals>.")[-2:]
    return outer[0] if outer[-1] in ("apply", "operator") or outer[-1][0] == "_" else outer[-1]


def as_stream(source: Observable[_T], taker: object = "an operator") -> Stream[_T]:
    """Return any observable as a stream, with as much of its plan as can be known."""
    if isinstance(source, Stream):
        return source
    if isinstance(source, ConnectableObservable):
        return _multicast(source)
    if not isinstance(source, abc.ObservableBase):
        piped = f".pipe({'...' if isinstance(taker, str) else taker})"
        raise ParameterError(
            f"{taker} takes a stream, not a {type(source).__name__}: "
            f"write {_sources_for(source).replace('.pipe', piped)}"
        )
    plan = opaque(stock.name_of(source))
    return _recognised(source) or of_events(source, Schema(), plan)


def _sources_for(data: object) -> str:
    if isinstance(data, str | os.PathLike):
        return "read_bars(path).pipe for bars, or read_ticks(path).pipe for ticks"
    if isinstance(data, Iterable) and not hasattr(data, "columns"):
        return "from_iterable(events).pipe"
    return "read_bars(frame).pipe for bars, or from_frame(frame).pipe for ticks"


def of_events(events: Observable[_T], schema: Schema, plan: Plan) -> Stream[_T]:
    """Return a stream of what a stock observable emits, one event at a time."""
    return Stream(through_inlet(events, schema, plan), schema, plan, events)


def _opaque(events: Observable[_T], call: Call | str, source: Stream[Any]) -> Stream[_T]:
    clock = source.schema.becoming()
    known = replace(clock, width=source.schema.width)
    sent = events if known == Schema() else sent_as(events, known)
    return of_events(sent, clock, opaque(call, source.plan))


def _multicast(events: ConnectableObservable[_T]) -> Stream[_T]:
    source = as_stream(cast(Observable[_T], events.source))
    if type(events.subject) is not Subject:  # any other keeps events for later subscribers
        return _opaque(events, f"ops.multicast({type(events.subject).__name__}())", source)
    plan = Plan(
        "ops.publish()", (source.plan,), is_predictable=False, shares=events, connects_itself=False
    )
    return of_events(events, source.schema.unordered(), plan)


def _recognised(
    events: Observable[_T], origin: tuple[Call | str, Stream[Any]] | None = None
) -> Stream[_T] | None:
    """`origin` is the operator that made it and its input, where `pipe` has seen them."""
    known = stock.recognise(events)
    if known is None:
        return None
    inputs = [as_stream(each) for each in known.inputs]
    plan = Plan(
        known.name if len(inputs) > 1 else f"{known.name}(...)",
        tuple(each.plan for each in inputs),
        is_predictable=bool(inputs) or known.kind == "empty",
        functions=(known.name, *known.functions) if known.functions else (),
        is_stock=True,
    )
    if known.kind in ("forwards", "empty"):
        plan = replace(plan, unsavable=unplaced(known.name))
    elif not known.is_stateless:
        plan = replace(plan, unsavable=opaque(known.name, plan).unsavable)
    schema = common_schema([each.schema for each in inputs])
    if known.kind == "selects":
        schema = inputs[0].schema
    elif known.kind == "maps":
        schema = replace(inputs[0].schema, events=None, fields=None)
    elif known.kind == "shares":
        plan = replace(inputs[0].plan, connects_itself=True)
    elif origin and known.kind == "forwards" and not inputs:
        plan, schema = opaque(origin[0], origin[1].plan), origin[1].schema.becoming()
    # In a merge, feedback through a subject could cut in between two events of a burst.
    is_safe = known.kind != "merges" or all(each.is_predictable for each in plan.stages())
    if known.rebuild is None or not is_safe:
        return of_events(events, schema, plan)
    bursts = through_inlet(known.rebuild(_whole_bursts), schema, plan, whole=True)
    return Stream(bursts, schema, plan, events)


def _whole_bursts(source: Any) -> Observable[Burst]:
    is_future = not isinstance(source, abc.ObservableBase)  # which `defer` and `catch` also take
    stream = as_stream(reactivex.from_future(source) if is_future else source)
    return through_outlet(stream.bursts, stream.schema, whole=True)


def schema_of(source: Observable[Any]) -> Schema:
    return as_stream(source).schema


def bursts_of(source: Observable[Any]) -> Observable[Burst]:
    """Return the bursts of any observable, without the empty ones that only stages need."""
    return as_stream(source).bursts.pipe(operators.filter(len))  # type: ignore[arg-type]
