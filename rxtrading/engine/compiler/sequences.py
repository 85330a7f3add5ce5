"""Tuples, rings, lists and arrays: their items, and loops over them.

A store has the variables `data`, `room`, `size` and `count`. One that wraps also has `head`,
where its next item goes. Every index is checked.
"""

from collections.abc import Callable, Hashable

import numpy as np

from rxtrading.engine.compiler import numbers
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
    described,
    integer,
    record,
)
from rxtrading.engine.compiler.shapes import (
    NONE,
    NOTHING,
    Maybe,
    Number,
    Record,
    Static,
    Store,
    Unsupported,
    check_plain,
)

LOCAL_ROOM = 2048  # items in a list that a step makes for itself
ITERATORS = ("counting", "forward", "backward", "zip")
_NUMPY_FLOAT = Number(frozenset({np.float64}))


def is_tuple(value: Value) -> bool:
    return isinstance(value.type, Record) and not isinstance(value.type.cls, str)


def is_a(value: Value, *names: str) -> bool:
    return isinstance(value.type, Record) and value.type.cls in names


def header(code: Emitter, store: Store, name: str) -> str:
    cell = code.load(f"${store.name}.{name}")
    if name in ("count", "head"):  # knowing that they are small, LLVM drops the tests of overflow
        code.externals["llvm.assume"] = "declare void @llvm.assume(i1)"
        code.lines.append(f"call void @llvm.assume(i1 {code.op(f'icmp ult i64 {cell}, {2**40}')})")
    return cell


def length(code: Emitter, value: Value) -> Value:
    value = code.present(value)
    if is_tuple(value):
        return constant(len(value.items))
    if isinstance(value.type, Store):
        return integer(header(code, value.type, "count"))
    raise Unsupported(f"it takes the length of {described(value)}")


def truth(code: Emitter, value: Value) -> str:
    type_ = value.type
    if isinstance(type_, Maybe):
        return code.both(code.negate(value.cells[0]), truth(code, value.inner))
    if type_ == NONE or (isinstance(type_, Static) and type(type_.value) is str):
        return "true" if type_.value else "false"  # type: ignore[union-attr]
    if is_tuple(value) or (isinstance(type_, Store) and type_.cls is not np.ndarray):
        value = length(code, value)
    return numbers.nonzero(code, numbers.number(code, value, "tests"))


def new_list(code: Emitter, site: Hashable) -> Value:
    """Return a local list. It ends with its step, so a loop's steps share one scratch array."""
    store = Store(list, "local", code.number(site))
    code.store(f"${store.name}.data", code.address("%scratch", code.scratch), "i64*")
    code.scratch += LOCAL_ROOM * len(code.type_at(store).slots)
    code.store(f"${store.name}.room", str(LOCAL_ROOM))
    code.store(f"${store.name}.count", "0")
    return Value(store)


def _checked(code: Emitter, index: Value, count: str) -> str:
    """Return an index counted from 0, and deoptimise unless it is within `count`."""
    at = numbers.index(code, index)
    at = code.pick(code.op(f"icmp slt i64 {at}, 0"), code.op(f"add i64 {at}, {count}"), at)
    code.guard(code.op(f"icmp ult i64 {at}, {count}"))
    return at


def _address(code: Emitter, store: Store, place: str) -> str:
    width = len(code.type_at(store).slots)
    data = code.load(f"${store.name}.data", "i64*")
    return code.address(data, code.op(f"mul i64 {place}, {width}"))


def _place(code: Emitter, store: Store, at: str) -> str:
    if not store.wraps:
        return at
    behind = code.op(f"sub i64 {header(code, store, 'count')}, {at}")
    place = code.op(f"sub i64 {header(code, store, 'head')}, {behind}")
    wrapped = code.op(f"add i64 {place}, {header(code, store, 'room')}")
    return code.pick(code.op(f"icmp slt i64 {place}, 0"), wrapped, place)


def _item_at(code: Emitter, source: Value, at: str) -> Value:
    if isinstance(source.type, Store):
        if (items := code.type_at(source.type)) is NOTHING:
            raise AlwaysRaises
        return code.read(_address(code, source.type, _place(code, source.type, at)), items)
    if not source.items:
        raise AlwaysRaises
    chosen, *others = source.items
    for place, other in enumerate(others, 1):
        chosen = code.select(code.op(f"icmp eq i64 {at}, {place}"), other, chosen)
    return chosen


def item(code: Emitter, source: Value, index: Value) -> Value:
    source = code.present(source)
    if not is_tuple(source) and not isinstance(source.type, Store):
        raise Unsupported(f"it takes an item of {described(source)}")
    if isinstance(index.type, Static) and isinstance(index.type.value, slice):
        if not is_tuple(source):
            raise Unsupported(f"it slices {described(source)}")
        return record(source.items[index.type.value])
    if is_tuple(source) and type(index.literal) is int:
        if not -len(source.items) <= index.literal < len(source.items):
            raise AlwaysRaises
        return source.items[index.literal]
    _check_index(source, index)
    return _item_at(code, source, _checked(code, index, length(code, source).cells[0]))


def _check_index(source: Value, index: Value) -> None:
    is_array = isinstance(source.type, Store) and source.type.cls is np.ndarray
    type_ = index.inner.type
    if is_array and isinstance(type_, Number) and bool in type_.kinds:
        raise Unsupported("it indexes an array by a boolean")


def writable(code: Emitter, target: Value) -> Store:
    target = code.present(target)
    if not isinstance(target.type, Store) or target.type.area == "constant":
        raise Unsupported(f"it changes {described(target)} that is not its state")
    if code.writable is not None and target.type not in code.writable:
        raise Unsupported(f"it changes {described(target)} within a generator")
    return target.type


def _write(code: Emitter, store: Store, place: Callable[[], str], value: Value) -> None:
    if store.cls is np.ndarray:
        value = Value(_NUMPY_FLOAT, (code.as_double(numbers.number(code, value, "stores")),))
    check_plain(value.type, f"an item of its {store.cls.__name__}")
    value = code.widened(store, value)
    check_plain(value.type, f"an item of its {store.cls.__name__}")
    address = _address(code, store, place())
    if code.logs_writes and store.area == "state":
        for at in range(len(value.cells)):
            _log_for_undo(code, code.address(address, at))
    code.write(address, value)


def _log_for_undo(code: Emitter, address: str) -> None:
    """Log a cell's address and content, in case the row is left to Python."""
    used = code.load("undo.used")
    code.guard(code.op(f"icmp slt i64 {used}, {code.load('undo.room')}"))
    before = code.op(f"ptrtoint i64* {address} to i64"), code.op(f"load i64, i64* {address}")
    code.write(code.address(code.load("undo", "i64*"), used), record(map(integer, before)))
    code.store("undo.used", code.op(f"add i64 {used}, 2"))


def set_item(code: Emitter, target: Value, index: Value, value: Value) -> None:
    store = writable(code, target)
    if store.cls.__name__ == "Ring":
        raise AlwaysRaises
    _check_index(Value(store), index)
    at = _checked(code, index, header(code, store, "count"))
    _write(code, store, lambda: _place(code, store, at), value)


def append(code: Emitter, target: Value, value: Value) -> Value:
    store = writable(code, target)
    count, room = header(code, store, "count"), header(code, store, "room")
    has_room, more = code.op(f"icmp slt i64 {count}, {room}"), code.op(f"add i64 {count}, 1")
    if store.wraps:
        code.guard(code.op(f"icmp slt i64 {count}, {header(code, store, 'outgrown')}"))
        head = header(code, store, "head")
        _write(code, store, lambda: head, value)
        head = code.op(f"add i64 {head}, 1")
        head = code.pick(code.op(f"icmp eq i64 {head}, {room}"), "0", head)
        code.store(f"${store.name}.head", head)
        more = code.pick(has_room, more, count)
    else:
        code.guard(has_room)
        _write(code, store, lambda: count, value)
    code.store(f"${store.name}.count", more)
    return constant(None)


def shorten(code: Emitter, target: Value, most: Value) -> Value:
    """Leave `most` items at most: the newest of a store that wraps, and the first of a list."""
    store, limit = writable(code, target), numbers.index(code, most)
    code.guard(code.op(f"icmp sge i64 {limit}, 0"))
    count = header(code, store, "count")
    fewer = code.pick(code.op(f"icmp slt i64 {limit}, {count}"), limit, count)
    code.store(f"${store.name}.count", fewer)
    return constant(None)


def unpack(code: Emitter, value: Value, count: int) -> list[Value]:
    value = code.present(value)
    if is_tuple(value):
        if len(value.items) != count:
            raise AlwaysRaises
        return value.items
    code.guard(code.op(f"icmp eq i64 {length(code, value).cells[0]}, {count}"))
    return [_item_at(code, value, str(at)) for at in range(count)]


def iterator_over(code: Emitter, source: Value, *, backward: bool = False) -> Value:
    """Return an iterator. It is an immutable value here, so it may not be kept under a name."""
    source = code.present(source)
    if is_a(source, *ITERATORS) and not backward:
        return source
    if is_a(source, "range") and not backward:
        return record(source.items, "counting")
    if not is_tuple(source) and not isinstance(source.type, Store):
        raise Unsupported(f"it loops over {described(source)}")
    extent = _extent(code, source)
    first = extent.items[0] if backward else constant(0)
    return record([source, first, extent], "backward" if backward else "forward")


def _extent(code: Emitter, source: Value) -> Value:
    wraps = isinstance(source.type, Store) and source.type.wraps
    head = header(code, source.type, "head") if wraps else "0"  # type: ignore[arg-type]
    return record([length(code, source), integer(head)])


def has_next(code: Emitter, iterator: Value) -> str:
    if is_a(iterator, "zip"):
        more = "true"
        for part in iterator.items:
            more = code.both(more, has_next(code, part))
        return more
    if is_a(iterator, "counting"):
        at, stop, step = iterator.cells
        rising = code.op(f"icmp sgt i64 {step}, 0")
        before, after = (code.op(f"icmp {test} i64 {at}, {stop}") for test in ("slt", "sgt"))
        return code.pick(rising, before, after, "i1")
    source, place, extent = iterator.items
    code.guard(numbers.equal(code, extent, _extent(code, source)))  # it has not changed meanwhile
    if is_a(iterator, "backward"):
        return code.op(f"icmp sgt i64 {place.cells[0]}, 0")
    return code.op(f"icmp slt i64 {place.cells[0]}, {extent.cells[0]}")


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
    following = integer(code.op(f"add i64 {place.cells[0]}, {-1 if backward else 1}"))
    found = _item_at(code, source, (following if backward else place).cells[0])
    return record([source, following, extent], "backward" if backward else "forward"), found
