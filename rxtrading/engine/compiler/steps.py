"""The translation of one step to LLVM text, for given types of its state and arguments."""

import builtins
import inspect
import logging
import sys
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType, ModuleType, SimpleNamespace, WrapperDescriptorType
from typing import Any, NamedTuple

import numpy as np

from rxtrading.engine.compiler import calls, models, sequences
from rxtrading.engine.compiler.bytecode import CallFrame, InnerFunction, storable
from rxtrading.engine.compiler.emitter import (
    AlwaysRaises,
    Emitter,
    Value,
    constant,
    described,
    record,
)
from rxtrading.engine.compiler.shapes import (
    KINDS,
    NONE,
    Maybe,
    Number,
    Record,
    Shape,
    Static,
    Store,
    Type,
    Unsupported,
    check_plain,
    common_type,
    is_record,
    optional,
    shape_of,
    stores_in,
    type_of,
)

_NEWEST_PYTHON = (3, 15)  # the latest whose bytecode is known here
MOST_VARIABLES = 10_000  # of a step, and unshared ones of a loop. Each may take a word of stack
_ATTEMPTS, _DEEPEST_CALL, _REMEMBERED = 40, 12, 2000
_MISSING = object()
_PLAIN_KINDS = {np.float64: float, np.bool_: bool}


class Specialization(NamedTuple):
    """Everything that a translation depends on, except the step's globals and closure."""

    function: Static
    state: Shape | None
    inputs: tuple[Type | None, ...]
    """For each argument after the state: its type, or `None` for a parameter."""
    parameters: Shape
    lenient: bool = False
    repeatable: bool = False
    finite: bool = False


@dataclass(frozen=True, eq=False)
class StepCode:
    """A translated step. It reads `$state`, `$constant`, `$input`, and sets `$state`, `$output`."""

    text: str
    variables: dict[str, str]
    externals: dict[str, str]
    state: Shape | None
    constants: Shape
    """The shape of its parameters, followed by the values that `outside` reads."""
    outside: tuple[Callable[[], Any], ...]
    """A function for each global or closure variable, which reads its present value."""
    output: Type
    finite: bool
    """Whether its output needs no check."""
    loops: bool
    work: int
    scratch: int

    @property
    def has_constants(self) -> bool:
        return bool(self.constants.type.slots or self.constants.items)


_translated: dict[Specialization, StepCode] = {}


def translate(specialization: Specialization, parameters: tuple[Any, ...]) -> StepCode:
    """Return the step's code, from the cache if possible, or raise `Unsupported`."""
    step = _translated.get(specialization)
    is_stale = step and step.outside and constants_shape(parameters, step.outside) != step.constants
    if step is None or is_stale:
        if sys.version_info[:2] > _NEWEST_PYTHON:
            _warn_of_newer_python()
            raise Unsupported("this Python is newer than the compiler")
        if len(_translated) >= _REMEMBERED:
            _translated.clear()
        step = _translated[specialization] = _translate_to_fixpoint(specialization, parameters)
    return step


@cache
def _warn_of_newer_python() -> None:
    logging.getLogger("rxtrading").warning(
        "indicators compile only up to Python %d.%d, so here they are far slower", *_NEWEST_PYTHON
    )


def constants_shape(parameters: tuple[Any, ...], outside: Iterable[Callable[[], Any]]) -> Shape:
    stores: list[Any] = []
    values = (*parameters, *(read() for read in outside))
    types = [type_of(value, stores, "constant") for value in values]
    return Shape(Record(tuple(types)), tuple(map(common_type, stores)))


def _translate_to_fixpoint(specialization: Specialization, parameters: tuple[Any, ...]) -> StepCode:
    """Translate the step again and again, until none of its types has to be widened."""
    earlier = Emitter()
    types = earlier.types
    if (state := specialization.state) is not None:
        check_plain(state.type, "its state", stores=True)
        types["state"] = state.type
        for store, items in zip(stores_in(state.type), state.items, strict=True):
            check_plain(items, f"an item of its {store.cls.__name__}")
            types[store] = items
    for _ in range(_ATTEMPTS):
        attempt = _Translation(specialization, parameters, earlier)
        step = attempt.run()
        if attempt.code.converged:
            if step is None:
                raise Unsupported("it raises whatever it is given")
            if len(step.variables) > MOST_VARIABLES:
                raise Unsupported("it has too many values for the stack")
            return step
    raise Unsupported("the types of its values do not settle")


class _Translation:
    def __init__(self, specialization: Specialization, parameters: Any, earlier: Emitter) -> None:
        self.code, self._request, self._parameters = Emitter(earlier), specialization, parameters
        self.code.logs_writes = not specialization.repeatable
        self._outside: list[Callable[[], Any]] = []
        self._constants: dict[Hashable, tuple[Type, int]] = {}
        self._stores: list[Any] = []
        self._cells = 0

    def run(self) -> StepCode | None:
        code, specialization = self.code, self._request
        parameters = iter([self._constant(at, each) for at, each in enumerate(self._parameters)])
        values = [
            next(parameters) if given is None else code.get(f"$input{at}", given)
            for at, given in enumerate(specialization.inputs)
        ]
        places = [at for at, given in enumerate(specialization.inputs) if given is not None]
        if not specialization.lenient:
            missing = "false"
            for at in places:
                missing = code.either(missing, code.is_none(values[at]))
                values[at] = values[at].inner
            code.branch(code.negate(missing), "$called", "$passed", likely=True)
            code.begin("$passed")
            code.carry("output", constant(None))
            code.jump("$ended")
            code.begin("$called")
        try:
            code.carry("output", self._plain(self._output_of(values)))
        except AlwaysRaises:
            return None
        code.jump("$ended")
        code.begin("$ended")
        output = code.fetch("output")
        check_plain(output.type, "its output")
        output = code.convert(output, optional(output.type))
        code.put("$output", output)

        state = None
        if specialization.state is not None:
            type_ = code.types["state"]
            state = Shape(type_, tuple(code.types[store] for store in stores_in(type_)))
        constants = constants_shape(self._parameters, self._outside)
        parts = (code.variables, code.externals, state, constants, tuple(self._outside))
        needs = (code.loops, code.work, code.scratch)
        return StepCode("\n".join(code.lines), *parts, output.type, specialization.finite, *needs)

    def _output_of(self, values: list[Value]) -> Value:
        code, function = self.code, Value(self._request.function)
        if self._request.state is None:
            return self.call(None, function, values, ())
        before = code.get("$state", code.type_at("state"))
        returned = code.present(self.call(None, function, [before, *values], ()))
        if not sequences.is_tuple(returned) or len(returned.items) != 2:
            raise Unsupported("it does not always return (state, output) of the same types")
        after, output = returned.items
        is_local = isinstance(after.type, Store) and after.type.area == "local"
        if is_local and before.type == Store(list, "state", 0):  # copy it over the old one
            sequences.shorten(code, before, constant(0))
            self.call(None, constant(models.extend), [before, after], ())
            after = before
        after = code.widened("state", after)
        check_plain(after.type, "its state", stores=True)
        if _fixed_stores(after.type) != stores_in(self._request.state.type) or (
            stores_in(after.type) != stores_in(self._request.state.type)
        ):
            raise Unsupported("it does not keep the rings and lists that it started with")
        code.put("$state", after)
        return output

    def _plain(self, value: Value) -> Value:
        """Return an output with NumPy's numbers turned into Python's own."""
        code, absent, inner = self.code, self.code.is_none(value), value.inner
        if not isinstance(inner.type, Number):
            return value
        type_ = Number(frozenset(_PLAIN_KINDS.get(kind, kind) for kind in inner.type.kinds))
        kind = code.kind(inner)
        for numpy, python in _PLAIN_KINDS.items():
            if numpy in inner.type.kinds:
                is_numpy = code.op(f"icmp eq i64 {kind}, {KINDS.index(numpy)}")
                kind = code.pick(is_numpy, str(KINDS.index(python)), kind)
        return Value(Maybe(type_, NONE), (absent, *(inner.cells[0], kind)[: len(type_.slots)]))

    def _constant(self, key: Hashable, value: Any) -> Value:
        if key not in self._constants:
            earlier = len(self._stores)
            type_ = type_of(value, self._stores, "constant")
            for store, found in zip(stores_in(type_), self._stores[earlier:], strict=True):
                check_plain(items := common_type(found), "an item of a list that it reads")
                self.code.types[store] = items
            self._constants[key] = type_, self._cells
            self._cells += len(type_.slots)
        return self.code.get("$constant", *self._constants[key])

    def _read(self, key: Hashable, read: Callable[[], Any], frame: CallFrame | None) -> Value:
        """Return a global or closure variable. Users' are read for each burst; ours are fixed."""
        if (value := read()) is _MISSING:
            raise Unsupported(f"{key[-1]} is not defined")  # type: ignore[index]
        if frame is not None and _is_ours(frame.function) and type(value) is not list:
            return constant(value)
        if key not in self._constants:
            self._outside.append(read)
        return self._constant(key, value)

    def outside(self, frame: CallFrame, name: str) -> Value:
        function = frame.function
        if name in frame.body.co_freevars:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            return self._read((id(cell), name), partial(_contents, cell), frame)
        names = function.__globals__
        read = partial(names.get, name, getattr(builtins, name, _MISSING))
        return self._read((id(names), name), read, frame)

    def entry(self, table: Any, key: Value) -> Value:
        name = key.type.value if isinstance(key.type, Static) else None
        if type(name) is not str:
            raise Unsupported("it looks something up in a dict")
        return self._read((id(table), "entry", name), partial(table.get, name, _MISSING), None)

    def attribute(self, owner: Value, name: str, frame: CallFrame) -> Value:
        owner = self.code.present(owner)
        type_ = owner.type
        if isinstance(type_, Store):
            return calls.store_attribute(self.code, type_, name)
        if isinstance(type_, Record) and name in getattr(type_.cls, "_fields", ()):
            return sequences.item(self.code, owner, constant(type_.cls._fields.index(name)))
        if isinstance(type_, Static) and _is_plain_attribute(type_.value, name):
            read = partial(getattr, type_.value, name, _MISSING)
            return self._read((id(type_.value), "attribute", name), read, frame)
        raise Unsupported(f"it uses .{name} of {described(owner)}")

    def call(
        self, frame: CallFrame | None, callee: Value, values: list[Value], names: Any
    ) -> Value:
        def inline(function: Any, *given: Value) -> Value:
            return self.call(frame, constant(function), list(given), ())

        split = len(values) - len(names)
        values, keywords = values[:split], dict(zip(names, values[split:], strict=True))
        if sequences.is_a(callee, "method"):
            method, owner = callee.items
            handler = partial(method.type.value, self.code, inline, owner)  # type: ignore[union-attr]
            return _call_handler(handler, values, keywords, callee)
        function = callee.type.value if isinstance(callee.type, Static) else None
        if isinstance(function, Hashable) and function in calls.DIRECT:
            handler = partial(calls.DIRECT[function], self.code)
            return _call_handler(handler, values, keywords, callee)
        if isinstance(function, Hashable) and function in calls.LOOPING:
            handler = partial(calls.LOOPING[function], self.code, inline)
            return _call_handler(handler, values, keywords, callee)
        if is_record(function) and function is not tuple:
            given = _bind_arguments(function.__new__, [callee, *values], keywords, constant)
            return record(list(given.values())[1:], function)
        if frame and len(frame.path) > _DEEPEST_CALL:
            raise Unsupported("its calls go too deep, as in recursion")
        if isinstance(function, InnerFunction) and frame and function.path == frame.path:
            body = function.body
            if keywords or len(values) != body.co_argcount or body.co_flags & inspect.CO_VARARGS:
                raise Unsupported("it calls an inner function other than plainly")
            given = {name: frame.names[name] for name in body.co_freevars if name in frame.names}
            values = values if body.co_varnames[:1] == (".0",) else list(map(storable, values))
            given |= zip(body.co_varnames, values, strict=False)
            return CallFrame(self, frame.function, body, given, frame).run()
        if type(function) is not FunctionType:
            raise Unsupported(f"it calls {described(callee)}")
        return self._inline(frame, function, values, keywords)

    def _inline(self, frame: CallFrame | None, function: Any, values: Any, keywords: Any) -> Value:
        if function.__module__ != models.__name__:
            values = list(map(storable, values))
        if _is_ours(function):
            given = _bind_arguments(function, values, keywords, constant)
        else:
            if str(function.__module__).partition(".")[0] in ("numpy", *sys.stdlib_module_names):
                raise Unsupported(f"it calls {function.__name__}")
            # A notebook's autoreload swaps the code and the defaults of a function.
            self._read((id(function), "code"), partial(getattr, function, "__code__"), None)

            def default(value: Any) -> Value:
                self._read((id(function), "defaults"), partial(_defaults, function), None)
                return _immutable(value)

            given = _bind_arguments(function, values, keywords, default)
        return CallFrame(self, function, function.__code__, given, frame).run()


def _call_handler(handler: Any, values: Any, keywords: Any, callee: Value) -> Value:
    allowed = calls.ALLOWED_KEYWORDS.get(getattr(callee.type, "value", None), set())
    try:
        inspect.signature(handler).bind(*values, **keywords)
    except TypeError:
        keywords = None
    if keywords is None or not keywords.keys() <= allowed:
        raise Unsupported(f"it calls {described(callee)} with those arguments")
    result: Value = handler(*values, **keywords)
    return result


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


def _fixed_stores(type_: Type) -> tuple[Store, ...]:
    """Return the stores that a value of this type always has."""
    if isinstance(type_, Record):
        return tuple(store for item in type_.items for store in _fixed_stores(item))
    return (type_,) if isinstance(type_, Store) else ()


def _is_ours(function: Any) -> bool:
    return str(function.__globals__.get("__name__")).startswith("rxtrading.")


def _is_plain_attribute(owner: Any, name: str) -> bool:
    """Return whether reading the attribute runs no code."""
    if type(owner) in (ModuleType, SimpleNamespace):
        return True
    if not isinstance(type(owner).__getattribute__, WrapperDescriptorType):
        return False
    found = inspect.getattr_static(owner, name, _MISSING)
    return type(found) in (*KINDS, tuple, list, type(None), str) or found is tuple.__new__


def _defaults(function: Any) -> str:
    return sys.intern(repr((function.__defaults__, function.__kwdefaults__)))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING
