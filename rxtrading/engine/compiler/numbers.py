"""Python's and NumPy's arithmetic, bit for bit. What would raise or warn is guarded."""

import math
import os
from contextlib import suppress

import numpy as np

from rxtrading.engine.compiler.emitter import (
    Emitter,
    Value,
    constant,
    described,
    double,
    integer,
    real,
)
from rxtrading.engine.compiler.shapes import (
    EXACT,
    FLOAT,
    KINDS,
    Number,
    Unsupported,
)

_INT, _FLOAT = KINDS.index(int), KINDS.index(float)
NUMPY = KINDS[1::2]
_NAMES = {"+": "add", "-": "sub", "*": "mul"}
_BITS = {"&": "and", "|": "or", "^": "xor"}


def _pow_is_tight() -> bool:
    """Return whether `pow` is glibc's, which since 2.28 errs by under 0.52 ulp."""
    with suppress(AttributeError, ValueError, OSError):
        version = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1]
        return tuple(map(int, version.split(".")[:2])) >= (2, 28)
    return False


def number(code: Emitter, value: Value, use: str = "does arithmetic on") -> Value:
    value = code.present(value)
    if not isinstance(value.type, Number):
        raise Unsupported(f"it {use} {described(value)}")
    return value


def kinds_of(value: Value) -> frozenset[type]:
    assert isinstance(value.type, Number)
    return value.type.kinds


def operand(code: Emitter, value: Value) -> Value:
    value = number(code, value)
    if np.bool_ in kinds_of(value):
        raise Unsupported("it does arithmetic on a NumPy boolean")
    return value


def index(code: Emitter, value: Value) -> str:
    """Return the cell of a value that Python needs to be an integer."""
    value = operand(code, value)
    if value.type.slots[0] == "i64":
        return value.cells[0]
    code.guard(code.is_kind(value, bool, int, np.int64))
    return code.op("fptosi", value.cells[0])


def magnitude_below(code: Emitter, cell: str, limit: float = math.inf) -> str:
    """Test that a float's absolute value is less than `limit`. That of NaN is not."""
    return code.op("fcmp olt", code.call("llvm.fabs", cell), double(limit))


def whole_number(code: Emitter, cell: str) -> Value:
    code.guard(magnitude_below(code, cell, 2.0**63))
    return integer(code.op("fptosi", cell))


def arithmetic(code: Emitter, symbol: str, a: Value, b: Value) -> Value:
    a, b = number(code, a), number(code, b)
    if symbol in _BITS:
        return _on_bits(code, symbol, a, b)
    if symbol not in ("+", "-", "*", "/", "//", "%", "**"):
        raise Unsupported(f"it uses {symbol}")
    _guard_numpys_rules(code, symbol, a, b)
    if a.type.slots[0] == b.type.slots[0] == "i64" and symbol not in ("/", "**"):
        return promoted(code, integer(_on_integers(code, symbol, a.cells[0], b.cells[0])), a, b)

    may_be_whole = all(kinds_of(each) - {float, np.float64} for each in (a, b))
    x, y = map(code.exact_double if may_be_whole else code.as_double, (a, b))
    cell = _on_floats(code, symbol, x, y, b.literal)
    if symbol in ("+", "-", "*", "/", "//") and (kinds_of(a) | kinds_of(b)) & {*NUMPY}:
        guard_overflow(code, cell, x, y)
    least = constant(0.0 if symbol == "/" or (symbol == "**" and (b.literal or 0) < 0) else 0)
    if symbol == "**" and may_be_whole and b.literal is None:  # 2 ** -1 is a float
        least = code.select(code.op("fcmp olt", y, "0.0"), constant(0.0), least)
    return promoted(code, real(cell), a, b, least)


def _guard_numpys_rules(code: Emitter, symbol: str, a: Value, b: Value) -> None:
    """Leave to Python what NumPy does in its own way: sums of booleans, and powers of integers."""
    if symbol in ("//", "%", "**"):
        operand(code, a), operand(code, b)
    elif np.bool_ in kinds_of(a) | kinds_of(b):
        plain = code.op("icmp ne", code.op("or", code.kind(a), code.kind(b)), 1)
        kinds = kinds_of(a) | kinds_of(b)
        possible = bool(kinds - {bool, np.bool_}) or bool in kinds_of(a) & kinds_of(b)
        code.require(plain, possible, f"it uses {symbol} on NumPy's booleans")
    if symbol == "**" and not (type(b.literal) is int and b.literal >= 0):
        for each in (a, b):
            if np.int64 in kinds_of(each):
                plain = code.op("icmp ne", code.kind(each), KINDS.index(np.int64))
                code.require(plain, len(kinds_of(each)) > 1, "it uses ** on NumPy's integers")


def guard_overflow(code: Emitter, result: str, x: str, y: str) -> None:
    """Deoptimise where NumPy would warn: at an infinity or a NaN that no operand was."""
    with code.only_if(code.negate(magnitude_below(code, result)), rare=True):
        finite = code.both(magnitude_below(code, x), magnitude_below(code, y))
        passed_on = code.both(code.negate(finite), code.op("fcmp ord", result, "0.0"))
        code.guard(code.either(passed_on, code.op("fcmp uno", x, y)))


def _on_bits(code: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if "double" in a.type.slots + b.type.slots:
        raise Unsupported(f"it uses {symbol} on a float")
    cell = code.op(_BITS[symbol], a.cells[0], b.cells[0])
    return promoted(code, integer(cell), a, b, least=0)


def promoted(code: Emitter, result: Value, *given: Value, least: int = _INT) -> Value:
    """Return `result` as the widest kind among those `given`, and as NumPy's if any of them is."""
    places = {least}
    for each in given:
        places = {max(i, j) | (i | j) & 1 for i in places for j in map(KINDS.index, kinds_of(each))}
    type_, kind = Number(frozenset(KINDS[place] for place in places)), str(least)
    if np.int64 in type_.kinds and type(np.abs(1)) is not np.int64:
        raise Unsupported("it makes one of NumPy's integers, which here have 32 bits")
    for other in map(code.kind, given if len(places) > 1 else ()):
        is_numpy = code.op("and", code.op("or", kind, other), 1)
        kind = code.pick(code.op("icmp sgt", other, kind), other, kind)
        kind = code.op("or", kind, is_numpy)
    cell = result.cells[0]
    if result.type == FLOAT and max(places) < _FLOAT:
        code.guard(magnitude_below(code, cell, EXACT))
        cell = whole_number(code, cell).cells[0]
    elif result.type == FLOAT and min(places) < _FLOAT:
        is_float = code.op("icmp sge", kind, _FLOAT)
        code.guard(code.either(is_float, magnitude_below(code, cell, EXACT)))
        cell = code.pick(is_float, cell, code.op("fadd", cell, "0.0"), "double")
    return Value(type_, (cell, kind)[: len(type_.slots)])


def _on_integers(code: Emitter, symbol: str, x: str, y: str) -> str:
    if symbol in _NAMES:
        code.guard(code.negate(code.op(f"overflows s{_NAMES[symbol]}", x, y)))
        return code.op(_NAMES[symbol], x, y)
    code.guard(code.both(code.op("icmp ne", y, 0), code.op("icmp ne", x, -(2**63))))
    rest = code.op("srem", x, y)
    signs_differ = code.op("icmp slt", code.op("xor", rest, y), 0)
    adjust = code.both(code.op("icmp ne", rest, 0), signs_differ)
    if symbol == "%":
        return code.op("add", rest, code.pick(adjust, y, "0"))
    return code.op("sub", code.op("sdiv", x, y), code.pick(adjust, "1", "0"))


def _on_floats(code: Emitter, symbol: str, x: str, y: str, literal_y: float | None) -> str:
    if symbol in _NAMES:
        return code.op(f"f{_NAMES[symbol]}", x, y)
    if symbol == "**":
        is_square = literal_y == 2 and _pow_is_tight()
        return _square(code, x) if is_square else library_call(code, "pow", x, y)
    code.guard(code.op("fcmp une", y, "0.0"))
    if symbol == "/":
        return code.op("fdiv", x, y)

    def pick(condition: str, yes: str, no: str) -> str:
        return code.pick(condition, yes, no, "double")

    rest = library_call(code, "fmod", x, y)
    has_rest = code.op("fcmp une", rest, "0.0")
    negative = [code.op("fcmp olt", each, "0.0") for each in (rest, y)]
    adjust = code.both(has_rest, code.op("xor", negative[0], negative[1], slot="i1"))
    if symbol == "%":
        moved = pick(adjust, code.op("fadd", rest, y), rest)
        return pick(has_rest, moved, code.call("llvm.copysign", "0.0", y))
    times = code.op("fdiv", code.op("fsub", x, rest), y)
    times = pick(adjust, code.op("fsub", times, "1.0"), times)
    floor = code.call("llvm.floor", times)
    nearer_above = code.op("fcmp ogt", code.op("fsub", times, floor), "0.5")
    floor = pick(nearer_above, code.op("fadd", floor, "1.0"), floor)
    zero = code.call("llvm.copysign", "0.0", code.op("fdiv", x, y))
    return pick(code.op("fcmp une", times, "0.0"), floor, zero)


def library_call(code: Emitter, name: str, *cells: str) -> str:
    """Call the C library. Deoptimise on a value that is not finite, where Python differs."""
    result = code.call(name, *cells)
    for cell in (*cells, result):
        code.guard(magnitude_below(code, cell))
    return result


def _square(code: Emitter, x: str) -> str:
    """Emit `pow(x, 2)` as the quicker `x * x`, unless that is nearly midway between floats."""
    square = code.op("fmul", x, x)
    lost = code.call("llvm.fma", x, x, code.op("fneg", square))
    nudged = code.op("fadd", square, code.op("fmul", lost, double(1.05)))
    sizable = code.either(
        code.negate(magnitude_below(code, square, 1e-30)), code.op("fcmp oeq", x, "0.0")
    )
    moderate = code.both(sizable, magnitude_below(code, square, 1e30))
    clear = code.both(code.op("fcmp oeq", nudged, square), moderate)
    slow, done = code.label(), code.label()
    code.store("$square", square, "double")
    code.branch(clear, done, slow, likely=True)
    code.begin(slow)
    code.store("$square", library_call(code, "pow", x, "2.0"), "double")
    code.jump(done)
    code.begin(done)
    return code.load("$square", "double")


def unary(code: Emitter, name: str, value: Value) -> Value:
    """Emit `-value`, `+value` or `abs(value)`."""
    value = operand(code, value)
    x = value.cells[0]
    if value.type.slots[0] == "i64":
        changed = x if name == "+" else _on_integers(code, "-", "0", x)
        if name == "abs":
            changed = code.pick(code.op("icmp slt", x, 0), changed, x)
        return promoted(code, integer(changed), value)
    if name != "+":
        x = code.op("fneg", x) if name == "-" else code.call("llvm.fabs", x)
    return promoted(code, real(x), value)


def invert(code: Emitter, value: Value) -> Value:
    """Emit `~value`, which for one of NumPy's booleans is `not`."""
    if bool in kinds_of(value := number(code, value)):
        raise Unsupported("it uses ~ on a bool")
    is_boolean = code.is_kind(value, np.bool_)
    return _on_bits(code, "^", value, code.select(is_boolean, constant(True), constant(-1)))


def round_to(code: Emitter, value: Value, digits: Value) -> Value:
    """Emit `round(value, digits)`. A float goes by its exact value, and NumPy's by a product."""
    value, places = operand(code, value), index(code, digits)
    if -15 <= (digits.literal or 0) < 0:
        return _round_to_tens(code, value, double(10.0**-digits.literal))
    in_range = code.op("icmp ule", places, 15)
    code.require(in_range, 0 <= (digits.literal or 0) <= 15, "it rounds to over 15 digits")
    if value.type.slots[0] == "i64":
        return unary(code, "+", value)
    is_float = code.is_kind(value, float, np.float64)
    x = code.pick(is_float, value.cells[0], "0.0", "double")
    scale = code.call("pow", "10.0", code.as_double(integer(places)))
    scaled = code.op("fmul", x, scale)
    code.guard(magnitude_below(code, scaled, 2.0**50))
    lost = code.call("llvm.fma", x, scale, code.op("fneg", scaled))
    nearest = code.call("llvm.rint", scaled)
    midway = code.negate(magnitude_below(code, code.op("fsub", scaled, nearest), 0.5))
    beside = code.op("fadd", scaled, code.call("llvm.copysign", "0.5", lost))
    inexact = code.both(midway, code.op("fcmp one", lost, "0.0"))
    nearest = code.pick(code.both(inexact, code.is_kind(value, float)), beside, nearest, "double")
    rounded = code.call("llvm.copysign", code.op("fdiv", nearest, scale), x)
    return promoted(code, real(code.pick(is_float, rounded, value.cells[0], "double")), value)


def _round_to_tens(code: Emitter, value: Value, unit: str) -> Value:
    """Round to a power of ten. Python does it where the quotient only seems to be midway."""
    code.guard(code.negate(code.is_kind(value, np.int64)))
    code.guard(magnitude_below(code, x := code.exact_double(value), 2.0**50))
    units = code.call("llvm.rint", code.op("fdiv", x, unit))
    rounded = code.op("fmul", units, unit)
    lost = code.call("llvm.fabs", code.op("fsub", x, rounded))
    code.guard(code.op("fcmp ole", code.op("fadd", lost, lost), unit))
    return promoted(code, real(rounded), value)
