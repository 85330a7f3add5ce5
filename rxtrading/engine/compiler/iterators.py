"""Ranges and iterators. An iterator is an immutable value here, so no name may keep one."""

from rxtrading.engine.compiler import comparisons, numbers, sequences
from rxtrading.engine.compiler.emitter import Emitter, Value, constant, described, integer, record
from rxtrading.engine.compiler.sequences import is_a, is_tuple
from rxtrading.engine.compiler.shapes import Unsupported, options
from rxtrading.engine.compiler.stores import Buffer, class_of

ITERATORS = ("counting", "forward", "backward", "zip")


def storable(value: Value) -> Value:
    """Return `value`, unless it is an iterator."""
    if is_a(value, "generator", *ITERATORS):
        raise Unsupported("it keeps an iterator")
    return value


def items_of(value: Value) -> Value:
    """Return what a function loops over. A generator has already been run into a list."""
    return value.items[0] if is_a(value, "generator") else value


def new_range(
    code: Emitter, first: Value, stop: Value | None = None, step: Value | None = None
) -> Value:
    given = (first, stop, step or constant(1)) if stop else (constant(0), first, constant(1))
    cells = [numbers.index(code, each) for each in given]
    code.guard(code.op("icmp ne", cells[2], 0))
    return record(map(integer, cells), "range")


def zipped(code: Emitter, first: Value, /, *others: Value, strict: Value | None = None) -> Value:
    if strict and sequences.truth(code, strict) != "false":
        for other in others:
            lengths = sequences.length(code, first), sequences.length(code, other)
            code.guard(comparisons.equal(code, *lengths))
    return record([iterator_over(code, each) for each in (first, *others)], "zip")


def enumerated(code: Emitter, values: Value, /, start: Value | None = None) -> Value:
    return zipped(code, new_range(code, start or constant(0), constant(2**62)), values)


def iterator_over(code: Emitter, source: Value) -> Value:
    source = code.present(source)
    if is_a(source, *ITERATORS):
        return source
    if is_a(source, "range"):
        return record(source.items, "counting")
    return record([source, constant(0), _extent(code, source)], "forward")


def backward(code: Emitter, source: Value) -> Value:
    source = code.present(source)
    if not is_a(source, "range"):
        extent = _extent(code, source)
        return record([source, extent.items[0], extent], "backward")
    start, _, step = source.items
    span = numbers.arithmetic(code, "*", sequences.length(code, source), step)
    stop = numbers.arithmetic(code, "-", start, step)
    last = numbers.arithmetic(code, "+", stop, span)
    return record([last, stop, numbers.unary(code, "-", step)], "counting")


def _extent(code: Emitter, source: Value) -> Value:
    """Return what must stay as it is during a loop: the length, and a deque's count of changes."""
    if not is_tuple(source) and not class_of(source):
        raise Unsupported(f"it loops over {described(source)}")
    first = options(source.type)[0]
    counts_changes = class_of(source) and first.wraps and first.area != "constant"
    changes = Buffer(code, source).get("changes") if counts_changes else "0"
    return record([sequences.length(code, source), integer(changes)])


def has_next(code: Emitter, iterator: Value) -> str:
    if is_a(iterator, "zip"):
        more = "true"
        for part in iterator.items:
            more = code.both(more, has_next(code, part))
        return more
    if is_a(iterator, "counting"):
        at, stop, step = iterator.cells
        rising = code.op("icmp sgt", step, 0)
        before, after = (code.op(f"icmp {test}", at, stop) for test in ("slt", "sgt"))
        return code.pick(rising, before, after, "i1")
    source, place, extent = iterator.items
    code.guard(
        comparisons.equal(code, extent, _extent(code, source))
    )  # it has not changed meanwhile
    if is_a(iterator, "backward"):
        return code.op("icmp sgt", place.cells[0], 0)
    return code.op("icmp slt", place.cells[0], extent.cells[0])


def advance(code: Emitter, iterator: Value) -> tuple[Value, Value]:
    """Return the iterator after its next item, and that item."""
    if is_a(iterator, "zip"):
        moved, items = zip(*(advance(code, part) for part in iterator.items), strict=True)
        return record(moved, "zip"), record(items)
    if is_a(iterator, "counting"):
        at, stop, step = iterator.items
        return record([numbers.arithmetic(code, "+", at, step), stop, step], "counting"), at
    source, place, extent = iterator.items
    backward = is_a(iterator, "backward")
    following = integer(code.op("add", place.cells[0], -1 if backward else 1))
    found = sequences.item_at(code, source, (following if backward else place).cells[0])
    return record([source, following, extent], "backward" if backward else "forward"), found
