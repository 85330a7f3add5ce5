"""NumPy's functions of single numbers, which give NumPy's own kinds of number.

Its logarithms, powers and trigonometry are not here: they round otherwise than the C library's.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rxtrading.engine.compiler import comparisons, numbers
from rxtrading.engine.compiler.emitter import Emitter, Value, constant, double, real
from rxtrading.engine.compiler.shapes import Number

_BOOLEAN, _FLOAT = (Number(frozenset({kind})) for kind in (np.bool_, np.float64))
_FALSE = Value(_BOOLEAN, ("0",))  # an operand that makes a result NumPy's, and no wider


def _of_kinds(code: Emitter, x: Value, name: str, *kinds: type) -> Value:
    """Return a number, and deoptimise unless it is of these kinds. Others give other types."""
    x = numbers.number(code, x, f"calls {name} on")
    holds = code.is_kind(x, *kinds)
    refusal = f"it calls {name} on {'an integer' if int in numbers.kinds_of(x) else 'a boolean'}"
    code.require(code.op("or", holds, "false", slot="i1"), holds != "false", refusal)
    return x


def _no_boolean(code: Emitter, x: Value, name: str) -> Value:
    return _of_kinds(code, x, name, int, np.int64, float, np.float64)


def _test(comparison: str, limit: float, code: Emitter, x: Value) -> Value:
    size = code.call("llvm.fabs", code.as_double(numbers.number(code, x, "tests")))
    holds = code.op(f"fcmp {comparison}", size, double(limit))
    return Value(_BOOLEAN, code.boolean(holds).cells)


def _absolute(code: Emitter, x: Value) -> Value:
    x = numbers.unary(code, "abs", _no_boolean(code, x, "absolute"))
    return _as_numpys(code, x, x)


def _as_numpys(code: Emitter, result: Value, *given: Value) -> Value:
    """Return `result` as the one of NumPy's kinds that holds all those `given`."""
    if any(each.type.slots[0] == "double" for each in given):
        return numbers.promoted(code, real(code.as_double(result)), *given, _FALSE)
    return numbers.promoted(code, Value(constant(0).type, result.cells[:1]), *given, _FALSE)


def _sqrt(code: Emitter, x: Value) -> Value:
    cell = code.as_double(_no_boolean(code, x, "sqrt"))
    code.guard(code.op("fcmp uge", cell, "0.0"))  # or NumPy warns
    return Value(_FLOAT, (code.call("llvm.sqrt", cell),))


def _of_a_float(name: str, code: Emitter, x: Value) -> Value:
    x = _of_kinds(code, x, name, float, np.float64)  # what an integer gives depends on the version
    return Value(_FLOAT, (code.call(f"llvm.{name}", code.as_double(x)),))


def _sign(code: Emitter, x: Value) -> Value:
    x = _no_boolean(code, x, "sign")
    code.guard(comparisons.equal(code, x, x))
    above, below = (comparisons.ordered(code, symbol, x, constant(0)) for symbol in "><")
    return _as_numpys(
        code, code.select(above, constant(1), code.select(below, constant(-1), constant(0))), x
    )


def _extreme(symbol: str, code: Emitter, a: Value, b: Value) -> Value:
    """Emit `maximum` or `minimum`. Which zero or NaN they give depends on the processor."""
    a, b = (_no_boolean(code, each, "maximum or minimum") for each in (a, b))
    x, y = code.exact_double(a), code.exact_double(b)
    same_bits = code.same(*(code.op("to_bits", cell) for cell in (x, y)))
    code.guard(code.either(code.op("fcmp one", x, y), same_bits))
    return _as_numpys(code, code.select(comparisons.ordered(code, symbol, a, b), a, b), a, b)


def _clip(code: Emitter, x: Value, low: Value, high: Value) -> Value:
    return _extreme("<", code, _extreme(">", code, x, low), high)


def _square(code: Emitter, x: Value) -> Value:
    x = _no_boolean(code, x, "square")
    return numbers.arithmetic(code, "*", _as_numpys(code, x, x), x)


UFUNCS: dict[Any, Callable[..., Value]] = {
    np.isnan: partial(_test, "uno", 0.0),
    np.isinf: partial(_test, "oeq", math.inf),
    np.isfinite: partial(_test, "olt", math.inf),
    np.abs: _absolute,
    np.sqrt: _sqrt,
    np.square: _square,
    np.sign: _sign,
    np.maximum: partial(_extreme, ">"),
    np.minimum: partial(_extreme, "<"),
    np.clip: _clip,
    **{getattr(np, name): partial(_of_a_float, name) for name in ("floor", "ceil", "fabs")},
    np.float64: lambda code, x: Value(_FLOAT, (code.as_double(numbers.number(code, x)),)),
}
