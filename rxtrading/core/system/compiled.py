"""The decorator of every compiled kernel. Only kernels import it, since it loads numba."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from rxtrading.core.system.forks import hold_across_forks
from rxtrading.core.system.ownership import is_private, warn_of_shared_cache

hold_across_forks(global_compiler_lock)


def kernel(function: Callable[..., Any], signature: Any = None) -> Any:
    """Compile `function`, now for a `signature` or else when called, and cache it if possible.

    numba renews the cache only when the kernel's own file changes: see tests/test_kernels.py.
    """
    try:
        cached = _may_use(Path(FunctionCache(function).cache_path))
    except (RuntimeError, OSError):  # no folder can be written, as in a read-only container
        cached = False
    return njit(signature, cache=cached, nogil=True)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Mark a function that only kernels call, and that makes no array.

    It is compiled with its caller, and does not count references to the arrays that it is given.
    """
    return register_jitable(_nrt=False)(function)


@cache
def _may_use(folder: Path) -> bool:
    if not (private := is_private(folder, [file.name for file in folder.glob("*.nb[ci]")])):
        warn_of_shared_cache(folder)
    return private
