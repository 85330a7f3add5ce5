"""What a step's names, attributes and calls refer to. A call of a Python function is inlined."""

import builtins
import inspect
import math
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace, WrapperDescriptorType
from typing import Any

import numpy as np

from rxtrading.core.state.public_names import is_our_module
from rxtrading.engine.compiler import calls, methods, models, objects, sequences
from rxtrading.engine.compiler.bytecode import CallFrame, InnerFunction
from rxtrading.engine.compiler.classes import (
    declared_layout,
    has_usual_replace,
    is_record,
    member_of,
)
from rxtrading.engine.compiler.emitter import Emitter, Value, constant, described, record
from rxtrading.engine.compiler.frames import Frame
from rxtrading.engine.compiler.iterators import storable
from rxtrading.engine.compiler.shapes import (
    KINDS,
    Record,
    Static,
    Type,
    Unsupported,
    check_plain,
    common_type,
    shape_of,
    stores_in,
    type_of,
)
from rxtrading.engine.compiler.stores import class_of
from rxtrading.engine.places import is_library

_DEEPEST_CALL = 20
_MOST_CALLS = 1500  # each is inlined, so helpers that call helpers multiply
_MISSING = object()
_DATA = (*KINDS, tuple, list, type(None), str)


class Inliner:
    """The `Context` of one translation's frames."""

    def __init__(self, code: Emitter) -> None:
        self.code = code
        self.readers: list[Callable[[], Any]] = []
        """A function for each global or closure variable, which reads its present value."""
        self._constants: dict[Hashable, tuple[Type, int]] = {}
        self._stores: list[Any] = []
        self._cells = self._calls = 0

    def constant(self, key: Hashable, value: Any) -> Value:
        if key not in self._constants:
            earlier = len(self._stores)
            type_ = type_of(value, self._stores, "constant")
            for store, found in zip(stores_in(type_), self._stores[earlier:], strict=True):
                check_plain(
                    items := common_type(found), "an item of a list that it reads", text=True
                )
                self.code.types[store] = items
            self._constants[key] = type_, self._cells
            self._cells += len(type_.slots)
        return self.code.get("$constant", *self._constants[key])

    def _read(self, key: Hashable, read: Callable[[], Any], frame: Frame | None) -> Value:
        """Return a global or closure variable. Users' are read for each burst; ours are fixed."""
        if (value := read()) is _MISSING:
            raise Unsupported(f"{key[-1]} is not defined")  # type: ignore[index]
        if frame and _is_ours(frame.function) and type(value) is not list:
            return constant(value)
        if key not in self._constants:
            self.readers.append(read)
        return self.constant(key, value)

    def outside(self, frame: Frame, name: str) -> Value:
        function = frame.function
        assert isinstance(frame, CallFrame)
        if name in frame.body.co_freevars:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            return self._read((id(cell), name), partial(_contents, cell), frame)
        names = function.__globals__
        read = partial(names.get, name, getattr(builtins, name, _MISSING))
        return self._read((id(names), name), read, frame)

    def entry(self, table: Any, key: Value) -> Value:
        name = objects.key_of(key)
        return self._read((id(table), "entry", name), partial(table.get, name, _MISSING), None)

    def attribute(self, frame: Frame, owner: Value, name: str) -> Value:
        owner = self.code.present(owner)
        type_, layout = owner.type, objects.layout_in(owner.type)
        if class_of(owner):
            return methods.store_attribute(self.code, owner, name)
        if layout and layout.cls is not dict:
            if name in layout.names:
                return objects.field(self.code, owner, name)
            return self._member(frame, owner, layout.cls, name)
        if isinstance(type_, Record) and is_record(type_.cls):
            if name in getattr(type_.cls, "_fields", ()):
                place: int = type_.cls._fields.index(name)
                return owner.items[place]
            if name == "_replace" and has_usual_replace(type_.cls):
                return record([constant(objects.replace_in_tuple), owner], "built-in method")
            return self._member(frame, owner, type_.cls, name)
        if isinstance(type_, Static) and _is_plain_attribute(type_.value, name):
            read = partial(getattr, type_.value, name, _MISSING)
            return self._read((id(type_.value), "attribute", name), read, frame)
        if isinstance(type_, Static) and type(type_.value) is type:
            found = self._declared(type_.value, name)
            if type(found) is FunctionType:
                return constant(found)
            if type(found) in (staticmethod, classmethod):
                return _of_the_class(found, type_.value)
        raise Unsupported(f"it uses .{name} of {described(owner)}")

    def _declared(self, cls: type, name: str) -> Any:
        """Return what a class has under this name, and watch for its being replaced."""
        self._read((id(cls), "member", name), partial(member_of, cls, name), None)
        return member_of(cls, name)

    def _member(self, frame: Frame, owner: Value, cls: type, name: str) -> Value:
        """Return a method, the value of a property, or a constant of the owner's class."""
        if type(member_of(cls, name)) in _DATA:
            read = partial(getattr, cls, name, _MISSING)
            return self._read((id(cls), "attribute", name), read, None)
        found = self._declared(cls, name)
        if type(found) is property:
            return frame.call(found.fget, owner)
        if type(found) is FunctionType:
            return record([constant(found), owner], "method")
        if type(found) in (staticmethod, classmethod):
            return _of_the_class(found, cls)
        raise Unsupported(f"it uses .{name} of {described(owner)}")

    def call(
        self, frame: Frame, callee: Value, values: Sequence[Value], keywords: Mapping[str, Value]
    ) -> Value:
        if sequences.is_a(callee, "method", "built-in method"):
            method, owner = callee.items
            if sequences.is_a(callee, "method"):
                return self.call(frame, method, [owner, *values], keywords)
            return _handled(method.type.value, [frame, owner, *values], keywords, "a method")  # type: ignore[union-attr]
        function = callee.type.value if isinstance(callee.type, Static) else None
        for handlers, first in ((calls.DIRECT, self.code), (methods.FUNCTIONS, frame)):
            if isinstance(function, Hashable) and function in handlers:
                return _handled(handlers[function], [first, *values], keywords, described(callee))
        if len(frame.path) > _DEEPEST_CALL:
            raise Unsupported("its calls go too deep, as in recursion")
        if is_record(function) and function is not tuple:
            given = _bind_arguments(function.__new__, [callee, *values], keywords, constant)
            return record(map(storable, list(given.values())[1:]), function)
        if type(function) is type and declared_layout(function):
            return objects.construct(frame, function, values, keywords)
        if isinstance(function, InnerFunction):
            return _inline_inner(frame, function, values, keywords)
        if type(function) is not FunctionType:
            name = described(callee)
            has_twin = type(function) is np.ufunc and getattr(math, name, None) in calls.DIRECT
            raise Unsupported(f"it calls {name}" + f" of NumPy, and not math.{name}" * has_twin)
        return self._inline(frame, function, values, keywords)

    def _inline(self, frame: Frame, function: Any, values: Any, keywords: Any) -> Value:
        self._calls += 1
        if self._calls > _MOST_CALLS:
            raise Unsupported(f"its helpers come to over {_MOST_CALLS:,} calls")
        if function.__module__ != models.__name__:
            values = list(map(storable, values))
            keywords = {name: storable(value) for name, value in keywords.items()}
        if _is_ours(function):
            given = _bind_arguments(function, values, keywords, constant)
        else:
            if is_library(function.__globals__.get("__name__")):
                raise Unsupported(f"it calls {function.__name__}")
            # A notebook's autoreload swaps the code and the defaults of a function.
            self._read((id(function), "code"), partial(getattr, function, "__code__"), None)

            def default(value: Any) -> Value:
                self._read((id(function), "defaults"), partial(_defaults, function), None)
                return _immutable(value)

            given = _bind_arguments(function, values, keywords, default)
        return CallFrame(frame, function, function.__code__, given).run()


def _of_the_class(method: Any, cls: type) -> Value:
    """Return a static method or a class method, ready to call."""
    function = constant(method.__func__)
    return record([function, constant(cls)], "method") if type(method) is classmethod else function


def _inline_inner(frame: Frame, function: InnerFunction, values: Any, keywords: Any) -> Value:
    body = function.body
    outer = next((each for each in frame.chain() if each.path == function.path), None)
    is_plain = len(values) == body.co_argcount and not body.co_flags & inspect.CO_VARARGS
    if outer is None or keywords or not is_plain:
        raise Unsupported("it calls an inner function other than plainly")
    given = {name: outer.names[name] for name in body.co_freevars if name in outer.names}
    values = values if body.co_varnames[:1] == (".0",) else list(map(storable, values))
    given |= zip(body.co_varnames, values, strict=False)
    return CallFrame(frame, outer.function, body, given).run()


def _handled(handler: methods.Handler, values: Any, keywords: Any, name: str) -> Value:
    """Call a built-in's handler. It takes keywords only if a `/` says where Python's begin."""
    signature = inspect.signature(handler)
    first = next(iter(signature.parameters.values()))
    try:
        signature.bind(*values, **keywords)
        fits = not keywords or first.kind is first.POSITIONAL_ONLY
    except TypeError:
        fits = False
    if not fits:
        raise Unsupported(f"it calls {name} with those arguments")
    return handler(*values, **keywords)


def _bind_arguments(function: Any, values: Any, keywords: Any, default: Any) -> dict[str, Value]:
    signature = inspect.Signature.from_callable(function, follow_wrapped=False)
    try:
        given = signature.bind(*values, **keywords).arguments
    except TypeError:
        raise Unsupported(f"it calls {function.__name__} with the wrong arguments") from None
    bound = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            raise Unsupported(f"{function.__name__} takes **{name}")
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound[name] = record(given.get(name, ()))
        else:
            bound[name] = given[name] if name in given else default(parameter.default)
    return bound


def _immutable(default: Any) -> Value:
    if shape_of(default).items:
        raise Unsupported("it calls a function whose default is a list")
    return constant(default)


def _is_ours(function: Any) -> bool:
    return is_our_module(str(function.__globals__.get("__name__")))


def _is_plain_attribute(owner: Any, name: str) -> bool:
    """Return whether reading the attribute runs no code."""
    if type(owner) in (ModuleType, SimpleNamespace):
        return True
    if not isinstance(type(owner).__getattribute__, WrapperDescriptorType):
        return False
    found = inspect.getattr_static(owner, name, _MISSING)
    return type(found) in _DATA or found is tuple.__new__


def _defaults(function: Any) -> str:
    return sys.intern(repr((function.__defaults__, function.__kwdefaults__)))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING
