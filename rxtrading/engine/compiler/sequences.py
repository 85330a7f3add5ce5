"""Tuples, rings, deques, lists and arrays: their items and slices. Every index is checked."""

from collections import deque

import numpy as np

from rxtrading.engine.compiler import comparisons, models, numbers, objects
from rxtrading.engine.compiler.classes import is_record
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
    described,
    integer,
    record,
)
from rxtrading.engine.compiler.frames import Frame
from rxtrading.engine.compiler.shapes import (
    NONE,
    Maybe,
    Number,
    Record,
    Unsupported,
    is_text,
    options,
)
from rxtrading.engine.compiler.stores import Buffer, class_of
from rxtrading.engine.ring import Ring


def is_tuple(value: Value) -> bool:
    return isinstance(value.type, Record) and is_record(value.type.cls)


def is_a(value: Value, *names: str) -> bool:
    return isinstance(value.type, Record) and value.type.cls in names


def length(code: Emitter, value: Value) -> Value:
    value = code.present(value)
    if is_tuple(value):
        return constant(len(value.items))
    if class_of(value):
        return integer(Buffer(code, value).get("count"))
    if not is_a(value, "range"):
        raise Unsupported(f"it takes the length of {described(value)}")
    start, stop, step = value.items
    steps = numbers.arithmetic(code, "//", numbers.arithmetic(code, "-", start, stop), step)
    return integer(code.greatest(numbers.unary(code, "-", steps).cells[0], "0"))


def truth(code: Emitter, value: Value) -> str:
    if isinstance(value.type, Maybe):
        return code.both(code.negate(value.cells[0]), truth(code, value.inner))
    if value.type == NONE:
        return "false"
    if is_text(value.type):
        return code.negate(comparisons.equal(code, value, constant("")))
    layout = objects.layout_in(value.type)
    if layout and not any(hasattr(layout.cls, name) for name in ("__bool__", "__len__")):
        return "true"
    if is_tuple(value) or class_of(value) not in (None, np.ndarray):
        value = length(code, value)
    return comparisons.nonzero(code, numbers.number(code, value, "tests"))


def _from_the_start(code: Emitter, index: Value, count: str) -> str:
    at = numbers.index(code, index)
    return code.pick(code.op("icmp slt", at, 0), code.op("add", at, count), at)


def _checked(code: Emitter, source: Value, index: Value) -> str:
    """Return an index counted from 0, and deoptimise unless `source` has it."""
    type_ = index.inner.type
    if class_of(source) is np.ndarray and isinstance(type_, Number) and bool in type_.kinds:
        raise Unsupported("it indexes an array by a boolean")
    (count,) = length(code, source).cells
    at = _from_the_start(code, index, count)
    code.guard(code.op("icmp ult", at, count))
    return at


def _clamped(code: Emitter, end: Value, count: str, default: str, lowest: str = "0") -> str:
    """Return one end of a slice. `lowest` is -1 in one that goes backward."""
    if end.type == NONE:
        return default
    absent = code.is_none(end)
    at = _from_the_start(code, code.select(absent, constant(0), end.inner), count)
    at = code.least(code.greatest(at, lowest), code.op("add", count, lowest))
    return code.pick(absent, default, at)


def _stretch(code: Emitter, source: Value, cut: Value) -> tuple[str, str]:
    """Return where a slice with no step starts, and how many items it has."""
    (count,), (start, stop, step) = length(code, source).cells, cut.items
    if step.type != NONE:
        raise Unsupported(f"it changes a slice of {described(source)} with a step")
    first, last = _clamped(code, start, count, "0"), _clamped(code, stop, count, count)
    return first, code.greatest(code.op("sub", last, first), "0")


def _places(code: Emitter, source: Value, cut: Value) -> Value:
    """Return the range of the indexes in a slice that has a step."""
    (count,), (start, stop, step) = length(code, source).cells, cut.items
    stride = numbers.index(code, step)
    code.guard(code.op("icmp ne", stride, 0))
    rising, top = code.op("icmp sgt", stride, 0), code.op("sub", count, 1)
    lowest = code.pick(rising, "0", "-1")
    first = _clamped(code, start, count, code.pick(rising, "0", top), lowest)
    last = _clamped(code, stop, count, code.pick(rising, count, "-1"), lowest)
    return record(map(integer, (first, last, stride)), "range")


def item_at(code: Emitter, source: Value, at: str) -> Value:
    if class_of(source):
        return Buffer(code, source).read(at)
    if not source.items:
        raise AlwaysRaises
    chosen, *others = source.items
    for place, other in enumerate(others, 1):
        chosen = code.select(code.op("icmp eq", at, place), other, chosen)
    return chosen


def item(frame: Frame, source: Value, index: Value) -> Value:
    code, source = frame.code, frame.code.present(source)
    if not is_tuple(source) and not class_of(source):
        raise Unsupported(f"it takes an item of {described(source)}")
    if is_a(index, "slice"):
        return _sliced(frame, source, index)
    if is_tuple(source) and type(index.literal) is int:
        if not -len(source.items) <= index.literal < len(source.items):
            raise AlwaysRaises
        return source.items[index.literal]
    return item_at(code, source, _checked(code, source, index))


def _sliced(frame: Frame, source: Value, cut: Value) -> Value:
    if is_tuple(source):
        if any(end.literal is None and end.type != NONE for end in cut.items):
            raise Unsupported("it takes a slice of a tuple, with ends that vary")
        if cut.items[2].literal == 0:
            raise AlwaysRaises
        return record(source.items[slice(*(end.literal for end in cut.items))])
    if class_of(source) is deque:
        raise AlwaysRaises
    if class_of(source) not in (list, Ring):
        raise Unsupported(f"it slices {described(source)}")
    if cut.items[2].type == NONE:
        return copied(frame, source, *_stretch(frame.code, source, cut))
    return frame.call(models.picked, source, _places(frame.code, source, cut))


def copied(frame: Frame, source: Value, start: str, count: str) -> Value:
    """Return a new list of some items of a store, even of the list whose place it takes."""
    code, old = frame.code, Buffer(frame.code, source)
    spans, new = old.spans(start, count), Buffer(code, frame.new_store())
    if new.takes_spans_of(old):
        new.reserve(count)
        new.append_spans(spans)
    else:
        assert new.value.type not in options(source.type)
        ends = start, code.op("add", start, count), "1"
        frame.call(models.pick, new.value, source, record(map(integer, ends), "range"))
    return new.value


def extend(frame: Frame, target: Value, values: Value) -> Value:
    code, values = frame.code, frame.code.present(values)
    buffer = Buffer.to_change(code, target)
    source = Buffer(code, values) if class_of(values) and not buffer.wraps else None
    if source and buffer.takes_spans_of(source):
        buffer.reserve(count := source.get("count"))
        buffer.append_spans(source.spans("0", count))
    elif is_tuple(values):
        for each in values.items:
            buffer.append(each)
    else:
        frame.call(models.append_each, target, values)
    return constant(None)


def set_item(frame: Frame, target: Value, index: Value, value: Value) -> None:
    code, buffer = frame.code, Buffer.to_change(frame.code, target)
    if buffer.cls is Ring:
        raise AlwaysRaises
    if not is_a(index, "slice"):
        buffer.write(_checked(code, buffer.value, index), value)
    elif buffer.cls is list:
        start, count = map(integer, _stretch(code, buffer.value, index))
        frame.call(models.splice, buffer.value, start, count, value)
    else:
        raise Unsupported(f"it sets a slice of {described(target)}")


def delete_item(frame: Frame, target: Value, index: Value) -> None:
    code, buffer = frame.code, Buffer.to_change(frame.code, target)
    if buffer.cls is list and is_a(index, "slice"):
        buffer.remove(*_stretch(code, buffer.value, index))
    elif buffer.cls is list and index.literal == -1:
        buffer.shorten(_checked(code, buffer.value, index))
    elif buffer.cls is list:
        buffer.remove(_checked(code, buffer.value, index), "1")
    elif buffer.cls is deque and not is_a(index, "slice"):
        frame.call(models.delete, buffer.value, integer(_checked(code, buffer.value, index)))
    else:
        raise AlwaysRaises


def insert(frame: Frame, target: Value, index: Value, value: Value) -> Value:
    code, buffer = frame.code, Buffer.to_change(frame.code, target)
    buffer.insert(_clamped(code, code.present(index), buffer.get("count"), "0"), value)
    return constant(None)


def unpack_starred(frame: Frame, value: Value, before: int, after: int) -> list[Value]:
    """Return the values for `first, *others, last`, with so many names on each side of the star."""
    code, value = frame.code, frame.code.present(value)
    if not is_tuple(value) and not class_of(value):
        raise Unsupported(f"it unpacks {described(value)}")
    starred = code.op("sub", length(code, value).cells[0], before + after)
    code.guard(code.op("icmp sge", starred, 0))
    places = (*range(before), *range(-after, 0))
    frame.stack.append(record(item(frame, value, constant(at)) for at in places))
    if class_of(value):
        others = copied(frame, value, str(before), starred)
    else:
        others = frame.call(list, record(value.items[before : len(value.items) - after]))
    named = frame.stack.pop().items  # one may be the list whose place the new one took
    return [*named[:before], others, *named[before:]]


def unpack(code: Emitter, value: Value, count: int) -> list[Value]:
    value = code.present(value)
    if is_tuple(value):
        if len(value.items) != count:
            raise AlwaysRaises
        return value.items
    if not class_of(value):
        raise Unsupported(f"it unpacks {described(value)}")
    code.guard(code.op("icmp eq", length(code, value).cells[0], count))
    return [item_at(code, value, str(at)) for at in range(count)]
