"""The types that the compiler tells apart. A value is a flat row of 64-bit cells."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from rxtrading.core.system.forks import hold_across_forks
from rxtrading.engine.ring import Ring

# A number whose kind varies is tagged with its index here. Arithmetic gives the later kind.
KINDS: tuple[type, ...] = (np.bool_, bool, int, float, np.float64)
EXACT = 2**53  # below this, a float holds every integer
_LONGEST_RECORD, _DEEPEST_RECORD = 256, 32
_LONGEST_CONSTANT_RECORD = 8


class Unsupported(Exception):
    """The reason why a step stays in Python."""

    place: tuple[str, int] | None = None
    """The file and line that could not be compiled, if known."""


class _Interned:
    """A base whose equal instances are one object, since types are compared for every burst."""

    _made: ClassVar[WeakValueDictionary[tuple[Any, ...], Any]] = WeakValueDictionary()
    _lock = hold_across_forks(threading.RLock())
    slots: tuple[str, ...]
    """The machine type of each cell."""

    def __new__(cls, *parts: Any) -> Self:
        key = (cls, *parts, tuple) if cls is Record and len(parts) == 1 else (cls, *parts)
        with cls._lock:
            made: Self | None = cls._made.get(key)
            if made is None:
                made = super().__new__(cls)
                cls.__init__(made, *parts)
                vars(made)["slots"] = made._slots()
                cls._made[key] = made
        return made

    def _slots(self) -> tuple[str, ...]:
        return ()


@dataclass(frozen=True, eq=False)
class Number(_Interned):
    """A number of one of these `kinds`. If there are several, a second cell says which."""

    kinds: frozenset[type]

    def _slots(self) -> tuple[str, ...]:
        machine = "double" if self.kinds & {float, np.float64} else "i64"
        return (machine,) if len(self.kinds) == 1 else (machine, "i64")


@dataclass(frozen=True, eq=False)
class Static:
    """One object that is known at compile time: `None`, a text, a function or a module."""

    value: Any
    slots = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and (
            self.value is other.value
            or (type(self.value) is type(other.value) is str and self.value == other.value)
        )

    def __hash__(self) -> int:
        return hash(self.value) if type(self.value) is str else id(self.value)


@dataclass(frozen=True, eq=False)
class Maybe(_Interned):
    """An `inner` value or, where the first cell is set, the `other`: `NONE` or `UNBOUND`."""

    inner: "Type"
    other: Static

    def _slots(self) -> tuple[str, ...]:
        return ("i1", *self.inner.slots)


@dataclass(frozen=True, eq=False)
class Record(_Interned):
    """A tuple or named tuple. If `cls` is a string, it is internal, such as a range or a zip."""

    items: tuple["Type", ...]
    cls: Any = tuple

    def _slots(self) -> tuple[str, ...]:
        return tuple(slot for item in self.items for slot in item.slots)


@dataclass(frozen=True, eq=False)
class Store(_Interned):
    """A ring, deque, list or array. It is mutable, so its type says where it is kept."""

    cls: type
    area: str  # "state", "constant" or "local"
    number: int

    @property
    def name(self) -> str:
        return f"{self.area}{self.number}"

    @property
    def wraps(self) -> bool:
        return self.cls in (Ring, deque)


Type = Number | Static | Maybe | Record | Store

NONE = Static(None)
UNBOUND = Static(object())
CONFLICT = Static(object())
"""The type of a value that differs between branches in a way that cells cannot hold."""
NOTHING = Static(object())
"""The type of no value at all, such as the items of a store that has always been empty."""
_NUMBERS = {kind: Number(frozenset({kind})) for kind in KINDS}
BOOL, INT, FLOAT = _NUMBERS[bool], _NUMBERS[int], _NUMBERS[float]
FLOATS, BOOLS = Maybe(FLOAT, NONE), Maybe(BOOL, NONE)
FLAT = (FLOATS, BOOLS)
"""The types whose columns hold floats with NaN for `None`, and not rows of cells."""


class Shape(NamedTuple):
    """A type, with the type of the items of each of its stores."""

    type: Type
    items: tuple[Type, ...] = ()


@lru_cache(maxsize=4096)
def join(a: Type, b: Type) -> Type:
    """Return the narrowest type that holds the values of both."""
    if a is b or b is NOTHING or a == b:
        return a
    if a is NOTHING:
        return b
    if a is CONFLICT or b is CONFLICT:
        return CONFLICT
    for other in (UNBOUND, NONE):
        left, right = without(a, other), without(b, other)
        if left is not a or right is not b:
            inner = join(left, right)
            return inner if inner is CONFLICT else Maybe(inner, other)
    if isinstance(a, Number) and isinstance(b, Number):
        return Number(a.kinds | b.kinds)
    both_records = isinstance(a, Record) and isinstance(b, Record)
    if both_records and (a.cls, len(a.items)) == (b.cls, len(b.items)):  # type: ignore[union-attr]
        return Record(tuple(map(join, a.items, b.items)), a.cls)  # type: ignore[union-attr]
    return CONFLICT


def without(type_: Type, other: Static = NONE) -> Type:
    """Return the type with `other`, by default `None`, taken out of it."""
    if isinstance(type_, Maybe) and type_.other == other:
        return type_.inner
    return NOTHING if type_ == other else type_


def optional(inner: Type) -> Type:
    return join(inner, NONE)


def parts(type_: Type) -> Iterator[Type]:
    """Yield the numbers, static objects and stores in a type."""
    if isinstance(type_, Maybe):
        yield from parts(type_.inner)
    elif isinstance(type_, Record):
        if isinstance(type_.cls, str):
            yield CONFLICT
        for item in type_.items:
            yield from parts(item)
    else:
        yield type_


@lru_cache(maxsize=4096)
def stores_in(type_: Type) -> tuple[Store, ...]:
    return tuple(part for part in parts(type_) if isinstance(part, Store))


def type_of(
    value: Any, stores: list[Any] | None = None, area: str = "state", depth: int = 0
) -> Type:
    """Return the type of a Python value. Append its rings and lists to `stores`."""
    kind = type(value)
    if kind in _NUMBERS:
        return _NUMBERS[kind]
    is_table = area == "constant" and kind is tuple and len(value) > _LONGEST_CONSTANT_RECORD
    is_array = kind is np.ndarray and value.ndim == 1 and value.dtype == np.float64
    if stores is not None and (kind in (Ring, deque, list) or is_array or is_table):
        if area == "state" and any(value is each for each in stores):
            raise Unsupported("its state holds one list or ring twice")
        stores.append(value)
        return Store(kind, area, len(stores) - 1)
    if is_record(kind) and len(value) <= _LONGEST_RECORD and depth < _DEEPEST_RECORD:
        return Record(tuple(type_of(item, stores, area, depth + 1) for item in value), kind)
    return NONE if value is None else Static(value)


def is_record(kind: Any) -> bool:
    """Return whether `kind` is `tuple`, or a named tuple that behaves just as one."""
    return kind is tuple or (type(kind) is type and _is_plain_named_tuple(kind))


class _Sample(NamedTuple):
    field: int


# What every named tuple has, and the special methods that compiled code has no use for.
_USUAL = {*vars(_Sample), "__str__", "__format__", "__hash__", "__reduce__"}


@lru_cache(maxsize=1024)
def _is_plain_named_tuple(kind: Any) -> bool:
    own = vars(kind)
    fields, new = own.get("_fields"), getattr(kind.__new__, "__code__", None)
    if kind.__bases__ != (tuple,) or type(fields) is not tuple or new is None:
        return False
    special = (own[name] for name in own.keys() - _USUAL if name.startswith("__"))
    places = tuple(range(len(fields)))
    numbered = tuple.__new__(kind, places)
    return (
        new.co_names == _Sample.__new__.__code__.co_names
        and all(isinstance(member, str | int | tuple | dict) for member in special)
        and all(type(own.get(name)) is type(_Sample.field) for name in fields)
        and tuple(getattr(numbered, name) for name in fields) == places
    )


def common_type(values: Iterable[Any]) -> Type:
    """Return the type that holds all of these values."""
    values = list(values)
    samples = dict(zip(map(type, values), values, strict=True))
    if samples.keys() <= {*KINDS, type(None)}:
        values = list(samples.values())
    found: Type = NOTHING
    for value in values:
        if (found := join(found, type_of(value))) is CONFLICT:
            break
    return found


def shape_of(value: Any, area: str = "state") -> Shape:
    stores: list[Any] = []
    return Shape(type_of(value, stores, area), tuple(map(common_type, stores)))


def common_shape(states: Iterable[Any]) -> Shape:
    def wider(a: Shape, b: Shape) -> Shape:
        return Shape(join(a.type, b.type), tuple(map(join, a.items, b.items)))

    return reduce(wider, map(shape_of, states))


@lru_cache(maxsize=4096)
def check_plain(type_: Type, what: str, *, stores: bool = False) -> None:
    """Refuse a type that cells cannot hold. `what` is the subject of the message."""
    for part in parts(type_):
        if part is CONFLICT:
            raise Unsupported(f"{what} is not always a number, None, or a tuple of one length")
        if isinstance(part, Store) and not stores:
            raise Unsupported(f"{what} holds a {part.cls.__name__}")
        if isinstance(part, Static) and part not in (NONE, NOTHING):
            kind = type(part.value)
            is_special = issubclass(kind, tuple) and not is_record(kind)
            why = ", which is no plain tuple or named tuple" * is_special
            raise Unsupported(f"{what} holds a {kind.__name__}{why}")
