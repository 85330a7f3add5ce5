"""The schema of any observable: what is left of ours after the stock operators in between.

RxPY keeps an operator's input in a closure, and nowhere else. Were the zone lost at a `filter`,
the days after it would quietly be UTC's.
"""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from types import FunctionType
from typing import Any

from reactivex import ConnectableObservable, Observable, abc, operators

from rxtrading.core.schema import Schema

# Stock operators, by the module that makes their observable.
_SELECTING = {"_filter", "_take", "_takewhile", "_takeuntil", "_skip", "_skipwhile", "_skipuntil"}
_SELECTING |= {"_distinct", "_distinctuntilchanged", "_do", "_finallyaction"}
_MOVING = {"concat", "catch", "_retry", "_refcount", "_observeon", "_subscribeon", "_delay"}
_MOVING |= {"_sample", "_takelast", "_skiplast", "_debounce", "_throttlefirst"}
_SPLITTING = ("_groupby", "_window")  # these emit observables
_INPUTS = ("source", "first", "parent", "sources", "sources_", "iterable", "factory")
_DEEPEST = 100


def schema_of(source: abc.ObservableBase[Any], depth: int = 0) -> Schema:
    own = getattr(source, "schema", None)
    if isinstance(own, Schema):
        return own
    if isinstance(source, ConnectableObservable):
        return schema_of(source.source, depth + 1).unordered()
    subscribe = getattr(source, "_subscribe", None)
    if depth > _DEEPEST:
        return Schema()
    name = _name(subscribe)
    inputs = [schema_of(each, depth + 1) for each in _inputs(subscribe)] or [Schema()]
    first = inputs[0]
    if name in _SELECTING:
        return first
    if name == "_map":
        return replace(first, events=None, fields=None)
    if name in _MOVING and len({each.unordered() for each in inputs}) == 1:
        return first.unordered()
    return _common_clock(inputs)


def keep_clock(given: Any, result: Any) -> Any:
    """A foreign operator's `result`, with the zone and hours of its input where it hides them."""
    if not isinstance(given, Observable) or not isinstance(result, Observable):
        return result
    if hasattr(result, "schema") or (clock := schema_of(given).becoming()) == Schema():
        return result
    if _name(getattr(result, "_subscribe", None)).startswith(_SPLITTING):
        return result.pipe(operators.do_action(lambda inner: vars(inner).update(schema=clock)))
    if schema_of(result) == Schema():
        vars(result)["schema"] = clock
    return result


def _common_clock(inputs: list[Schema]) -> Schema:
    """Of streams that meet. One of which nothing is known takes the others' zone and hours."""

    def shared(name: str) -> Any:
        values = {getattr(each, name) for each in inputs} - {None}
        return values.pop() if len(values) == 1 else None

    zones = sorted({zone for each in inputs for zone in (each.timezone, *each.zones) if zone})
    width = inputs[0].width if len({each.width for each in inputs}) == 1 else None
    if len(zones) > 1:
        return Schema(zones=tuple(zones), width=width)
    return Schema(
        timezone=shared("timezone"),
        hours=shared("hours"),
        read_in=shared("read_in"),
        nonpositive=any(each.nonpositive for each in inputs),
    )


def stock_operators(source: abc.ObservableBase[Any], depth: int = 0) -> Iterator[str]:
    """The modules of those that lead to `source`, as far back as a stream of ours."""
    if isinstance(source, ConnectableObservable):
        source = source.source
    subscribe = getattr(source, "_subscribe", None)
    yield _name(subscribe)
    for each in _inputs(subscribe) if depth < _DEEPEST else ():
        yield from stock_operators(each, depth + 1)


def _name(subscribe: Any) -> str:
    module = str(getattr(subscribe, "__module__", ""))
    return module.rpartition(".")[2] if module.startswith("reactivex.") else ""


def _inputs(holder: Any) -> Iterator[Observable[Any]]:
    """The observables in a list, or in the variables of a function or of RxPY's generators."""
    if isinstance(holder, Observable):
        yield holder
    elif isinstance(holder, tuple | list):
        yield from (each for each in holder[:_DEEPEST] if isinstance(each, Observable))
    elif isinstance(holder, FunctionType) and not _is_stock(holder.__globals__):
        with suppress(ValueError):  # a cell that is still empty
            held = [cell.cell_contents for cell in holder.__closure__ or ()]
            yield from _inputs(held)
    else:
        variables = _variables(holder)
        for name in _INPUTS:
            if name in variables:
                yield from _inputs(variables[name])


def _variables(holder: Any) -> Mapping[str, Any]:
    if isinstance(holder, FunctionType) and _is_stock(holder.__globals__):
        with suppress(ValueError):  # a cell that is still empty
            return inspect.getclosurevars(holder).nonlocals
    frame = getattr(holder, "gi_frame", None)
    return frame.f_locals if frame and _is_stock(frame.f_globals) else {}


def _is_stock(namespace: Mapping[str, Any]) -> bool:
    return str(namespace.get("__name__")).startswith("reactivex.")
