"""The types that the compiler tells apart. A value is a flat row of 64-bit cells."""

import hashlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np

from rxtrading.core.system.forks import hold_across_forks
from rxtrading.engine.compiler.classes import ObjectLayout, is_record, layout_of
from rxtrading.engine.places import Place
from rxtrading.engine.ring import Ring

# A number whose kind varies is tagged with its index here, which is odd for NumPy's.
KINDS: tuple[type, ...] = (bool, np.bool_, int, np.int64, float, np.float64)
EXACT = 2**53  # below this, a float holds every integer
_LONGEST_RECORD, _DEEPEST_RECORD = 256, 32
_LONGEST_CONSTANT_RECORD = 8
_MOST_OPTIONS = 32


class Unsupported(Exception):
    """The reason why a step stays in Python."""

    place: Place | None = None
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
    """A tuple, a named tuple, or if `cls` is an `ObjectLayout` the fields of an object or a dict.

    If `cls` is a string, it is internal, such as a range or a zip.
    """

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

    @property
    def has_head(self) -> bool:
        """Whether its oldest item may be elsewhere than at the start of its memory."""
        return self.wraps or (self.cls is list and self.area != "constant")


@dataclass(frozen=True, eq=False)
class OneOf(_Interned):
    """One of several texts, or of several stores of one class. Its cell has that one's `tag`."""

    options: frozenset[Static | Store]

    def _slots(self) -> tuple[str, ...]:
        return ("i64",)


Type = Number | Static | Maybe | Record | Store | OneOf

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
    if _family(a) and _family(a) is _family(b):
        both = frozenset(options(a) + options(b))
        return OneOf(both) if len(both) <= _MOST_OPTIONS else CONFLICT
    return CONFLICT


def options(type_: Type) -> list[Any]:
    """Return the types that a `OneOf` chooses from, in a fixed order, or else the type itself."""
    return sorted(type_.options, key=tag) if isinstance(type_, OneOf) else [type_]


def tag(option: Static | Store) -> int:
    """Return the number that stands for a text or a store. That of a local store is negative."""
    if isinstance(option, Store):
        return {"state": 1, "local": -1, "constant": 2**32}[option.area] * (option.number + 1)
    return int.from_bytes(hashlib.sha256(ascii(option.value).encode()).digest()[:8], signed=True)


def is_text(type_: Type) -> bool:
    return _family(type_) is str


def _family(type_: Type) -> type | None:
    """Return the class of a type that can be part of a `OneOf`."""
    first = next(iter(type_.options)) if isinstance(type_, OneOf) else type_
    if isinstance(first, Store):
        return first.cls if first.has_head and first.area != "constant" else None
    return str if isinstance(first, Static) and type(first.value) is str else None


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
        for item in type_.items:
            yield from parts(item)
    else:
        yield from options(type_)


def records_in(type_: Type) -> Iterator[Record]:
    if isinstance(type_, Maybe):
        yield from records_in(type_.inner)
    elif isinstance(type_, Record):
        yield type_
        for item in type_.items:
            yield from records_in(item)


@lru_cache(maxsize=4096)
def stores_in(type_: Type) -> tuple[Store, ...]:
    return tuple(part for part in parts(type_) if isinstance(part, Store))


def type_of(value: Any, stores: list[Any] | None = None, area: str = "state") -> Type:
    """Return the type of a Python value. Append its rings and lists to `stores`."""
    return _NUMBERS.get(type(value)) or _type_of(value, stores, area, {}, 0)


def _type_of(
    value: Any, stores: list[Any] | None, area: str, mutable: dict[int, Any], depth: int
) -> Type:
    """Return `type_of`, and add whatever can change within a state to `mutable`, by its id."""
    kind = type(value)
    if kind in _NUMBERS or value is None:
        return _NUMBERS.get(kind, NONE)
    if id(value) in mutable:
        raise Unsupported(f"its state holds one {kind.__name__} twice")
    is_state = stores is not None and area == "state"
    is_table = area == "constant" and kind is tuple and len(value) > _LONGEST_CONSTANT_RECORD
    is_array = kind is np.ndarray and value.ndim == 1 and value.dtype == np.float64
    if stores is not None and (kind in (Ring, deque, list) or is_array or is_table):
        if is_state:
            mutable[id(value)] = value
        stores.append(value)
        return Store(kind, area, len(stores) - 1)
    if depth < _DEEPEST_RECORD and is_record(kind) and len(value) <= _LONGEST_RECORD:
        return Record(tuple(_type_of(it, stores, area, mutable, depth + 1) for it in value), kind)
    if depth < _DEEPEST_RECORD and (layout := layout_of(value)) and (is_state or layout.frozen):
        if not layout.frozen:
            mutable[id(value)] = value
        within, fields = stores if is_state else None, layout.values(value)
        made = Record(
            tuple(_type_of(it, within, area, mutable, depth + 1) for it in fields), layout
        )
        if is_state or not _obstacle(made, stores=False, text=True):
            return made
    return Static(value)


def common_type(values: Iterable[Any]) -> Type:
    """Return the type that holds all of these values."""
    if not (values := list(values)):
        return NOTHING
    samples = dict(zip(map(type, values), values, strict=True))
    if samples.keys() <= {*KINDS, type(None)}:
        values = list(samples.values())
    elif samples.keys() <= {str, type(None)}:
        values = list(set(values))
    found: Type = NOTHING
    for value in values:
        if (found := join(found, type_of(value))) is CONFLICT:
            break
    return found


def holds_nan(state: Any) -> bool:
    """Return whether there is a NaN anywhere in a state that fits in cells."""
    if isinstance(state, float):
        return bool(state != state)
    if isinstance(state, tuple | list | deque | Ring):
        return any(map(holds_nan, state))
    layout = None if type(state) in KINDS else layout_of(state)
    return layout is not None and any(map(holds_nan, layout.values(state)))


def shape_of(value: Any, area: str = "state") -> Shape:
    stores: list[Any] = []
    return Shape(type_of(value, stores, area), tuple(map(common_type, stores)))


def common_shape(states: Iterable[Any]) -> Shape:
    def wider(a: Shape, b: Shape) -> Shape:
        return Shape(join(a.type, b.type), tuple(map(join, a.items, b.items)))

    return reduce(wider, map(shape_of, states))


def initial_shape(fresh: Callable[[], Any]) -> Shape:
    """Return the shape of the state that `fresh` makes, which each symbol must have to itself."""
    mutable: dict[int, Any] = {}
    stores: list[Any] = []
    type_ = _type_of(fresh(), stores, "state", mutable, 0)
    if mutable:
        try:
            _type_of(fresh(), [], "state", mutable, 0)
        except Unsupported:
            raise Unsupported("its start gives one list or object to every symbol") from None
    return Shape(type_, tuple(map(common_type, stores)))


def check_plain(type_: Type, what: str, *, stores: bool = False, text: bool = False) -> None:
    """Refuse a type that cells cannot hold. `what` is the subject of the message."""
    if obstacle := _obstacle(type_, stores=stores, text=text):
        raise Unsupported(f"{what} {obstacle}")


@lru_cache(maxsize=4096)
def _obstacle(type_: Type, *, stores: bool, text: bool) -> str | None:
    for each in records_in(type_):
        if isinstance(each.cls, str):
            return f"holds {named(each)}"
    for part in parts(type_):
        if part is CONFLICT:
            return "changes between types that do not mix, such as tuples of two lengths"
        if isinstance(part, Store) and not stores:
            return f"holds {named(part)}"
        if isinstance(part, Static) and part not in (NONE, NOTHING):
            kind = type(part.value)
            is_special = issubclass(kind, tuple) and not is_record(kind)
            why = ", which is no plain tuple or named tuple" * is_special
            if not (text and kind is str):
                return f"holds a {kind.__name__}{why}"
    return None


def named(type_: Type) -> str:
    """Return a phrase for a value of this type, to use in a message."""
    if type_ is CONFLICT:
        return "a value whose type varies"
    first = options(without(type_))[0] if type_ != NONE else type_
    if isinstance(first, Static):
        return getattr(first.value, "__name__", None) or f"a {type(first.value).__name__}"
    if isinstance(first, Record) and first.cls == "object":
        return named(first.items[0])
    if isinstance(first, Record | Store):
        cls = first.cls.cls if isinstance(first.cls, ObjectLayout) else first.cls
        return f"a {getattr(cls, '__name__', cls)}"
    return "a number"
