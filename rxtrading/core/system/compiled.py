"""The decorator of every compiled kernel. Only kernels import it, since it loads numba."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload

from rxtrading.core.system.callbacks import call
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
    return njit(signature, cache=cached, nogil=True, no_cfunc_wrapper=True)(function)


def is_compiled(compiled: Any) -> bool:
    """Return whether a kernel has been compiled, in this process or in an earlier one."""
    if compiled.signatures or not (folder := compiled.stats.cache_path):
        return bool(compiled.signatures)
    function = compiled.py_func
    return any(
        Path(folder).glob(f"{Path(function.__code__.co_filename).stem}.{function.__name__}-*.nbi")
    )


def subroutine(function: Callable[..., Any], *, inline: bool = False) -> Any:
    """Mark a function that only kernels call, and that makes no array.

    It is compiled with its caller, and does not count references to the arrays that it is given.
    """
    compiled = njit(_nrt=False, forceinline=inline, no_cpython_wrapper=True, no_cfunc_wrapper=True)(
        function
    )
    # Python can still call it. `register_jitable` would compile it anew for each kind of caller.
    vars(function).update(compiled=compiled, _numba_type_=compiled._numba_type_)
    return function


def mark_subroutines(function: Any) -> None:
    """Mark the functions that it calls as subroutines, and those that they call."""
    for called in map(function.__globals__.get, function.__code__.co_names):
        is_ours = isinstance(called, FunctionType) and called is not call
        if is_ours and not hasattr(called, "compiled"):
            mark_subroutines(subroutine(called, inline=True))


@intrinsic  # type: ignore[untyped-decorator]
def _call_address(_: Any, address: Any, argument: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        function = ir.FunctionType(ir.IntType(64), [ir.IntType(64)])
        return builder.call(builder.inttoptr(given[0], function.as_pointer()), [given[1]])

    return types.int64(types.int64, types.int64), generate


overload(call)(
    lambda function, argument: lambda function, argument: _call_address(function, argument)
)


@cache
def _may_use(folder: Path) -> bool:
    if not (private := is_private(folder, [file.name for file in folder.glob("*.nb[ci]")])):
        warn_of_shared_cache(folder)
    return private
