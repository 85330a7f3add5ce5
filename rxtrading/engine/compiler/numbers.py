"""Python's arithmetic and comparisons, bit for bit. What Python would raise on is guarded."""

import math
import os
from contextlib import suppress
from typing import Any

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
    BOOL,
    EXACT,
    FLOAT,
    INT,
    KINDS,
    NONE,
    Maybe,
    Number,
    Record,
    Static,
    Store,
    Type,
    Unsupported,
    without,
)

_INT, _FLOAT = KINDS.index(int), KINDS.index(float)
_NAMES = {"+": "add", "-": "sub", "*": "mul"}
_BITS = {"&": "and", "|": "or", "^": "xor"}
_ORDER = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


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
    code.guard(code.op(f"icmp sle i64 {code.kind(value)}, {_INT}"))
    return code.op(f"fptosi double {value.cells[0]} to i64")


def magnitude_below(code: Emitter, cell: str, limit: float = math.inf) -> str:
    """Test that a float's absolute value is less than `limit`. That of NaN is not."""
    return code.op(f"fcmp olt double {code.call('llvm.fabs', cell)}, {double(limit)}")


def whole_number(code: Emitter, cell: str) -> Value:
    code.guard(magnitude_below(code, cell, 2.0**63))
    return integer(code.op(f"fptosi double {cell} to i64"))


def arithmetic(code: Emitter, symbol: str, a: Value, b: Value) -> Value:
    a, b = operand(code, a), operand(code, b)
    integers = a.type.slots[0] == b.type.slots[0] == "i64"
    if symbol in _BITS and {a.type, b.type} <= {BOOL, INT}:
        cell = code.op(f"{_BITS[symbol]} i64 {a.cells[0]}, {b.cells[0]}")
        return Value(BOOL if a.type == b.type == BOOL else INT, (cell,))
    if symbol not in ("+", "-", "*", "/", "//", "%", "**"):
        raise Unsupported(f"it uses {symbol}")
    if integers and symbol not in ("/", "**"):
        return integer(_on_integers(code, symbol, a.cells[0], b.cells[0]))

    may_be_whole = all(kinds_of(each) & {bool, int} for each in (a, b))
    x, y = map(code.exact_double if may_be_whole else code.as_double, (a, b))
    cell = _on_floats(code, symbol, x, y, b.literal)
    least = _FLOAT if symbol == "/" or (symbol == "**" and (b.literal or 0) < 0) else _INT
    places = {max(KINDS.index(i), KINDS.index(j), least) for i in kinds_of(a) for j in kinds_of(b)}
    floor = str(least)
    if symbol == "**" and _INT in places and b.literal is None:  # 2 ** -1 is a float
        places.add(_FLOAT)
        floor = code.pick(code.op(f"fcmp olt double {y}, 0.0"), str(_FLOAT), floor)
    return _result(code, cell, places, floor, a, b)


def _result(code: Emitter, cell: str, places: set[int], floor: str, *given: Value) -> Value:
    """Return `cell` as a number of the widest kind among `floor` and the operands `given`."""
    type_ = Number(frozenset(KINDS[place] for place in places))
    if type_ == INT:
        code.guard(magnitude_below(code, cell, EXACT))
        return whole_number(code, cell)
    if len(places) == 1:
        return Value(type_, (cell,))
    kind = floor
    for other in map(code.kind, given):
        kind = code.pick(code.op(f"icmp sgt i64 {other}, {kind}"), other, kind)
    if _INT in places:
        is_float = code.op(f"icmp ne i64 {kind}, {_INT}")
        code.guard(code.either(is_float, magnitude_below(code, cell, EXACT)))
        cell = code.pick(is_float, cell, code.op(f"fadd double {cell}, 0.0"), "double")
    return Value(type_, (cell, kind))


def _on_integers(code: Emitter, symbol: str, x: str, y: str) -> str:
    if symbol in _NAMES:
        name = f"llvm.s{_NAMES[symbol]}.with.overflow.i64"
        code.externals[name] = f"declare {{i64, i1}} @{name}(i64, i64)"
        pair = code.op(f"call {{i64, i1}} @{name}(i64 {x}, i64 {y})")
        code.guard(code.negate(code.op(f"extractvalue {{i64, i1}} {pair}, 1")))
        return code.op(f"extractvalue {{i64, i1}} {pair}, 0")
    code.guard(code.both(code.op(f"icmp ne i64 {y}, 0"), code.op(f"icmp ne i64 {x}, {-(2**63)}")))
    rest = code.op(f"srem i64 {x}, {y}")
    signs_differ = code.op(f"icmp slt i64 {code.op(f'xor i64 {rest}, {y}')}, 0")
    adjust = code.both(code.op(f"icmp ne i64 {rest}, 0"), signs_differ)
    if symbol == "%":
        return code.op(f"add i64 {rest}, {code.pick(adjust, y, '0')}")
    return code.op(f"sub i64 {code.op(f'sdiv i64 {x}, {y}')}, {code.pick(adjust, '1', '0')}")


def _on_floats(code: Emitter, symbol: str, x: str, y: str, literal_y: float | None) -> str:
    if symbol in _NAMES:
        return code.op(f"f{_NAMES[symbol]} double {x}, {y}")
    if symbol == "**":
        is_square = literal_y == 2 and _pow_is_tight()
        return _square(code, x) if is_square else library_call(code, "pow", x, y)
    code.guard(code.op(f"fcmp une double {y}, 0.0"))
    if symbol == "/":
        return code.op(f"fdiv double {x}, {y}")

    def pick(condition: str, yes: str, no: str) -> str:
        return code.pick(condition, yes, no, "double")

    rest = library_call(code, "fmod", x, y)
    has_rest = code.op(f"fcmp une double {rest}, 0.0")
    negative = [code.op(f"fcmp olt double {each}, 0.0") for each in (rest, y)]
    adjust = code.both(has_rest, code.op(f"xor i1 {negative[0]}, {negative[1]}"))
    if symbol == "%":
        moved = pick(adjust, code.op(f"fadd double {rest}, {y}"), rest)
        return pick(has_rest, moved, code.call("llvm.copysign", "0.0", y))
    times = code.op(f"fdiv double {code.op(f'fsub double {x}, {rest}')}, {y}")
    times = pick(adjust, code.op(f"fsub double {times}, 1.0"), times)
    floor = code.call("llvm.floor", times)
    nearer_above = code.op(f"fcmp ogt double {code.op(f'fsub double {times}, {floor}')}, 0.5")
    floor = pick(nearer_above, code.op(f"fadd double {floor}, 1.0"), floor)
    zero = code.call("llvm.copysign", "0.0", code.op(f"fdiv double {x}, {y}"))
    return pick(code.op(f"fcmp une double {times}, 0.0"), floor, zero)


def library_call(code: Emitter, name: str, *cells: str) -> str:
    """Call the C library. Deoptimise on a value that is not finite, where Python differs."""
    result = code.call(name, *cells)
    for cell in (*cells, result):
        code.guard(magnitude_below(code, cell))
    return result


def _square(code: Emitter, x: str) -> str:
    """Emit `pow(x, 2)` as the quicker `x * x`, unless that is nearly midway between floats."""
    square = code.op(f"fmul double {x}, {x}")
    lost = code.call("llvm.fma", x, x, code.op(f"fneg double {square}"))
    nudged = code.op(f"fadd double {square}, {code.op(f'fmul double {lost}, {double(1.05)}')}")
    sizable = code.either(
        code.negate(magnitude_below(code, square, 1e-30)), code.op(f"fcmp oeq double {x}, 0.0")
    )
    moderate = code.both(sizable, magnitude_below(code, square, 1e30))
    clear = code.both(code.op(f"fcmp oeq double {nudged}, {square}"), moderate)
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
        if name == "+":
            return integer(x)
        negated = _on_integers(code, "-", "0", x)
        if name == "abs":
            negated = code.pick(code.op(f"icmp slt i64 {x}, 0"), negated, x)
        return integer(negated)
    if name != "+":
        x = code.op(f"fneg double {x}") if name == "-" else code.call("llvm.fabs", x)
    places = {max(KINDS.index(kind), _INT) for kind in kinds_of(value)}
    return _result(code, x, places, str(_INT), value)


def round_to(code: Emitter, value: Value, digits: Value) -> Value:
    """Emit `round(value, digits)`, which goes by the exact value and not by a rounded product."""
    if number(code, value).type != FLOAT:
        raise Unsupported("it rounds what is not always a float to digits")
    x, places = value.cells[-1], index(code, digits)
    code.guard(code.op(f"icmp ule i64 {places}, 15"))
    scale = code.call("pow", "10.0", code.as_double(integer(places)))
    scaled = code.op(f"fmul double {x}, {scale}")
    code.guard(magnitude_below(code, scaled, 2.0**50))
    lost = code.call("llvm.fma", x, scale, code.op(f"fneg double {scaled}"))
    nearest = code.call("llvm.rint", scaled)
    midway = code.negate(magnitude_below(code, code.op(f"fsub double {scaled}, {nearest}"), 0.5))
    beside = code.op(f"fadd double {scaled}, {code.call('llvm.copysign', '0.5', lost)}")
    inexact = code.both(midway, code.op(f"fcmp one double {lost}, 0.0"))
    nearest = code.pick(inexact, beside, nearest, "double")
    return real(code.call("llvm.copysign", code.op(f"fdiv double {nearest}, {scale}"), x))


def compare(code: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("==", "!="):
        same = equal(code, a, b)
        holds = same if symbol == "==" else code.negate(same)
    else:
        holds = ordered(code, symbol, a, b)
    inner = [each for each in (a.inner, b.inner) if isinstance(each.type, Number)]
    numpy = [each for each in inner if kinds_of(each) & {np.float64, np.bool_}]
    if not numpy:
        return code.boolean(holds)
    from_numpy = "false"
    for each in numpy:
        for kind in (np.float64, np.bool_):
            is_kind = code.op(f"icmp eq i64 {code.kind(each)}, {KINDS.index(kind)}")
            from_numpy = code.either(from_numpy, is_kind)
    code.guard(code.negate(code.either(code.is_none(a), code.is_none(b))))
    plain = code.boolean(holds)
    return code.select(from_numpy, Value(Number(frozenset({np.bool_})), plain.cells), plain)


def _on_numbers(code: Emitter, on_integers: str, on_floats: str, a: Value, b: Value) -> str:
    if a.type.slots[0] == b.type.slots[0] == "i64":
        return code.op(f"icmp {on_integers} i64 {a.cells[0]}, {b.cells[0]}")
    return code.op(f"fcmp {on_floats} double {code.exact_double(a)}, {code.exact_double(b)}")


def equal(code: Emitter, a: Value, b: Value) -> str:
    if any(isinstance(each.type, Maybe) or each.type == NONE for each in (a, b)):
        for each in (a, b):
            if _has_its_own_equality(without(each.type)):
                raise Unsupported(f"it compares {described(each)}")
        absent = code.is_none(a), code.is_none(b)
        if "true" in absent:
            return code.both(*absent)
        inner = code.both(code.negate(code.either(*absent)), equal(code, a.inner, b.inner))
        return code.either(code.both(*absent), inner)
    if all(isinstance(each.type, Static) and type(each.type.value) is str for each in (a, b)):
        return "true" if a.type == b.type else "false"
    if pairs := _pairs(a, b):
        same = "true"
        for pair in pairs:
            same = code.both(same, same_item(code, *pair))
        return same
    return _on_numbers(code, "eq", "oeq", *(number(code, each, "compares") for each in (a, b)))


def _has_its_own_equality(type_: Type) -> bool:
    """Return whether `== None` may give anything but false."""
    if isinstance(type_, Static):
        kind: Any = type(type_.value)
        return kind is not str and kind.__eq__ is not object.__eq__
    return isinstance(type_, Store) and type_.cls is np.ndarray


def same_item(code: Emitter, a: Value, b: Value) -> str:
    """Test equality as within a tuple, where one NaN object is equal to itself."""
    if "double" in a.type.slots:
        code.guard(equal(code, a, a) if not isinstance(a.type, Record) else "true")
    return equal(code, a, b)


def ordered(code: Emitter, symbol: str, a: Value, b: Value) -> str:
    a, b = code.present(a), code.present(b)
    if pairs := _pairs(a, b):
        holds = "true" if "=" in symbol else "false"
        for pair in reversed(pairs):
            holds = code.pick(same_item(code, *pair), holds, ordered(code, symbol, *pair), "i1")
        return holds
    a, b = (number(code, each, "compares") for each in (a, b))
    return _on_numbers(code, f"s{_ORDER[symbol]}", f"o{_ORDER[symbol]}", a, b)


def _pairs(a: Value, b: Value) -> list[tuple[Value, Value]]:
    """Return the items of two tuples of one length, side by side."""
    tuples = all(isinstance(each.type, Record) and each.type.cls is tuple for each in (a, b))
    if tuples and len(a.items) == len(b.items):
        return list(zip(a.items, b.items, strict=True))
    return []


def nonzero(code: Emitter, value: Value) -> str:
    if value.literal is not None:
        return "true" if value.literal else "false"
    return code.negate(equal(code, value, constant(0.0 if value.type.slots[0] == "double" else 0)))
