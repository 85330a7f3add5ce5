"""The packing of Python values into 64-bit cells, and the table of a step's states."""

import math
import struct
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.engine.compiler.classes import ObjectLayout, layout_of
from rxtrading.engine.compiler.shapes import (
    EXACT,
    FLOAT,
    INT,
    KINDS,
    Maybe,
    Number,
    OneOf,
    Record,
    Shape,
    Static,
    Store,
    Type,
    options,
    stores_in,
    tag,
)
from rxtrading.engine.compiler.stores import UNLIMITED
from rxtrading.engine.ring import Ring

_ROOM_AT_ONCE = 512  # items. A longer ring is allocated as it fills
_LEAST_ROOM = 8
_FEW = 16  # values, which are packed sooner one by one than as columns
_LARGEST_TABLE = 2**27  # cells. Python gives each symbol only the room that it needs


class PackError(Exception):
    """A value does not fit the cells that the compiled code has for it."""


class Codec:
    """The conversion between the values of one type and their cells."""

    def __init__(self, type_: Type) -> None:
        self.type, self.width = type_, len(type_.slots)
        self.layout = struct.Struct("".join("d" if s == "double" else "q" for s in type_.slots))
        names: dict[str, Any] = {"new": tuple.__new__, "KINDS": KINDS}
        cells = (f"cells[{at}]" for at in count())
        self.decode: Callable[..., Any] = eval(
            f"lambda cells, stores=(): {_expression(type_, cells.__next__, names)}", names
        )

    def pack(self, values: Iterable[Any], stores: list[Any] | None = None) -> NDArray[np.int64]:
        """Return the cells of all `values`, end to end. Append their stores to `stores`."""
        values = list(values)
        if (self.type == FLOAT or len(values) > _FEW) and (columns := _columns(self.type, values)):
            return np.stack(columns, 1).ravel() if columns[1:] else columns[0]
        packed = []
        for value in values:
            cells: list[Any] = []
            _flatten(self.type, value, cells, [] if stores is None else stores, set())
            packed.append(self.layout.pack(*cells))
        return np.frombuffer(b"".join(packed), np.int64)

    def unpack(self, cells: NDArray[np.int64], length: int) -> list[Any]:
        if self.type == FLOAT:
            return cells.view(np.float64).ravel().tolist()
        rows = self.layout.iter_unpack(cells.tobytes()) if self.width else [()] * length
        return list(map(self.decode, rows))


codec = lru_cache(maxsize=1024)(Codec)


def _expression(type_: Type, cell: Callable[[], str], names: dict[str, Any]) -> str:
    """Return a Python expression that builds a value of this type from its cells."""

    def named(value: Any) -> str:
        names[name := f"name{len(names)}"] = value
        return name

    if isinstance(type_, Maybe):
        return f"(None if {cell()} else {_expression(type_.inner, cell, names)})"
    if isinstance(type_, Record):
        items = "".join(f"{_expression(item, cell, names)}, " for item in type_.items)
        if isinstance(type_.cls, ObjectLayout):
            return f"{named(type_.cls.build)}(({items}))"
        return f"({items})" if type_.cls is tuple else f"new({named(type_.cls)}, ({items}))"
    if isinstance(type_, Store):
        return f"stores[{type_.number}]"
    if isinstance(type_, Static):
        return named(type_.value)
    if isinstance(type_, OneOf):
        return f"{named({tag(each): each.value for each in options(type_)})}[{cell()}]"
    value, (kind, *others) = cell(), type_.kinds
    if others:
        return f"KINDS[{cell()}]({value})"
    return value if kind in (int, float) else f"{named(kind)}({value})"


def _columns(type_: Type, values: Sequence[Any]) -> list[NDArray[np.int64]] | None:
    """Return an array for each cell, if the values are all floats, integers or tuples of those."""
    kinds = set(map(type, values))
    if type_ == FLOAT and kinds <= {float}:
        return [np.array(values, np.float64).view(np.int64)]
    if type_ == INT and kinds == {int} and max(map(abs, values)) < 2**63:
        return [np.array(values, np.int64)]
    if not (isinstance(type_, Record) and type_.cls is tuple and kinds == {tuple}):
        return None
    if set(map(len, values)) != {len(type_.items)}:
        return None
    columns = []
    for at, item in enumerate(type_.items):
        if not (found := _columns(item, [each[at] for each in values])):
            return None
        columns += found
    return columns


def _flatten(type_: Type, value: Any, cells: list[Any], stores: list[Any], seen: set[int]) -> None:
    """Append to `cells` and `stores`. `seen` has the ids of what can change: none may recur."""
    kind = type(value)
    if isinstance(type_, Number):
        is_float = type_.slots[0] == "double"
        if kind not in type_.kinds or (
            kind in (int, np.int64) and abs(int(value)) >= (EXACT if is_float else 2**63)
        ):
            raise PackError
        cells.append(float(value) if is_float else int(value))
        if len(type_.kinds) > 1:
            cells.append(KINDS.index(kind))
    elif isinstance(type_, Maybe):
        cells.append(value is None)
        if value is None:
            cells += [0] * len(type_.inner.slots)
        else:
            _flatten(type_.inner, value, cells, stores, seen)
    elif isinstance(type_, Record) and isinstance(layout := type_.cls, ObjectLayout):
        if layout_of(value) != layout or id(value) in seen:
            raise PackError
        if not layout.frozen:
            seen.add(id(value))
        for item, part in zip(type_.items, layout.values(value), strict=True):
            _flatten(item, part, cells, stores, seen)
    elif isinstance(type_, Record):
        if kind is not type_.cls or len(value) != len(type_.items):
            raise PackError
        for item, part in zip(type_.items, value, strict=True):
            _flatten(item, part, cells, stores, seen)
    elif isinstance(type_, Store):
        if kind is not type_.cls or (type_.area == "state" and id(value) in seen):
            raise PackError
        seen.add(id(value))
        stores.append(value)
    elif Static(value) not in options(type_):
        raise PackError
    elif isinstance(type_, OneOf):
        cells.append(tag(Static(value)))


class PackedValue(NamedTuple):
    """One value: its cells, and the length and cells of each of its stores."""

    cells: NDArray[np.int64]
    stores: list[tuple[int, NDArray[np.int64]]]

    @property
    def key(self) -> list[Any]:
        """What is equal for equal values."""
        return [self.cells.tobytes(), *((length, it.tobytes()) for length, it in self.stores)]


class CellTable:
    """Values of one shape, with a row for each symbol.

    A row of `cells` has the value's own cells and then, for each store, its head and the number
    of its items. The items are in an array of their own, which grows as needed. Rows are in groups
    of `lanes`: the first axis of each array counts the groups, and the last the lanes.
    """

    def __init__(self, shape: Shape, first: Any, lanes: int = 1) -> None:
        self._codec, self._stores = codec(shape.type), stores_in(shape.type)
        self._items, self._lanes = list(map(codec, shape.items)), lanes
        found: list[Any] = []
        self._codec.pack([first], found)
        self._sizes = list(map(_size_of, found))
        self.first = self.pack(first)
        self._starts_empty = not any(map(len, found))
        self.length = 0
        self.cells = np.zeros((0, self._codec.width + 2 * len(found), lanes), np.int64)
        self._first_cells = np.append(self.first.cells, np.zeros(2 * len(found), int))[:, None]
        rooms = [size if size <= _ROOM_AT_ONCE else 0 for size in self._sizes]
        # A list just after a ring tends to be as long.
        self._data = [
            np.zeros((0, room or max(before, _LEAST_ROOM), item.width, lanes), np.int64)
            for before, room, item in zip([0, *rooms], rooms, self._items, strict=False)
        ]

    @property
    def arrays(self) -> list[NDArray[np.int64]]:
        return [self.cells, *self._data]

    def arguments(self) -> list[int]:
        """Return the loop's arguments for this table. They change when it grows."""
        arguments = [id(self.cells)]
        for data, size in zip(self._data, self._sizes, strict=True):
            arguments += [id(data), data.shape[1], size]
        return arguments

    def pack(self, value: Any) -> PackedValue:
        found: list[Any] = []
        cells = self._codec.pack([value], found)
        if list(map(_size_of, found)) != self._sizes:
            raise PackError
        pairs = zip(self._items, found, strict=True)
        return PackedValue(cells, [(len(store), item.pack(store)) for item, store in pairs])

    def extend(self, length: int) -> None:
        """Add rows with the initial value, up to `length`."""
        if length > len(self.cells) * self._lanes:
            groups = max(-(-length // self._lanes), len(self.cells) * 3 // 2)
            self._check(groups * sum(math.prod(data.shape[1:]) for data in self._data))
            self.cells, *self._data = (_zero_padded(each, groups) for each in self.arrays)
        if length > self.length:
            self.make_room(self.first)
            self.write(np.arange(self.length, length), self.first)
            self.length = length

    def reset(self) -> None:
        """Give every row the initial value again."""
        if self._starts_empty:
            self.cells[:] = self._first_cells
        else:
            self.write(np.arange(self.length), self.first)

    @property
    def turns(self) -> list[int]:
        """The sizes of its rings, if it also has a list, which then tends to go round with them."""
        rings = [size for size in self._sizes if size != UNLIMITED]
        return rings if len(rings) < len(self._sizes) else []

    def rotated_to_head(self) -> list[NDArray[np.int64]]:
        """Return copies of the `arrays`, with each store turned so that its first head is 0."""
        cells, found = self.cells.copy(), []
        for at, data in enumerate(self._data):
            heads = cells[:, self._codec.width + 2 * at]
            found.append(np.roll(data, -(head := int(heads[0, 0])), axis=1))
            heads -= head
        return [cells, *found]

    def keep(self, rows: NDArray[Any]) -> None:
        """Keep these rows alone. The arrays stay where they are."""
        for array in self.arrays:
            array[self._place(np.arange(len(rows)))] = array[self._place(rows)]
        self.length = len(rows)

    def _place(self, rows: Any) -> Any:
        """Return the index of a row, or of an array of them, in any of the `arrays`."""
        if self._lanes == 1:
            return rows, ..., 0
        return rows // self._lanes, ..., rows % self._lanes

    def make_room(self, packed: PackedValue) -> None:
        """Widen the stores until `packed` fits."""
        for at, (length, _) in enumerate(packed.stores):
            if self._data[at].shape[1] < length:
                self.widen(at, length)

    def widen(self, at: int, length: int = 0) -> None:
        """Give a store twice the room that it has, or that `length` items take."""
        groups, room, width, lanes = self._data[at].shape
        wider = min(self._sizes[at], 2 * max(room, length))
        self._check(groups * wider * width * lanes)
        data = np.zeros((groups, wider, width, lanes), np.int64)
        for row in range(self.length):
            items = self._items_at(at, row)
            data[self._place(row)][: len(items)] = items
        header = self.cells[:, self._codec.width + 2 * at :]
        self._data[at], header[:, 0] = data, header[:, 1] * self._stores[at].wraps

    def write(self, rows: int | NDArray[Any], packed: PackedValue) -> None:
        place, headers = self._place(rows), list[int]()
        for store, data, (length, items) in zip(
            self._stores, self._data, packed.stores, strict=True
        ):
            data[:, :length][place] = items.reshape(length, data.shape[2])
            headers += length % data.shape[1] if store.wraps else 0, length
        self.cells[place] = [*packed.cells.tolist(), *headers]

    def read(self, rows: Sequence[int]) -> list[Any]:
        decode, unpack = self._codec.decode, self._codec.layout.unpack_from
        data = self.cells[self._place(np.asarray(rows, np.intp))].tobytes()
        size, places = 8 * self.cells.shape[1], range(len(self._stores))
        if not self._stores:
            return [decode(unpack(data, at * size)) for at in range(len(rows))]
        return [
            decode(unpack(data, at * size), [self._store(place, row) for place in places])
            for at, row in enumerate(rows)
        ]

    def _items_at(self, at: int, row: int) -> NDArray[np.int64]:
        place = self._place(row)
        head, length = self.cells[place][self._codec.width + 2 * at :][:2].tolist()
        data: NDArray[np.int64] = self._data[at][place]
        if not self._stores[at].wraps:
            return data[head : head + length]
        if head >= length:
            return data[head - length : head]
        return np.concatenate([data[head - length :], data[:head]])

    def _store(self, at: int, row: int) -> Any:
        cells, cls, size = self._items_at(at, row), self._stores[at].cls, self._sizes[at]
        values = self._items[at].unpack(cells, len(cells))
        if cls is Ring:
            return Ring(size, values)
        if cls is deque:
            return deque(values, None if size == UNLIMITED else size)
        return np.array(values, np.float64) if cls is np.ndarray else values

    @staticmethod
    def _check(cells: int) -> None:
        if cells > _LARGEST_TABLE:
            raise PackError


class Workspace:
    """The memory that a loop needs within one row: for local stores, and to undo its writes."""

    def __init__(self, width: int, room: int = _ROOM_AT_ONCE) -> None:
        """`width` is the number of cells that one item of each local store takes."""
        self._width = width
        self._allocate(room)

    def empty_like(self) -> "Workspace":
        return Workspace(self._width, self._memory[-1])

    def _allocate(self, room: int) -> None:
        if room * (4 + self._width) > _LARGEST_TABLE // 2:
            raise PackError
        self._memory = np.empty(4 * room, np.int64), np.empty(room * self._width, np.int64), room

    def arguments(self) -> tuple[int, ...]:
        log, scratch, room = self._memory
        return id(log), len(log), scratch.ctypes.data, room

    def widen(self) -> None:
        self._allocate(2 * self._memory[-1])


def _zero_padded(array: NDArray[np.int64], rows: int) -> NDArray[np.int64]:
    padded = np.zeros((rows, *array.shape[1:]), np.int64)
    padded[: len(array)] = array
    return padded


def _size_of(store: Any) -> int:
    if isinstance(store, Ring):
        return store.size
    if isinstance(store, np.ndarray):
        if store.ndim != 1 or store.dtype != np.float64:
            raise PackError
        return len(store)
    size = getattr(store, "maxlen", None)
    if size == 0:
        raise PackError
    return size or UNLIMITED
