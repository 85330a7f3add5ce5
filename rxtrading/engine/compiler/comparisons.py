"""Python's comparisons of numbers, texts and tuples."""

from functools import reduce
from typing import Any

import numpy as np

from rxtrading.engine.compiler.classes import ObjectLayout, is_record
from rxtrading.engine.compiler.emitter import Emitter, Value, constant, described
from rxtrading.engine.compiler.numbers import NUMPY, number
from rxtrading.engine.compiler.shapes import (
    NONE,
    Maybe,
    Number,
    Record,
    Static,
    Store,
    Type,
    Unsupported,
    is_text,
    parts,
    without,
)

_ORDER = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def compare(code: Emitter, symbol: str, a: Value, b: Value) -> Value:
    if symbol in ("==", "!="):
        same = equal(code, a, b)
        holds = same if symbol == "==" else code.negate(same)
    else:
        holds = ordered(code, symbol, a, b)
    numpy = [each.inner for each in (a, b) if _holds_numpys(each.type)]
    if not all(isinstance(each.type, Number) for each in numpy):
        if symbol in _ORDER:  # the result would be of the kind of the first items that differ
            raise Unsupported("it orders tuples of NumPy's numbers")
        numpy = []
    if not numpy:
        return code.boolean(holds)
    from_numpy = reduce(code.either, (code.is_kind(each, *NUMPY) for each in numpy))
    code.guard(code.negate(code.either(code.is_none(a), code.is_none(b))))
    plain = code.boolean(holds)
    return code.select(from_numpy, Value(Number(frozenset({np.bool_})), plain.cells), plain)


def _holds_numpys(type_: Type) -> bool:
    return any(isinstance(part, Number) and part.kinds & {*NUMPY} for part in parts(type_))


def _on_numbers(code: Emitter, on_integers: str, on_floats: str, a: Value, b: Value) -> str:
    if a.type.slots[0] == b.type.slots[0] == "i64":
        return code.op(f"icmp {on_integers}", a.cells[0], b.cells[0])
    return code.op(f"fcmp {on_floats}", code.exact_double(a), code.exact_double(b))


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
    if is_text(a.type) and is_text(b.type):
        return code.same(code.tag(a), code.tag(b))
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
    if isinstance(type_, Record):
        return type_.cls == "object" or isinstance(type_.cls, ObjectLayout)
    return isinstance(type_, Store) and type_.cls is np.ndarray


def same_item(code: Emitter, a: Value, b: Value) -> str:
    """Test equality as within a tuple, where one NaN object is equal to itself."""
    if code.place and _may_be_nan(a) and _may_be_nan(b):
        code.bar_nan()
    if "double" in a.type.slots:
        code.guard(equal(code, a, a) if not isinstance(a.type, Record) else "true")
    return equal(code, a, b)


def _may_be_nan(value: Value) -> bool:
    cells = zip(value.type.slots, value.cells, strict=True)
    return any(s == "double" and cell.startswith(("%", "0x7FF", "0xFFF")) for s, cell in cells)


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
    tuples = all(isinstance(each.type, Record) and is_record(each.type.cls) for each in (a, b))
    if tuples and len(a.items) == len(b.items):
        return list(zip(a.items, b.items, strict=True))
    return []


def nonzero(code: Emitter, value: Value) -> str:
    if value.literal is not None:
        return "true" if value.literal else "false"
    return code.negate(equal(code, value, constant(0.0 if value.type.slots[0] == "double" else 0)))
