"""The fields of an event that a Python condition reads, as far as its bytecode shows."""

import dis
import inspect
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from operator import attrgetter, itemgetter
from types import CodeType, FunctionType
from typing import Any


def fields_read(test: Any) -> set[str]:
    """Return the fields that `test` and the functions it calls read, if their names are constant.

    >>> limits = {"volume": 500}
    >>> sorted(fields_read(lambda bar, so_far: so_far["a"].low > bar["high"] > limits["volume"]))
    ['high', 'low']
    """
    fields: set[str] = set()
    pending, seen, own_package = [test], set(), None
    while pending:
        function = pending.pop()
        if id(function) in seen:
            continue
        seen.add(id(function))
        if isinstance(function, partial):
            pending.append(function.func)
        elif isinstance(function, attrgetter | itemgetter):
            fields.update(name for name in function.__reduce__()[1] if isinstance(name, str))
        elif isinstance(function, FunctionType):
            # Libraries are not followed, nor anything else outside the condition's own package.
            package = str(function.__module__).partition(".")[0]
            if (own_package := own_package or package) == package:
                fields.update(
                    _fields_in_code(function.__code__, {*function.__code__.co_freevars, "self"})
                )
                pending += filter(callable, _values_used_by(function))
        elif inspect.ismethod(function):
            pending.append(function.__func__)
        elif not isinstance(function, type):
            pending.append(inspect.getattr_static(function, "__call__", None))
    return fields


def _fields_in_code(code: CodeType, not_events: set[str]) -> Iterator[str]:
    """Yield attribute names and constant subscripts, except of settings such as `limits.volume`."""
    event = next((name for name in code.co_varnames[: code.co_argcount] if name != "self"), None)
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    of_setting, loaded = False, None
    for this, following in pairwise(steps):
        subscript = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if this.opname == "LOAD_ATTR" and not of_setting:
            yield this.argval
        elif this.opname == "LOAD_CONST" and isinstance(this.argval, CodeType):
            yield from _fields_in_code(this.argval, not_events)
        elif this.opname == "LOAD_CONST" and subscript and loaded and loaded == event:
            yield str(this.argval)
        loaded = None
        if this.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            # From Python 3.13 on, one instruction may load two names.
            loaded = this.argval[-1] if isinstance(this.argval, tuple) else this.argval
        if this.opname != "LOAD_ATTR":
            of_setting = this.opname == "LOAD_GLOBAL" or loaded in not_events


def _values_used_by(function: FunctionType) -> Iterator[Any]:
    yield from map(function.__globals__.get, function.__code__.co_names)
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            continue
