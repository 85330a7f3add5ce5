"""State as plain data: what JSON can hold, with tags for the types that JSON lacks.

A tag is an object with one key, such as `tuple`, `set`, `deque`, `array` or `record`. An object
that is in two places is written once and then as `same`, so that it comes back as one. State that
holds itself, or an array beside a view of it, is refused. Loading imports no module and calls no
constructor of the user's.
"""

import base64
import dataclasses
import sys
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import cached_property
from types import MemberDescriptorType
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from rxtrading.core.errors import StateError
from rxtrading.core.state.public_names import is_our_module, is_ours, load_public_classes

_Class = TypeVar("_Class", bound=type)

_SCALARS = frozenset({type(None), bool, int, float, str})
_ALWAYS_PLAIN = _SCALARS - {int}
_UNREADABLE = object()
_DEEPEST = 100  # so that JSON and the decoder stay within Python's limit on recursion
_LONGEST_INTEGER = 2000  # bits. Python may be set to refuse an integer of 641 decimal digits
_IMMUTABLE = (int, tuple, frozenset, str, bytes, Decimal, date, timedelta, Enum, np.generic)
_classes_by_name: dict[str, type] = {}
_names_by_class: dict[type, str] = {}
renamed_classes: dict[str, str] = {}
"""For the name that an earlier release gave to a class: its name now. The migrations fill it."""


def saved_as(name: str) -> Callable[[_Class], _Class]:
    """Name a class of ours in saved state. Without a name it cannot be saved.

    The name and the class's attributes are then stored data: to change them takes a migration.
    """

    def register(cls: _Class) -> _Class:
        _classes_by_name[name] = cls
        _names_by_class[cls] = name
        return cls

    return register


def has_saved_name(cls: type) -> bool:
    return cls in _names_by_class


def class_saved_as(name: str) -> Any:
    """Return the class that has this name in saved state, or `None`.

    A user's class is named `module:Class`. Saved state never makes us import the user's module.
    """
    name = renamed_classes.get(name, name)
    module, _, path = name.partition(":")
    if not path:
        if name not in _classes_by_name:
            load_public_classes()
        return _classes_by_name.get(name)
    found: Any = None if is_our_module(module) else sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def to_plain(value: Any) -> Any:
    """Return a deep copy of `value` made of lists, scalars and one-key dicts that name a type.

    >>> to_plain((1.5, deque([2], maxlen=3)))
    {'tuple': [1.5, {'deque': [[2], 3]}]}
    >>> to_plain([[1]] * 2)
    [[1], {'same': 0}]
    """
    return Encoder().encode(value)


def from_plain(plain: Any) -> Any:
    """Return the value that `to_plain` was given."""
    return Decoder().decode(plain)


class Encoder:
    """A writer of plain data. It numbers mutable objects, and writes a repeat as its number."""

    def __init__(self) -> None:
        self._numbers: dict[int, int | None] = {}
        self._kept: list[Any] = []  # so that no id is used again
        self._depth = 0

    @property
    def count(self) -> int:
        """How many objects it has numbered."""
        return len(self._kept)

    def encode(self, value: Any) -> Any:
        first = len(self._kept)
        (plain,) = self.each([value])
        arrays = {id(each): each for each in self._kept[first:] if type(each) is np.ndarray}
        if any(id(array.base) in arrays and array.flags.writeable for array in arrays.values()):
            raise StateError(
                "state that holds an array and a view of it cannot be saved: "
                "keep a copy or an index in place of the view"
            )
        return plain

    def each(self, values: Any) -> list[Any]:
        if self._depth > _DEEPEST:
            raise StateError(
                f"state that is nested over {_DEEPEST} deep cannot be saved: "
                "keep a chain of values in one list or deque"
            )
        self._depth += 1
        plain = [
            item
            if type(item) in _ALWAYS_PLAIN
            or (type(item) is int and item.bit_length() <= _LONGEST_INTEGER)
            else self._one(item)
            for item in values
        ]
        self._depth -= 1
        return plain

    def pairs(self, mapping: Any) -> list[Any]:
        return [self.each(mapping), self.each(mapping.values())]

    def _one(self, value: Any) -> Any:
        is_numpy = isinstance(value, np.generic) and value.dtype.kind not in "mM"
        if is_numpy and type(item := value.item()) in _SCALARS:
            # A number keeps its type, since NumPy's divide by zero and round in their own way.
            return item if type(item) is str else {"numpy": [value.dtype.str, item]}
        if isinstance(value, _IMMUTABLE):
            return self._tagged(value)
        if id(value) in self._numbers:
            if (number := self._numbers[id(value)]) is None:
                raise StateError(f"a {type(value).__name__} that holds itself cannot be saved")
            return {"same": number}
        self._numbers[id(value)] = None
        plain = self.each(value) if type(value) is list else self._tagged(value)
        self._numbers[id(value)] = len(self._kept)
        self._kept.append(value)
        return plain

    def _tagged(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        if kind in _CODECS:
            tag, encode, _ = _CODECS[kind]
            return {tag: encode(self, value)}
        name = _names_by_class.get(kind, f"{kind.__module__}:{kind.__qualname__}")
        if kind in _names_by_class or not ("<locals>" in name or is_ours(kind)):
            if isinstance(value, Enum):
                return {"record": [name, value.name]}
            if isinstance(value, tuple) and hasattr(value, "_fields"):
                return {"record": [name, self.each(tuple.__iter__(value))]}
            if dataclasses.is_dataclass(value):
                return {"record": [name, self.pairs(_attributes(value))]}
            if kind in _names_by_class and isinstance(value, str):
                return {"record": [name, self.each(value.__getnewargs__())]}
            if kind in _names_by_class:
                return {"record": [name, self.pairs(vars(value))]}
        raise StateError(
            f"state of type {kind.__qualname__} cannot be saved: keep it in numbers, text, lists, "
            "tuples, dicts, sets, deques, arrays, or named tuples and dataclasses of a module"
        )


class Decoder:
    """A reader of what one `Encoder` wrote, which it must be given in the same order."""

    def __init__(self) -> None:
        self._numbered: list[Any] = []

    def decode(self, plain: Any) -> Any:
        try:
            return self._one(plain)
        except RecursionError:
            raise StateError("the saved state is nested too deep to be read") from None

    def skip(self, plain: Any, count: int) -> None:
        """Pass over a value whose classes may be gone. After it, the encoder had this `count`."""
        with suppress(StateError):
            self.decode(plain)
        self._numbered += [_UNREADABLE] * (count - len(self._numbered))

    def _one(self, plain: Any) -> Any:
        if type(plain) is list:
            value = self.each(plain)
        elif type(plain) is dict:
            ((tag, body),) = plain.items()
            if tag == "same":
                if self._numbered[body] is _UNREADABLE:
                    raise StateError("the saved state shares an object with a part that is gone")
                return self._numbered[body]
            value = self._record(*body) if tag == "record" else _DECODERS[tag](self, body)
        else:
            return plain
        if not isinstance(value, _IMMUTABLE):
            self._numbered.append(value)
        return value

    def each(self, items: list[Any]) -> list[Any]:
        return [item if type(item) in _SCALARS else self._one(item) for item in items]

    def mapping(self, body: list[Any]) -> dict[Any, Any]:
        return dict(zip(*map(self.each, body), strict=True))

    def _record(self, name: str, body: Any) -> Any:
        """Return a record of the class `name`. A user's constructor is never run."""
        cls = class_saved_as(name)
        if isinstance(cls, type):
            changed = StateError(f"the saved state holds a {name}, which has changed since")
            if issubclass(cls, Enum):
                if body not in cls.__members__:
                    raise changed
                return cls[body]
            if issubclass(cls, tuple) and hasattr(cls, "_make"):
                if len(body) != len(cls._fields):  # type: ignore[attr-defined]
                    raise changed
                return tuple.__new__(cls, self.each(body))
            if issubclass(cls, str) and cls in _names_by_class:
                return cls(*self.each(body))
            if dataclasses.is_dataclass(cls) or name in _classes_by_name:
                record: Any = object.__new__(cls)
                for field, value in (_defaults(cls) | self.mapping(body)).items():
                    object.__setattr__(record, field, value)
                return record
        raise StateError(f"the saved state holds a {name}, which this program has not defined")


def _attributes(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields that are set. A user's may have attributes beside them."""
    kind, names = type(record), [each.name for each in dataclasses.fields(record)]
    if not is_ours(kind):
        members = {name: it for base in kind.__mro__[::-1] for name, it in vars(base).items()}
        names += [name for name, it in members.items() if type(it) is MemberDescriptorType]
        names += getattr(record, "__dict__", ())
        names = [name for name in names if not isinstance(members.get(name), cached_property)]
    return {name: getattr(record, name) for name in names if hasattr(record, name)}


def _defaults(cls: type) -> dict[str, Any]:
    """Return values for the fields that a dataclass of ours may have gained since it was saved."""
    fields = dataclasses.fields(cls) if is_ours(cls) and dataclasses.is_dataclass(cls) else ()
    return {it.name: it.default_factory() for it in fields if callable(it.default_factory)}


def _encode_array(_: Encoder, array: Any) -> list[Any]:
    if array.dtype.kind not in "biuf":
        raise StateError(f"an array of {array.dtype} cannot be saved: use a list")
    return [array.dtype.str, list(array.shape), base64.b64encode(array.tobytes()).decode()]


def _decode_array(_: Decoder, body: list[Any]) -> Any:
    dtype, shape, data = body
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()


def _write_datetime(moment: datetime) -> str:
    """Write the zone's name too, since an offset alone would not follow summer time."""
    zone = moment.tzinfo.key if isinstance(moment.tzinfo, ZoneInfo) else None
    return f"{moment.isoformat()} {zone}" if zone else moment.isoformat()


def _read_datetime(text: str) -> datetime:
    stamp, _, zone = text.partition(" ")
    moment = datetime.fromisoformat(stamp)
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


_Codec = tuple[str, Callable[[Encoder, Any], Any], Callable[[Decoder, Any], Any]]


def _simple(tag: str, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> _Codec:
    return tag, lambda _, value: write(value), lambda _, body: read(body)


def _collection(kind: type) -> _Codec:
    return kind.__name__, Encoder.each, lambda decoder, body: kind(decoder.each(body))


_CODECS: dict[type, _Codec] = {
    **{kind: _collection(kind) for kind in (tuple, set, frozenset)},
    dict: ("dict", Encoder.pairs, Decoder.mapping),
    Counter: ("counter", Encoder.pairs, lambda decoder, body: Counter(decoder.mapping(body))),
    deque: (
        "deque",
        lambda encoder, ring: [encoder.each(ring), ring.maxlen],
        lambda decoder, body: deque(decoder.each(body[0]), body[1]),
    ),
    np.ndarray: ("array", _encode_array, _decode_array),
    bytes: _simple("bytes", lambda data: base64.b64encode(data).decode(), base64.b64decode),
    int: _simple("int", hex, lambda text: int(text, 16)),
    Decimal: _simple("decimal", str, Decimal),
    date: _simple("date", date.isoformat, date.fromisoformat),
    datetime: _simple("datetime", _write_datetime, _read_datetime),
    timedelta: _simple(
        "timedelta",
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda body: timedelta(*body),
    ),
}
_DECODERS = {tag: decode for tag, _, decode in _CODECS.values()}
_DECODERS["numpy"] = lambda _, body: np.dtype(body[0]).type(body[1])
