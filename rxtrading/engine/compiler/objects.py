"""Dataclasses, other plain objects and dicts: their fields, and the making of new ones.

A frozen dataclass is just its fields. Any other is an `"object"`: its fields and a number that
identifies it. Each name has a copy, so setting a field sets it in every copy with that number.
"""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, count
from typing import Any

from rxtrading.engine.compiler.classes import (
    ObjectLayout,
    declared_layout,
    is_dataclass,
    is_generated,
)
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
    described,
    integer,
    record,
)
from rxtrading.engine.compiler.frames import Frame, rewritten
from rxtrading.engine.compiler.shapes import (
    UNBOUND,
    Maybe,
    Record,
    Static,
    Type,
    Unsupported,
    is_text,
    records_in,
)


def _is_object(type_: Type) -> bool:
    return isinstance(type_, Record) and type_.cls == "object"


def holds_object(value: Value) -> bool:
    return any(map(_is_object, records_in(value.type)))


def layout_in(type_: Type) -> ObjectLayout | None:
    """Return the layout of an object or a frozen dataclass, or `None` for any other type."""
    if not isinstance(type_, Record):
        return None
    if _is_object(type_):
        return layout_in(type_.items[0])
    return type_.cls if isinstance(type_.cls, ObjectLayout) else None


def _fields(value: Value) -> list[Value]:
    return (value.items[0] if _is_object(value.type) else value).items


def identified(state: Value) -> Value:
    """Return a state as its step sees it, in which whatever can change has an identity."""

    def can_change(type_: Type) -> bool:
        return (
            isinstance(type_, Record)
            and isinstance(type_.cls, ObjectLayout)
            and not type_.cls.frozen
        )

    numbers = count(-1, -1)
    return rewritten(state, can_change, lambda it: record([it, constant(next(numbers))], "object"))


def anonymous(code: Emitter, state: Value) -> Value:
    """Return a state as cells hold it. One that has an object twice is left to Python."""
    for (a, has_a), (b, has_b) in combinations(_objects_in(code, state, "true"), 2):
        if layout_in(a.type) == layout_in(b.type):
            twice = code.both(code.both(has_a, has_b), identical(code, a, b))
            if twice == "true":
                raise Unsupported(f"its state holds {described(a)} twice")
            code.guard(code.negate(twice))
    return rewritten(state, _is_object, lambda each: each.items[0])


def _objects_in(code: Emitter, value: Value, present: str) -> Iterator[tuple[Value, str]]:
    if isinstance(value.type, Maybe):
        if holds_object(value):
            yield from _objects_in(
                code, value.inner, code.both(present, code.negate(value.cells[0]))
            )
    elif isinstance(value.type, Record):
        if _is_object(value.type):
            yield value, present
        for item in value.items:
            yield from _objects_in(code, item, present)


def identical(code: Emitter, a: Value, b: Value) -> str:
    return code.same(a.cells[-1], b.cells[-1])


def new(code: Emitter, layout: ObjectLayout, fields: Sequence[Value]) -> Value:
    if layout.frozen:
        return record(fields, layout)
    code.store("$objects", number := code.op("add", code.load("$objects"), 1))
    return record([record(fields, layout), integer(number)], "object")


def new_dict(code: Emitter, keys: Sequence[Value], values: Sequence[Value]) -> Value:
    names = tuple(map(key_of, keys))
    if not names or len(set(names)) < len(names):
        raise Unsupported("it makes a dict with no keys, or with one key twice")
    return new(code, ObjectLayout(dict, names), values)


def key_of(key: Value) -> str:
    if not (isinstance(key.type, Static) and is_text(key.type)):
        raise Unsupported("it uses a dict with a key that is no fixed text")
    return key.type.value  # type: ignore[no-any-return]


def _place(owner: Value, name: str) -> int:
    layout = layout_in(owner.type)
    if layout is None:
        raise Unsupported(f"it changes {described(owner)} that is not its state")
    if name not in layout.names:
        raise Unsupported(f"it uses {name}, which {described(owner)} does not start with")
    return layout.names.index(name)


def field(code: Emitter, owner: Value, name: str) -> Value:
    place = _place(owner, name)
    return code.present(_fields(owner)[place], UNBOUND)


def set_field(frame: Frame, owner: Value, name: str, value: Value) -> None:
    code, place, layout = frame.code, _place(owner, name), layout_in(owner.type)
    if not _is_object(owner.type):
        raise AlwaysRaises
    if code.writable is not None:
        raise Unsupported(f"it changes {described(owner)} within a generator or a key")
    if any(layout_in(each) == layout for each in records_in(value.type)):
        raise Unsupported(f"it puts {described(owner)} within another")

    def change(copy: Value) -> Value:
        fields = _fields(copy)
        fields[place] = code.select(identical(code, copy, owner), value, fields[place])
        return record([record(fields, layout), copy.items[1]], "object")

    frame.rewrite(lambda type_: _is_object(type_) and layout_in(type_) == layout, change)


def construct(
    frame: Frame, cls: Any, values: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Emit the call of a dataclass."""
    layout = declared_layout(cls)
    if not (layout and is_dataclass(cls) and is_generated(vars(cls).get("__init__"))):
        raise Unsupported(f"it makes a {cls.__name__}, which is no plain dataclass")
    try:
        given = inspect.signature(cls.__init__).bind(None, *values, **keywords).arguments
    except TypeError:
        raise Unsupported(f"it calls {cls.__name__} with the wrong arguments") from None
    fields = {each.name: each for each in dataclasses.fields(cls)}
    if tuple(fields) != layout.names or _takes_more(cls, fields):
        raise Unsupported(f"it makes a {cls.__name__}, which has more than its fields")
    # On the stack, the arguments see whatever the factories and `__post_init__` do.
    frame.stack += [given.get(name, Value(UNBOUND)) for name in fields]
    for place, each in enumerate(fields.values(), -len(fields)):
        if each.name not in given:
            frame.stack[place] = _default(frame, each)
    frame.stack[-len(fields) :] = [new(frame.code, layout, frame.stack[-len(fields) :])]
    if hasattr(cls, "__post_init__"):
        method = frame.context.attribute(frame, frame.stack[-1], "__post_init__")
        frame.context.call(frame, method, (), {})
    made = frame.stack.pop()
    done = record([field(frame.code, made, name) for name in fields], layout)
    return done if layout.frozen else record([done, made.items[1]], "object")


def _takes_more(cls: Any, fields: Mapping[str, Any]) -> bool:
    """Return whether a dataclass has no field, or an `InitVar`."""
    _, *taken = inspect.signature(cls.__init__).parameters
    return not fields or not fields.keys() >= {*taken}


def _default(frame: Frame, field: Any) -> Value:
    if field.default_factory is not dataclasses.MISSING:
        return frame.call(field.default_factory)
    return Value(UNBOUND) if field.default is dataclasses.MISSING else constant(field.default)


def replace(frame: Frame, old: Value, /, **changes: Value) -> Value:
    """Emit `dataclasses.replace`."""
    layout = layout_in((old := frame.code.present(old)).type)
    if not layout or not is_dataclass(layout.cls):
        raise Unsupported(f"it calls replace on {described(old)}")
    names = [each.name for each in dataclasses.fields(layout.cls) if each.init]
    kept = {name: field(frame.code, old, name) for name in names}
    return construct(frame, layout.cls, (), kept | changes)


def replace_in_tuple(_: Frame, old: Value, /, **changes: Value) -> Value:
    """Emit a named tuple's `_replace`."""
    assert isinstance(old.type, Record)
    fields = dict(zip(old.type.cls._fields, old.items, strict=True))
    if not changes.keys() <= fields.keys():
        raise AlwaysRaises
    return record((fields | changes).values(), old.type.cls)
