"""The built-in functions and methods that compiled code can call."""

import bisect
import math
import operator
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rxtrading.engine.compiler import models, numbers, sequences
from rxtrading.engine.compiler.emitter import (
    Emitter,
    Value,
    constant,
    described,
    integer,
    real,
    record,
)
from rxtrading.engine.compiler.shapes import (
    FLOAT,
    INT,
    KINDS,
    NONE,
    Maybe,
    Number,
    Static,
    Store,
    Type,
    Unsupported,
    is_record,
    parts,
)
from rxtrading.engine.ring import Ring

Inline = Callable[..., Value]
"""A function that inlines a call of a Python function: `inline(function, *values)`."""

# Python passes these straight to the C library. It has its own hypot, gamma and fsum.
_FROM_C = """exp expm1 log10 log2 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
erf erfc cbrt exp2"""


def _float(code: Emitter, value: Value) -> str:
    return code.as_double(numbers.number(code, value))


def _of_one(name: str, code: Emitter, x: Value) -> Value:
    return real(numbers.library_call(code, name, _float(code, x)))


def _of_two(name: str, code: Emitter, x: Value, y: Value) -> Value:
    return real(numbers.library_call(code, name, _float(code, x), _float(code, y)))


def _log(code: Emitter, x: Value, base: Value | None = None) -> Value:
    logarithm = _of_one("log", code, x)
    return numbers.arithmetic(code, "/", logarithm, _log(code, base)) if base else logarithm


def _sqrt(code: Emitter, x: Value) -> Value:
    cell = _float(code, x)
    code.guard(code.op(f"fcmp oge double {cell}, 0.0"))
    return real(code.call("llvm.sqrt", cell))


def _to_integer(rounding: str, code: Emitter, x: Value) -> Value:
    x = numbers.operand(code, x)
    if x.type.slots[0] == "i64":
        return integer(x.cells[0])
    return numbers.whole_number(code, code.call(f"llvm.{rounding}", x.cells[0]))


def _round(code: Emitter, x: Value, digits: Value | None = None) -> Value:
    return numbers.round_to(code, x, digits) if digits else _to_integer("rint", code, x)


def _scaled(factor: float, code: Emitter, x: Value) -> Value:
    return numbers.arithmetic(code, "*", real(_float(code, x)), constant(factor))


def _is_nan(code: Emitter, x: Value) -> Value:
    return code.boolean(code.op(f"fcmp uno double {_float(code, x)}, 0.0"))


def _fabs(code: Emitter, x: Value) -> Value:
    return real(code.call("llvm.fabs", _float(code, x)))


def _is_infinite(code: Emitter, x: Value) -> Value:
    return numbers.compare(code, "==", _fabs(code, x), constant(math.inf))


def _range(
    code: Emitter, first: Value, stop: Value | None = None, step: Value | None = None
) -> Value:
    given = (first, stop, step or constant(1)) if stop else (constant(0), first, constant(1))
    cells = [numbers.index(code, each) for each in given]
    code.guard(code.op(f"icmp ne i64 {cells[2]}, 0"))
    return record(map(integer, cells), "range")


def _zip(code: Emitter, first: Value, *others: Value, strict: Value | None = None) -> Value:
    if strict and sequences.truth(code, strict) != "false":
        for other in others:
            lengths = sequences.length(code, first), sequences.length(code, other)
            code.guard(numbers.equal(code, *lengths))
    return record([sequences.iterator_over(code, each) for each in (first, *others)], "zip")


def _enumerate(code: Emitter, values: Value, start: Value | None = None) -> Value:
    return _zip(code, _range(code, start or constant(0), constant(2**62)), values)


def is_instance(code: Emitter, value: Value, cls: Value) -> Value:
    if isinstance(value.type, Maybe):
        inner = sequences.truth(code, is_instance(code, value.inner, cls))
        return code.boolean(code.both(code.negate(value.cells[0]), inner))
    if not isinstance(cls.type, Static) or cls.type.value not in (bool, int, float):
        raise Unsupported("it asks isinstance about other than bool, int or float")
    if value.type == NONE or sequences.is_tuple(value):
        return constant(False)
    kinds = numbers.kinds_of(numbers.number(code, value, "asks isinstance about"))
    wanted = [kind for kind in KINDS if kind in kinds and issubclass(kind, cls.type.value)]
    found = "true" if len(wanted) == len(kinds) else "false"
    for kind in wanted:
        found = code.either(found, code.op(f"icmp eq i64 {code.kind(value)}, {KINDS.index(kind)}"))
    return code.boolean(found)


def _new_record(code: Emitter, cls: Value, values: Value) -> Value:
    if not (isinstance(cls.type, Static) and is_record(cls.type.value)):
        raise Unsupported(f"it makes a {described(cls)}")
    if not sequences.is_tuple(values):
        raise Unsupported(f"it makes a tuple of {described(values)}")
    return record(values.items, cls.type.value)


def _infix(symbol: str, code: Emitter, a: Value, b: Value) -> Value:
    emit = numbers.compare if symbol in _COMPARISONS.values() else numbers.arithmetic
    return emit(code, symbol, a, b)


_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

DIRECT: dict[Any, Callable[..., Value]] = {
    **{getattr(math, name): partial(_of_one, name) for name in _FROM_C.split()},
    **{getattr(math, name): partial(_of_two, name) for name in ("atan2", "pow", "fmod")},
    **{getattr(math, name): partial(_to_integer, name) for name in ("floor", "ceil", "trunc")},
    **{getattr(operator, name): partial(_infix, s) for name, s in _ARITHMETIC.items()},
    **{getattr(operator, name): partial(_infix, s) for name, s in _COMPARISONS.items()},
    math.log: _log,
    math.sqrt: _sqrt,
    math.fabs: _fabs,
    math.copysign: lambda code, x, y: real(
        code.call("llvm.copysign", _float(code, x), _float(code, y))
    ),
    math.degrees: partial(_scaled, 180 / math.pi),
    math.radians: partial(_scaled, math.pi / 180),
    math.isfinite: lambda code, x: code.boolean(numbers.magnitude_below(code, _float(code, x))),
    math.isnan: _is_nan,
    math.isinf: _is_infinite,
    operator.not_: lambda code, x: code.boolean(code.negate(sequences.truth(code, x))),
    operator.neg: lambda code, x: numbers.unary(code, "-", x),
    abs: lambda code, x: numbers.unary(code, "abs", x),
    bool: lambda code, x: code.boolean(sequences.truth(code, x)),
    divmod: lambda code, a, b: record(_infix(s, code, a, b) for s in ("//", "%")),
    enumerate: _enumerate,
    float: lambda code, x: (
        constant(float(x.type.value))
        if x.type in (Static("inf"), Static("-inf"), Static("nan"))
        else real(_float(code, x))
    ),
    int: partial(_to_integer, "trunc"),
    isinstance: is_instance,
    len: sequences.length,
    pow: partial(_infix, "**"),
    range: _range,
    reversed: lambda code, values: sequences.iterator_over(code, values, backward=True),
    round: _round,
    tuple.__new__: _new_record,
    zip: _zip,
    models.shorten: sequences.shorten,
}
ALLOWED_KEYWORDS: dict[Any, set[str]] = {zip: {"strict"}, enumerate: {"start"}}


def _items_of(value: Value) -> Value:
    """Return what a function loops over. A generator has already been run into a list."""
    return value.items[0] if sequences.is_a(value, "generator") else value


def _extreme(symbol: str, code: Emitter, inline: Inline, first: Value, *others: Value) -> Value:
    if not others:
        first = code.present(_items_of(first))
        if not sequences.is_tuple(first) or not first.items:
            return code.present(inline(models.highest if symbol == ">" else models.lowest, first))
        first, *others = first.items  # type: ignore[assignment]
    for other in others:
        better = numbers.ordered(code, symbol, other, first)
        first = code.select(better, code.present(other), code.present(first))
    return first


def _sum(code: Emitter, inline: Inline, values: Value, start: Value | None = None) -> Value:
    values, start = code.present(_items_of(values)), start or constant(0)
    kinds = _kinds_in(code, values.type) | _kinds_in(code, start.type)
    if sys.version_info >= (3, 12) and float in kinds:
        if np.float64 in kinds or start.type not in (INT, FLOAT):
            raise Unsupported("it sums Python's floats with other kinds")
        return inline(models.compensated_sum, values, start)
    if not sequences.is_tuple(values):
        return inline(models.plain_sum, values, start)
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


def _inlined(model: Callable[..., Any]) -> Callable[..., Value]:
    return lambda _, inline, first, *others: inline(model, _items_of(first), *others)


LOOPING: dict[Any, Callable[..., Value]] = {
    max: partial(_extreme, ">"),
    min: partial(_extreme, "<"),
    sum: _sum,
    any: _inlined(models.any_of),
    all: _inlined(models.all_of),
    bisect.bisect_left: _inlined(models.bisect_left),
    bisect.bisect_right: _inlined(models.bisect_right),
    bisect.insort: _inlined(models.insort),
}

METHODS: dict[tuple[type, str], Callable[..., Value]] = {
    **dict.fromkeys(
        [(Ring, "push"), (deque, "append"), (list, "append")],
        lambda code, _, target, value: sequences.append(code, target, value),
    ),
    **dict.fromkeys(
        [(deque, "clear"), (list, "clear")],
        lambda _, inline, target: inline(models.shorten, target, constant(0)),
    ),
    (Ring, "keep"): _inlined(models.shorten),
    (deque, "popleft"): _inlined(models.popleft),
    (list, "pop"): _inlined(models.pop),
}


def store_attribute(code: Emitter, store: Store, name: str) -> Value:
    if (store.cls, name) in METHODS:
        return record([constant(METHODS[store.cls, name]), Value(store)], "method")
    if (store.cls, name) in ((Ring, "size"), (Ring, "full"), (deque, "maxlen")):
        size = integer(sequences.header(code, store, "size"))
        if name == "full":
            return numbers.compare(code, "==", sequences.length(code, Value(store)), size)
        code.guard(numbers.ordered(code, "<", size, constant(2**62)))  # or else it is None
        return size
    raise Unsupported(f"it uses .{name} of a {store.cls.__name__}")
