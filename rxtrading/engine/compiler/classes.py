"""Which of a user's classes the compiler can see through."""

import dataclasses
from dataclasses import dataclass
from functools import lru_cache
from types import MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from rxtrading.engine.places import is_library

_MOST_FIELDS = 256
_HOOKS = {"__getattribute__", "__getattr__", "__setattr__", "__new__", "__del__"}
_MISSING = object()


@dataclass(frozen=True)
class ObjectLayout:
    """The fields of an object, or the keys of a dict."""

    cls: Any
    names: tuple[str, ...]
    frozen: bool = False

    def values(self, instance: Any) -> list[Any]:
        if self.cls is dict:
            return list(instance.values())
        return [getattr(instance, name) for name in self.names]

    def build(self, values: tuple[Any, ...]) -> Any:
        """Return an instance with these values. The user's constructor is not run."""
        fields = dict(zip(self.names, values, strict=True))
        if self.cls in (dict, SimpleNamespace):
            return self.cls(**fields)
        instance = object.__new__(self.cls)
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
        return instance


def layout_of(instance: Any) -> ObjectLayout | None:
    """Return the layout of a dict with text for keys, or of an object of a plain class."""
    kind: Any = type(instance)
    if kind is dict or kind is SimpleNamespace:
        layout = ObjectLayout(kind, tuple(instance if kind is dict else vars(instance)))
    elif declared := declared_layout(kind):
        names = tuple(dict.fromkeys([*declared.names, *getattr(instance, "__dict__", ())]))
        if not all(_is_stored(kind, name) and hasattr(instance, name) for name in names):
            return None
        layout = ObjectLayout(kind, names, declared.frozen)
    else:
        return None
    is_plain = 0 < len(layout.names) <= _MOST_FIELDS and set(map(type, layout.names)) == {str}
    return layout if is_plain else None


@lru_cache(maxsize=1024)
def declared_layout(kind: Any) -> ObjectLayout | None:
    """Return the fields that a user's class declares, unless it changes how fields behave."""
    if type(kind) is not type or kind is object:
        return None
    names = [each.name for each in dataclasses.fields(kind)] if is_dataclass(kind) else []
    for base in kind.__mro__[:-1]:
        hooks = _HOOKS & vars(base).keys()
        if is_library(base.__module__) or not all(is_generated(vars(base)[it]) for it in hooks):
            return None
        if hooks and not (hooks == {"__setattr__"} and _is_frozen(base) and _is_frozen(kind)):
            return None
        names += [name for name, it in vars(base).items() if type(it) is MemberDescriptorType]
    return ObjectLayout(kind, tuple(dict.fromkeys(names)), _is_frozen(kind))


def is_dataclass(kind: Any) -> bool:
    return "__dataclass_params__" in vars(kind)


def _is_frozen(kind: Any) -> bool:
    return is_dataclass(kind) and bool(kind.__dataclass_params__.frozen)


def _is_stored(kind: type, name: str) -> bool:
    """Return whether an instance keeps this attribute itself, with no property in the way."""
    found = type(member_of(kind, name))
    return found is MemberDescriptorType or not hasattr(found, "__get__")


def member_of(kind: type, name: str) -> Any:
    """Return what a class or its bases have under this name, without binding it."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _MISSING)


def is_generated(method: Any) -> bool:
    """Return whether `@dataclass` wrote this method."""
    code = getattr(method, "__code__", None)
    return code is not None and code.co_qualname.startswith("__create_fn__.")


def is_record(kind: Any) -> bool:
    """Return whether `kind` is `tuple`, or a named tuple that behaves just as one."""
    return kind is tuple or (type(kind) is type and _is_plain_named_tuple(kind))


class _Sample(NamedTuple):
    field: int


# What every named tuple has, and what compiled code has no use for. `copy` adds `__slotnames__`.
_USUAL = {*vars(_Sample), "__str__", "__format__", "__hash__", "__reduce__", "__slotnames__"}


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


def has_usual_replace(kind: Any) -> bool:
    """Return whether a named tuple's `_replace` is the one that it was made with."""
    return all(
        getattr(getattr(kind, name, None), "__code__", None) is getattr(_Sample, name).__code__
        for name in ("_replace", "_make")
    )
