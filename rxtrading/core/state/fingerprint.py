"""A parameter's content as a short digest, which is the same in every process.

No private name or attribute of ours goes into a digest, so our code is free to change.
"""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.state.plain import has_saved_name
from rxtrading.core.state.public_names import is_our_module, is_ours, is_public
from rxtrading.core.text import describe

_PYTHON = sys.implementation.cache_tag
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_SCALARS = (type(None), bool, int, float, complex, str, bytes, type(...), range)
_NUMERICAL = {"numpy", "scipy", "pandas", "polars", "numba"}
_SHOWN = 60
_TOO_LONG_TO_WRITE = 10**sys.int_info.default_max_str_digits


class Fingerprint(NamedTuple):
    """What a checkpoint keeps of a parameter, to tell later whether it has changed."""

    shown: str
    digest: str
    python: str
    """The version of Python whose bytecode went into the digest, if any did."""
    unknown: str
    """The type of something in it whose content is hidden, if any."""
    our_class: str | None = None
    """The class of an object of ours in it, other than a record. `None` if that was not noted."""

    def differs_from(self, other: "Fingerprint") -> bool:
        return self.digest != other.digest and not self._has_other_bytecode(other)

    def doubt_beside(self, other: "Fingerprint") -> str | None:
        """Return why the two may be of different values, though they do not differ."""
        if self._has_other_bytecode(other):
            return "its code was compiled by another version of Python"
        return f"its {self.unknown} cannot be compared" if self.unknown else None

    def _has_other_bytecode(self, other: "Fingerprint") -> bool:
        return bool(self.python and other.python) and self.python != other.python


def fingerprint(value: Any) -> Fingerprint:
    """Return the fingerprint of data's content, or of a function's code and what it refers to.

    An object of ours that is no record is taken by what its method `_compared_by` returns.

    >>> fingerprint(np.arange(5000)).differs_from(fingerprint(np.arange(5000).clip(0, 4998)))
    True
    """
    walk = _Walk()
    try:
        digest = walk.digest(value)
    except RecursionError:
        digest, walk.unknown = "", "very deep structure"
    try:
        shown = " ".join(describe(value).split())
    except (RecursionError, ValueError):  # too deep, or an integer of too many digits
        shown = type(value).__name__
    shown = shown if len(shown) <= _SHOWN else f"{shown[:_SHOWN]}..."
    return Fingerprint(shown, digest, walk.python, walk.unknown, walk.our_class)


class _Walk:
    """One pass over a value and all that it refers to."""

    def __init__(self) -> None:
        self.python = self.unknown = self.our_class = ""
        self._users_package: str | None = None
        self._visited: dict[int, tuple[Any, str]] = {}  # a value is kept, so its id is unique

    def digest(self, value: Any) -> str:
        if isinstance(value, np.generic) and type(value.item()) in _SCALARS:
            value = value.item()
        if type(value) is int and abs(value) >= _TOO_LONG_TO_WRITE:
            return _hashed(hex(value).encode())
        if type(value) in _SCALARS:
            return _hashed(value if type(value) is bytes else ascii(value).encode())
        if id(value) not in self._visited:
            self._visited[id(value)] = value, "itself"
            try:
                parts = self._parts(value)
            except RecursionError:
                raise
            except Exception:  # as a lock, a socket or an open file
                parts, self.unknown = [], self.unknown or type(value).__name__
            self._visited[id(value)] = value, _hashed(" ".join(map(self.digest, parts)).encode())
        return self._visited[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if is_ours(kind) and not has_saved_name(kind):
            return self._parts_of_ours(value)
        if kind in (list, tuple):
            return list(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if kind is dict:  # one that is filled from a set has another order in each process
            return sorted(map(self.digest, value.items()))
        if kind is np.ndarray:
            content = value.tolist() if value.dtype.kind in "OT" else value.tobytes()
            return [value.dtype.str, value.shape, content]
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, CodeType):
            self.python = _PYTHON
            return list(_instructions(value))
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if isinstance(value, MethodType):
            return [] if _is_private(value.__func__) else [value.__func__, value.__self__]
        if isinstance(value, partial):
            return [] if _is_private(value.func) else [value.func, value.args, value.keywords]
        if isinstance(value, property):
            return [value.fget]
        for inner in ("py_func", "__wrapped__"):  # numba's functions, and functools'
            if inspect.getattr_static(value, inner, None) is not None:
                return [getattr(value, inner)]
        return _content(value)

    def _parts_of_ours(self, value: Any) -> list[Any]:
        public = [base for base in type(value).__mro__ if is_ours(base) and is_public(base)]
        self.our_class = self.our_class or (public or [type(value)])[0].__name__
        if hasattr(type(value), "_compared_by"):
            return list(value._compared_by())
        if public:
            self.unknown = self.unknown or public[0].__name__
        return list(value) if isinstance(value, tuple) else []

    def _definition(self, value: FunctionType | type) -> list[Any]:
        """Take code of ours and of libraries by its name, so that an upgrade changes nothing."""
        value = vars(value).get("_compared_as", value)
        if _is_private(value):
            return []
        if isinstance(value, type):
            if self._is_library(value.__module__):
                return [value.__qualname__]
            members = {
                name: each for name, each in vars(value).items() if _is_users_member(name, each)
            }
            return [value.__name__, value.__bases__, members]
        home = value.__globals__.get("__name__", "")
        if is_our_module(home):
            return [value.__name__, getattr(value, "__wrapped__", None)]
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        if self._is_library(home):
            return [value.__qualname__, closure]
        defaults = [value.__defaults__, value.__kwdefaults__]
        return [value.__code__, defaults, closure, self._globals_read(value)]

    def _globals_read(self, function: FunctionType) -> dict[str, Any]:
        names: set[str] = set()
        attributes: set[str] = set()
        codes = [function.__code__]
        for code in codes:
            codes += (each for each in code.co_consts if isinstance(each, CodeType))
            steps = dis.get_instructions(code)
            names |= {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
            attributes.update(code.co_names)
        found = _subset(function.__globals__, names)
        for name, module in list(found.items()):
            if isinstance(module, ModuleType) and not self._is_library(module.__name__):
                found[name] = _subset(vars(module), attributes)  # as in `settings.LIMIT`
        return found

    def _is_library(self, module: str) -> bool:
        """Return whether it is a library's. The first other package to be met is the user's."""
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        standard = package in sys.stdlib_module_names and (not file or file.startswith(_INSTALLED))
        if standard or is_our_module(module) or package in _NUMERICAL:
            return True
        if self._users_package is None:
            self._users_package = package
        return package != self._users_package and file.startswith(_INSTALLED)


def _content(value: Any) -> list[Any]:
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(value, "to_numpy"):  # its pickle shows how it was made
        if hasattr(value, "columns"):
            return list(value.items())
        return [getattr(value, "index", None), value.to_numpy()]
    if library in ("polars", "pyarrow"):
        for method in ("to_dicts", "to_list", "to_pylist"):
            if hasattr(value, method):
                return [getattr(value, method)()]
    recipe = value.__reduce_ex__(4)  # what `copy` goes by
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _instructions(code: CodeType) -> Iterator[Any]:
    """Yield what the code does, without its name, comments, docstring or place in a file."""
    yield code.co_argcount, code.co_kwonlyargcount, code.co_exceptiontable
    for step in dis.get_instructions(code):
        if step.opname != "NOP":
            yield step.opname
            if step.opcode in dis.hasconst:
                yield code.co_consts[step.arg or 0]
            else:
                yield step.argval if step.opcode in dis.hasname else step.arg


def _subset(namespace: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: namespace[name] for name in names if name in namespace}


def _is_users_member(name: str, member: Any) -> bool:
    """Return whether a class's member is its author's, and not one that Python keeps for it."""
    if isinstance(member, FunctionType):
        home = member.__globals__.get("__name__", "").partition(".")[0]
        made = member.__code__.co_filename == "<string>" and name.startswith("__")
        return not made and home not in sys.stdlib_module_names
    kept = name.startswith("__") or name == "_abc_impl" or inspect.isdatadescriptor(member)
    return isinstance(member, property) or not kept


def _is_private(definition: Any) -> bool:
    """Return whether it is private to us. The signature of its part then says what it does."""
    return is_ours(definition) and not is_public(definition)


def _hashed(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=12).hexdigest()
