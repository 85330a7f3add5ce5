"""Kernels that run as plain Python at first, so that a short run does not wait for numba."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_WORK_IN_PYTHON: float = 20_000
"""In units of about five microseconds. To load a kernel takes a few times as long."""
_BEFORE_A_FIRST_COMPILE = 30  # times as much, since that takes seconds

_work: Counter[Callable[..., Any]] = Counter()  # of the process, so that short runs add up


class TieredKernel:
    """One run's caller of a kernel, which gives the same results in Python and compiled.

    In Python the kernel gets views of its arrays, through which it reads plain numbers, and a
    record's fields as attributes. It may be given tuples of arrays.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        self._seen: list[tuple[Any, Any]] = []  # the last call's arguments, with their views

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def expect(self, work: int) -> None:
        """Note work that is done or ahead, and compile the kernel if that pays."""
        if self._compiled is None:
            _work[self._function] += work
            if (spent := _work[self._function]) > MOST_WORK_IN_PYTHON:
                compiled, is_cached = _kernel_of(self._function)
                if is_cached or spent > MOST_WORK_IN_PYTHON * _BEFORE_A_FIRST_COMPILE:
                    self._compiled, self._seen = compiled, []

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is not None:
            return self._compiled(*arguments)
        self._seen = [
            seen if seen and seen[0] is each else (each, python_view(each))
            for each, seen in zip_longest(arguments, self._seen)
        ]
        return self._function(*[view for _, view in self._seen])


def python_view(value: Any) -> Any:
    """Return an array, or a tuple of them, in the form that Python indexes most quickly."""
    if type(value) is np.ndarray and value.ndim == 1:
        return value.data if value.dtype.names is None else as_structures(value)
    return (
        tuple.__new__(type(value), map(python_view, value)) if isinstance(value, tuple) else value
    )


def as_structures(records: Any) -> Any:
    """Return a view whose fields are attributes. It is ten times as quick as `np.recarray`."""
    return (_structure_of(records.dtype) * len(records)).from_buffer(records)


def record_of(*names: str) -> np.dtype[Any]:
    """Return the type of a record of integers."""
    return np.dtype([(name, np.int64) for name in names], align=True)


def with_room(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return the array, or a copy padded with zeros, so that its last axis holds `length` items."""
    if length <= (known := array.shape[-1]):
        return array
    longer = np.zeros((*array.shape[:-1], max(length, 2 * known)), array.dtype)
    longer[..., :known] = array
    return longer


_structure_of = cache(np.ctypeslib.as_ctypes_type)


@cache
def _kernel_of(function: Callable[..., Any]) -> tuple[Any, bool]:
    from rxtrading.core.system.compiled import is_compiled, kernel, mark_subroutines  # loads numba

    mark_subroutines(function)
    compiled = kernel(function)
    return compiled, is_compiled(compiled)
