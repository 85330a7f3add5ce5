"""The decorator of every compiled kernel. Only kernels import it, since it loads numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], signature: Any = None) -> Any:
    """Compile `function`, now for a `signature` or else when called, and cache it if possible.

    numba renews the cache only when the kernel's own file changes: see tests/test_kernels.py.
    """
    try:
        return njit(signature, cache=True, nogil=True)(function)
    except RuntimeError:  # no folder can be written, as in a read-only container
        return njit(signature, nogil=True)(function)
