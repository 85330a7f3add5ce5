"""The built-in functions of whole collections, and the methods of lists, deques and rings."""

import bisect
import dataclasses
import operator
import statistics
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rxtrading.core.limits import MAX_WINDOW_VALUES
from rxtrading.engine.compiler import (
    comparisons,
    models,
    numbers,
    objects,
    operators,
    reductions,
    sequences,
)
from rxtrading.engine.compiler.emitter import Emitter, Value, constant, described, integer, record
from rxtrading.engine.compiler.frames import Frame
from rxtrading.engine.compiler.iterators import items_of, storable
from rxtrading.engine.compiler.shapes import (
    FLOAT,
    INT,
    NONE,
    Number,
    Store,
    Type,
    Unsupported,
    parts,
)
from rxtrading.engine.compiler.stores import UNLIMITED, Buffer, class_of
from rxtrading.engine.ring import Ring

Handler = Callable[..., Value]
"""A function that emits a call: `handler(frame, *arguments)`."""

_NONE, _FALSE, _ZERO = constant(None), constant(False), constant(0)


def _extreme(
    symbol: str,
    frame: Frame,
    first: Value,
    /,
    *others: Value,
    key: Value = _NONE,
    default: Value | None = None,
) -> Value:
    code = frame.code
    if others and default:
        raise Unsupported("it gives a default beside several values")
    values = record([first, *others]) if others else code.present(items_of(first))
    if key.type != NONE or not sequences.is_tuple(values) or not values.items:
        with frame.read_only():
            given = values, constant(symbol == ">"), key, *([storable(default)] if default else [])
            return frame.call(models.extreme, *given)
    best, *rest = values.items
    for other in rest:
        better = comparisons.ordered(code, symbol, other, best)
        best = code.select(better, code.present(other), code.present(best))
    return best


def _sum(frame: Frame, values: Value, /, start: Value = _ZERO) -> Value:
    code, values = frame.code, frame.code.present(items_of(values))
    if sys.version_info >= (3, 12) and float in _kinds_in(code, record([values, start]).type):
        if start.type not in (INT, FLOAT):
            code.guard(code.is_kind(numbers.number(code, start), int, float, *numbers.NUMPY))
        return frame.call(models.compensated_sum, values, start)
    if not sequences.is_tuple(values):
        return frame.call(models.plain_sum, values, start)
    for each in values.items:
        start = numbers.arithmetic(code, "+", start, each)
    return start


def _kinds_in(code: Emitter, type_: Type) -> set[type]:
    kinds: set[type] = set()
    for part in parts(type_):
        if isinstance(part, Store):
            kinds |= _kinds_in(code, code.type_at(part))
        elif isinstance(part, Number):
            kinds |= part.kinds
    return kinds


def _list(frame: Frame, values: Value | None = None) -> Value:
    values = frame.code.present(items_of(values or record([])))
    if class_of(values):
        return sequences.copied(frame, values, "0", Buffer(frame.code, values).get("count"))
    return _filled(frame, values, list, str(UNLIMITED))


def _filled(frame: Frame, values: Value, cls: type, size: str) -> Value:
    frame.stack.append(items_of(values))  # it may be the store whose place the new one takes
    made = frame.new_store(cls, size)
    sequences.extend(frame, made, frame.stack.pop())
    return made


def _size(code: Emitter, size: Value, most: int) -> str:
    size = numbers.number(code, size)
    code.guard(code.is_kind(size, int))
    cell = numbers.index(code, size)
    code.guard(code.op("icmp ult", code.op("sub", cell, 1), most))
    return cell


def _deque(frame: Frame, /, iterable: Value | None = None, maxlen: Value = _NONE) -> Value:
    size = str(UNLIMITED) if maxlen.type == NONE else _size(frame.code, maxlen, UNLIMITED - 1)
    return _filled(frame, iterable or record([]), deque, size)


def _ring(frame: Frame, /, size: Value, values: Value | None = None) -> Value:
    return _filled(frame, values or record([]), Ring, _size(frame.code, size, MAX_WINDOW_VALUES))


def _sorted(
    frame: Frame, values: Value, /, *, key: Value = _NONE, reverse: Value = _FALSE
) -> Value:
    backward = frame.code.boolean(frame.code.op("icmp ne", numbers.index(frame.code, reverse), 0))
    with frame.read_only():
        model = models.sorted_values if key.type == NONE else models.sorted_by
        return frame.call(model, items_of(values), backward, *[key][: key.type != NONE])


def _sort(frame: Frame, values: Value, /, *, key: Value = _NONE, reverse: Value = _FALSE) -> Value:
    return frame.call(models.sort, values, key, reverse)


def _extend(frame: Frame, target: Value, values: Value) -> Value:
    """Emit `extend`. A generator has been run beforehand, and so has not seen what it adds."""
    if sequences.is_a(values, "generator"):
        raise Unsupported(f"it extends {described(target)} by a generator, and not by a list")
    return sequences.extend(frame, target, values)


def _reduced(function: Any, frame: Frame, values: Value, /, *, ddof: Value | None = None) -> Value:
    if not reductions.round_as_numpy():
        raise Unsupported(f"it calls {function.__name__}, which this NumPy rounds in another way")
    if not (class_of(values.inner) or sequences.is_tuple(values.inner)):
        raise Unsupported(f"it calls {function.__name__} on {described(values)}")
    if function is np.sum:
        any_float = bool({float, np.float64} & _kinds_in(frame.code, values.type))
        frame.code.require("true", any_float, "it calls NumPy's sum on integers")
    return frame.call(reductions.MODELS[function], values, *([ddof] if ddof else []))


def _map(frame: Frame, function: Value, values: Value) -> Value:
    """Emit `map` as a generator is: run at once, and so changing nothing."""
    with frame.read_only():
        return record([frame.call(models.mapped, function, items_of(values))], "generator")


def _next(frame: Frame, values: Value, *default: Value) -> Value:
    if not sequences.is_a(values, "generator") or default[1:]:
        raise Unsupported(f"it calls next on {described(values)}")
    return frame.call(models.first_of, items_of(values), *map(storable, default))


def _item_getter(_: Frame, key: Value) -> Value:
    return record([constant(_item_by), key], "built-in method")


def _item_by(frame: Frame, key: Value, source: Value) -> Value:
    return operators.get_item(frame, source, key)


def _no_array(*_: Any) -> Value:
    raise Unsupported("it makes a NumPy array")


def _modelled(model: Callable[..., Any]) -> Handler:
    return lambda frame, first, *others: frame.call(model, items_of(first), *others)


def _searching(model: Callable[..., Any]) -> Handler:
    def emit(frame: Frame, values: Value, wanted: Value) -> Value:
        if not (class_of(values := frame.code.present(values)) or sequences.is_tuple(values)):
            raise Unsupported(f"it searches {described(values)}")
        return frame.call(model, values, wanted)

    return emit


def _copy_deque(frame: Frame, values: Value) -> Value:
    return _filled(frame, values, deque, Buffer(frame.code, values).get("size"))


def _changing(method: Callable[..., None]) -> Handler:
    def emit(frame: Frame, target: Value, *values: Value) -> Value:
        if len(values) != method.__code__.co_argcount - 1:
            raise Unsupported(f"it calls a method of {described(target)} with those arguments")
        method(Buffer.to_change(frame.code, target), *values)
        return _NONE

    return emit


def _keep(buffer: Buffer, most: Value) -> None:
    limit = numbers.index(buffer.code, most)
    buffer.code.guard(buffer.code.op("icmp sge", limit, 0))
    buffer.shorten(limit)


FUNCTIONS: dict[Any, Handler] = {
    max: partial(_extreme, ">"),
    min: partial(_extreme, "<"),
    sum: _sum,
    any: _modelled(models.any_of),
    all: _modelled(models.all_of),
    map: _map,
    next: _next,
    operator.itemgetter: _item_getter,
    list: _list,
    deque: _deque,
    Ring: _ring,
    sorted: _sorted,
    statistics.median: _modelled(models.median),
    bisect.bisect_left: _searching(models.bisect_left),
    bisect.bisect_right: _searching(models.bisect_right),
    bisect.insort: _searching(models.insort),
    **{function: partial(_reduced, function) for function in reductions.MODELS},
    **dict.fromkeys((np.array, np.asarray, np.fromiter), _no_array),
    dataclasses.replace: objects.replace,
    models.keep: _changing(_keep),
    models.drop_newest: _changing(Buffer.drop_newest),
    models.push: _changing(Buffer.append),
}

_OF_BOTH: dict[str, Handler] = {
    "append": _changing(Buffer.append),
    "extend": _extend,
    "clear": _changing(lambda buffer: buffer.shorten("0")),
    "index": _modelled(models.index),
    "count": _modelled(models.count),
    "remove": _modelled(models.remove),
    "reverse": _modelled(models.reverse),
    "__getitem__": sequences.item,
}
METHODS: dict[type, dict[str, Handler]] = {
    Ring: {"push": _changing(Buffer.append), "keep": _changing(_keep)},
    deque: _OF_BOTH
    | {
        "appendleft": _changing(Buffer.append_left),
        "pop": _modelled(models.pop_newest),
        "popleft": _modelled(models.popleft),
        "rotate": _modelled(models.rotate),
        "copy": _copy_deque,
    },
    list: _OF_BOTH
    | {
        "pop": _modelled(models.pop),
        "insert": sequences.insert,
        "copy": lambda frame, values: _list(frame, values),
        "sort": _sort,
    },
    np.ndarray: {each.__name__: partial(_reduced, each) for each in reductions.MODELS},
}


def store_attribute(code: Emitter, owner: Value, name: str) -> Value:
    buffer = Buffer(code, owner)
    if handler := METHODS.get(buffer.cls, {}).get(name):
        return record([constant(handler), owner], "built-in method")
    if (buffer.cls, name) in ((Ring, "size"), (Ring, "full"), (deque, "maxlen")):
        size = buffer.get("size")
        if name == "full":
            return code.boolean(code.same(buffer.get("count"), size))
        code.guard(code.op("icmp slt", size, UNLIMITED))  # or else it is None
        return integer(size)
    raise Unsupported(f"it uses .{name} of {described(owner)}")
