"""Rings, deques, lists and arrays in memory, and the log that undoes changes to them.

A store has the variables `data`, `room`, `size`, `count` and `head`. In one that wraps, `head` is
where its next item goes. In a list it is where its first item is, so that dropping that one moves
nothing. A store that runs out of room says so in `full_store`, and the row is retried with more.
"""

from collections.abc import Callable, Hashable
from functools import reduce

import numpy as np

from rxtrading.engine.compiler import numbers
from rxtrading.engine.compiler.emitter import (
    SHARED,
    TABLE,
    AlwaysRaises,
    Emitter,
    Value,
    described,
    integer,
    record,
)
from rxtrading.engine.compiler.shapes import (
    INT,
    NOTHING,
    Number,
    Store,
    Type,
    Unsupported,
    check_plain,
    join,
    options,
    tag,
)

UNLIMITED = 2**62
Span = tuple[str, str]
"""The address of some adjacent items, and how many they are."""

_WORKSPACE = "-1"  # in `full_store`, as is the tag of any local store
_FEW_CELLS = 4  # which are moved sooner one by one than by a call
_NUMPY_FLOAT = Number(frozenset({np.float64}))


def class_of(value: Value) -> type | None:
    """Return the class of a store, or `None` for any other value."""
    first = options(value.type)[0]
    return first.cls if isinstance(first, Store) else None


def local(code: Emitter, site: Hashable, cls: type = list, size: str = str(UNLIMITED)) -> Value:
    """Return an empty store. It ends with its step, so a loop's steps share one scratch array."""
    store, room = Store(cls, "local", code.number(site)), code.load("scratch.room")
    start = code.address("%scratch", code.op("mul", room, code.scratch))
    code.scratch += len(code.type_at(store).slots)
    code.takes_spans = True
    code.store(f"${store.name}.data", start, "i64*")
    header = {"room": room, "head": "0", "count": "0"}
    if store.wraps:
        may_grow = code.op("icmp slt", room, size)
        header |= {"room": code.pick(may_grow, room, size), "size": size, "changes": "0"}
        header["outgrown"] = code.pick(may_grow, room, str(UNLIMITED))
    for name, cell in header.items():
        code.store(f"${store.name}.{name}", cell)
    return Value(store)


class Buffer:
    """Access to a store, or to whichever of several a value stands for. No index is checked."""

    def __init__(self, code: Emitter, value: Value) -> None:
        self.code, self.value = code, value
        self._stores: list[Store] = options(value.type)
        self.cls, self.wraps = self._stores[0].cls, self._stores[0].wraps
        self._spacing = TABLE if all(it.area == "state" for it in self._stores) else SHARED

    @classmethod
    def to_change(cls, code: Emitter, target: Value) -> "Buffer":
        target = code.present(target)
        if not class_of(target) or options(target.type)[0].area == "constant":
            raise Unsupported(f"it changes {described(target)} that is not its state")
        if code.writable is not None and not code.writable.issuperset(options(target.type)):
            raise Unsupported(f"it changes {described(target)} within a generator or a key")
        return cls(code, target)

    def _is(self, store: Store) -> str:
        return self.code.same(self.code.tag(self.value), str(tag(store)))

    def _slides(self) -> bool:
        """Return whether the step ever moves a list's head. If not, it is known to be 0."""
        return any(self.code.type_at((store, "head")) is INT for store in self._stores)

    def get(self, name: str, slot: str = "i64") -> str:
        code, (first, *others) = self.code, self._stores
        if name == "head" and not (self.wraps or self._slides()):
            return "0"
        cell = code.load(f"${first.name}.{name}", slot)
        for store in others:
            cell = code.pick(self._is(store), code.load(f"${store.name}.{name}", slot), cell, slot)
        if name in ("count", "head"):  # knowing that they are small, LLVM drops tests of overflow
            code.effect("assume", code.op("icmp ult", cell, 2**40))
        return cell

    def _set(self, name: str, cell: str) -> None:
        for store in self._stores:
            variable = f"${store.name}.{name}"
            self.code.store(
                variable, self.code.pick(self._is(store), cell, self.code.load(variable))
            )

    def _add(self, name: str, amount: str | int) -> None:
        self._set(name, self.code.op("add", self.get(name), amount))

    def _resize(self, count: str) -> None:
        self._set("count", count)
        if self.wraps:  # a deque's iterator raises after any such change
            self._add("changes", 1)

    def items(self, added: Type = NOTHING) -> Type:
        """Return the type of its items, once it is wide enough for those `added`."""
        found = reduce(join, map(self.code.type_at, self._stores), added)
        for store in self._stores:
            self.code.widen(store, found)
        return found

    def takes_spans_of(self, source: "Buffer") -> bool:
        """Return whether another's items can be copied as they are, with no check of each."""
        is_unchecked = source._stores[0].area == "constant" or source.cls is np.ndarray
        is_alike = self.items(source.items()) == source.items()
        return is_alike and not (is_unchecked and self.code.bars_nan)

    def _cells(self, count: str) -> str:
        return self.code.op("mul", count, len(self.items().slots))

    def _memory(self, place: str) -> str:
        return self.code.address(self.get("data", "i64*"), self._cells(place), self._spacing)

    def _place(self, at: str) -> str:
        code = self.code
        place = code.op("add", self.get("head"), at)
        if not self.wraps:
            return place
        place = code.op("sub", place, self.get("count"))
        wrapped = code.op("add", place, self.get("room"))
        return code.pick(code.op("icmp slt", place, 0), wrapped, place)

    def read(self, at: str) -> Value:
        if (items := self.items()) is NOTHING:
            raise AlwaysRaises
        return self.code.read(self._memory(self._place(at)), items, self._spacing)

    def write(self, at: str, value: Value) -> None:
        self._write(self._place(at), value)

    def _write(self, place: str, value: Value) -> None:
        code, what = self.code, f"an item of its {self.cls.__name__}"
        if self.cls is np.ndarray:
            value = Value(_NUMPY_FLOAT, (code.as_double(numbers.number(code, value, "stores")),))
        check_plain(value.type, what, text=True)
        check_plain(items := self.items(value.type), what, text=True)
        value, address = code.convert(value, items), self._memory(place)
        code.check_kept(value)
        if code.logs_writes and value.cells:
            between = code.op("mul", len(value.cells) - 1, self._spacing.cells)
            self._log(address, code.op("add", between, "%lanes"), move_cells)
        code.write(address, value, self._spacing)

    def _log(self, address: str, cells: str, move: Callable[..., None]) -> None:
        """Log these cells, their address and their number, in case the row is left to Python."""
        if all(store.area == "local" for store in self._stores):
            return
        code, used = self.code, self.code.load("undo.used")
        end = code.op("add", used, cells)
        more = code.op("add", end, 2)
        _need_room(code, code.op("icmp sle", more, code.load("undo.room")), _WORKSPACE)
        log = code.load("undo", "i64*")
        move(code, code.address(log, used), address, cells)
        entry = code.op("ptrtoint", address), cells
        code.write(code.address(log, end), record(map(integer, entry)))
        code.store("undo.used", more)

    def _copy_in(self, place: str, span: Span) -> None:
        code, address, cells = self.code, self._memory(place), self._cells(span[1])
        is_few = code.op("icmp ule", cells, _FEW_CELLS)
        with code.only_if(is_few):
            self._log(address, cells, _move_few)
            _move_few(code, address, span[0], cells)
        with code.only_if(code.negate(is_few)):
            code.spend(cells)
            self._log(address, cells, move_cells)
            move_cells(code, address, span[0], cells)

    def spans(self, start: str, count: str) -> list[Span]:
        """Return where `count` items from `start` on are: in two places, if they wrap around."""
        code, place = self.code, self._place(start)
        code.takes_spans = True
        if not self.wraps:
            return [(self._memory(place), count)]
        first = code.least(count, code.op("sub", self.get("room"), place))
        return [
            (self._memory(place), first),
            (self._memory("0"), code.op("sub", count, first)),
        ]

    def reserve(self, more: str) -> None:
        """Make room at the end of a list, by moving its items to the front if that frees enough."""
        code, count, room = self.code, self.get("count"), self.get("room")
        needed = code.op("add", count, more)
        fits = code.op("icmp sle", self._place(needed), room)
        if not self._slides():
            return _need_room(code, fits, code.tag(self.value))
        with code.only_if(code.negate(fits), rare=True):
            ample = code.op("add", needed, code.op("lshr", count, 2))
            _need_room(code, code.op("icmp sle", ample, room), code.tag(self.value))
            self._copy_in("0", *self.spans("0", count))
            self._set("head", "0")

    def append_spans(self, spans: list[Span]) -> None:
        """Add items of its own type to a list that has room for them."""
        for span in spans:
            self._copy_in(self._place(self.get("count")), span)
            self._add("count", span[1])

    def append(self, value: Value) -> None:
        code, count = self.code, self.get("count")
        if not self.wraps:
            self.reserve("1")
            self.write(count, value)
            return self._add("count", 1)
        self._check_outgrown()
        self._write(head := self.get("head"), value)
        head, room = code.op("add", head, 1), self.get("room")
        self._set("head", code.pick(code.same(head, room), "0", head))
        has_room = code.op("icmp slt", count, room)
        self._resize(code.pick(has_room, code.op("add", count, 1), count))

    def _check_outgrown(self) -> None:
        has_room = self.code.op("icmp slt", self.get("count"), self.get("outgrown"))
        _need_room(self.code, has_room, self.code.tag(self.value))

    def append_left(self, value: Value) -> None:
        """Add an oldest item to a deque. A full one drops its newest."""
        self._check_outgrown()
        with self.code.only_if(self.code.same(self.get("count"), self.get("room"))):
            self.drop_newest()
        self._resize(self.code.op("add", self.get("count"), 1))
        self.write("0", value)

    def drop_newest(self) -> None:
        """Drop the last item of a deque that has one."""
        self.code.shrinking.update(self._stores)
        fewer = self.code.op("sub", self.get("count"), 1)
        self._set("head", self._place(fewer))
        self._resize(fewer)

    def shorten(self, most: str) -> None:
        """Leave `most` items at most: the newest if it wraps, and the first of a list."""
        self.code.shrinking.update(self._stores)
        self._resize(self.code.least(most, self.get("count")))

    def insert(self, at: str, value: Value) -> None:
        code = self.code
        self.reserve("1")
        after = self.spans(at, code.op("sub", self.get("count"), at))
        self._copy_in(self._place(code.op("add", at, 1)), *after)
        self.write(at, value)
        self._add("count", 1)

    def remove(self, start: str, count: str) -> None:
        """Take `count` items out of a list, by moving the fewer of those on either side."""
        code = self.code
        for store in self._stores:
            code.widen((store, "head"), INT)
        left, stop = (
            code.op("sub", self.get("count"), count),
            code.op("add", start, count),
        )
        after = code.op("sub", left, start)
        front = code.op("icmp ult", start, after)
        moved = self.spans(code.pick(front, "0", stop), code.pick(front, start, after))
        self._copy_in(self._place(code.pick(front, count, start)), *moved)
        self._add("head", code.pick(front, count, "0"))
        self._resize(left)


def _need_room(code: Emitter, has_room: str, which: str) -> None:
    with code.only_if(code.negate(has_room), rare=True):
        code.write(code.load("full_store", "i64*"), integer(which))
        raise AlwaysRaises


def move_cells(code: Emitter, target: str, source: str, cells: str) -> None:
    code.effect("move", target, source, code.op("mul", cells, 8))


def _move_few(code: Emitter, target: str, source: str, cells: str) -> None:
    """Move up to `_FEW_CELLS` with no branch on how many, which the processor would mispredict."""
    is_empty, spare = code.same(cells, "0"), code.load("full_store", "i64*")
    target, source = (code.pick(is_empty, spare, each, "i64*") for each in (target, source))
    last = code.greatest(code.op("sub", cells, 1), "0")
    places = [code.least(str(at), last) for at in range(_FEW_CELLS)]
    for place, cell in [(place, code.word(source, place)) for place in places]:
        code.write(code.address(target, place), integer(cell))
