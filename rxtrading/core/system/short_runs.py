"""A kernel that runs as plain Python at first, so that a short run does not wait for numba."""

from collections.abc import Callable
from typing import Any

_MAX_PYTHON_ROWS = 20_000
_compiled: dict[Callable[..., Any], Any] = {}


def for_run(function: Callable[..., Any], rows: int) -> Any:
    """Return `function`, compiled if a run has seen so many rows that this pays."""
    if rows > _MAX_PYTHON_ROWS and function not in _compiled:
        from rxtrading.core.system.compiled import kernel  # loads numba

        _compiled[function] = kernel(function)
    return _compiled.get(function, function)
