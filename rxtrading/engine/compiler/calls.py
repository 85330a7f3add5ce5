"""The built-in functions that compiled code can call, other than those that loop."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rxtrading.engine.compiler import comparisons, iterators, models, numbers, sequences
from rxtrading.engine.compiler.classes import is_record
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
    KINDS,
    NONE,
    Maybe,
    Static,
    Unsupported,
)
from rxtrading.engine.compiler.ufuncs import UFUNCS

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
    code.guard(code.op("fcmp oge", cell, "0.0"))
    return real(code.call("llvm.sqrt", cell))


def _to_integer(rounding: str, code: Emitter, x: Value) -> Value:
    x = numbers.number(code, x) if rounding == "int" else numbers.operand(code, x)
    if rounding not in ("int", "rint"):  # `math` refuses NumPy's integers, or takes them as floats
        code.guard(code.negate(code.is_kind(x, np.int64)))
    if x.type.slots[0] == "i64":
        return integer(x.cells[0])
    name = "llvm.trunc" if rounding == "int" else f"llvm.{rounding}"
    return numbers.whole_number(code, code.call(name, x.cells[0]))


def _round(code: Emitter, x: Value, /, ndigits: Value | None = None) -> Value:
    if ndigits is None or ndigits.type == NONE:
        return _to_integer("rint", code, x)
    return numbers.round_to(code, x, ndigits)


def _scaled(factor: float, code: Emitter, x: Value) -> Value:
    return numbers.arithmetic(code, "*", real(_float(code, x)), constant(factor))


def _is_nan(code: Emitter, x: Value) -> Value:
    return code.boolean(code.op("fcmp uno", _float(code, x), "0.0"))


def _fabs(code: Emitter, x: Value) -> Value:
    return real(code.call("llvm.fabs", _float(code, x)))


def _is_infinite(code: Emitter, x: Value) -> Value:
    return comparisons.compare(code, "==", _fabs(code, x), constant(math.inf))


def _is_instance(code: Emitter, value: Value, cls: Value) -> Value:
    if isinstance(value.type, Maybe):
        inner = sequences.truth(code, _is_instance(code, value.inner, cls))
        return code.boolean(code.both(code.negate(value.cells[0]), inner))
    if not isinstance(cls.type, Static) or cls.type.value not in (bool, int, float):
        raise Unsupported("it asks isinstance about other than bool, int or float")
    if value.type == NONE or sequences.is_tuple(value):
        return constant(False)
    value = numbers.number(code, value, "asks isinstance about")
    return code.boolean(
        code.is_kind(value, *(it for it in KINDS if issubclass(it, cls.type.value)))
    )


def _new_record(code: Emitter, cls: Value, values: Value) -> Value:
    if not (isinstance(cls.type, Static) and is_record(cls.type.value)):
        raise Unsupported(f"it makes a {described(cls)}")
    if not sequences.is_tuple(values):
        raise Unsupported(f"it makes a tuple of {described(values)}")
    return record(values.items, cls.type.value)


def _infix(symbol: str, code: Emitter, a: Value, b: Value) -> Value:
    emit = comparisons.compare if symbol in _COMPARISONS.values() else numbers.arithmetic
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
    enumerate: iterators.enumerated,
    float: lambda code, x: (
        constant(float(x.type.value))
        if x.type in (Static("inf"), Static("-inf"), Static("nan"))
        else real(_float(code, x))
    ),
    int: partial(_to_integer, "int"),
    isinstance: _is_instance,
    len: sequences.length,
    pow: partial(_infix, "**"),
    range: iterators.new_range,
    reversed: iterators.backward,
    round: _round,
    tuple.__new__: _new_record,
    zip: iterators.zipped,
    models.present: lambda code, x: code.present(x),
    models.item: lambda code, values, at: sequences.item_at(code, values, at.cells[0]),
    models.same: lambda code, a, b: code.boolean(comparisons.same_item(code, a, b)),
    models.is_ordered: lambda code, x: code.boolean(comparisons.equal(code, x, x)),
    models.less: lambda code, a, b: code.boolean(comparisons.ordered(code, "<", a, b)),
    models.is_pythons: lambda code, x: code.boolean(
        code.is_kind(numbers.number(code, x), bool, int, float)
    ),
    **UFUNCS,
}
