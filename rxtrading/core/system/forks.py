"""A fork waits for the threads that compile, since its child could never free their locks."""

import importlib
import logging  # noqa: F401
import os
import sys
import threading
from typing import Any, TypeVar

_Lock = TypeVar("_Lock")

_locks: list[Any] = []
_forking = threading.local()


def hold_across_forks(lock: _Lock) -> _Lock:
    """Have a fork take this reentrant lock. Its holder must not wait for another of these."""
    _locks.append(lock)
    return lock


def _acquire_locks() -> None:
    _forking.held = []
    # The compiler and the kernels load on first use. A second import waits for one under way.
    for name in list(sys.modules):
        if name.startswith("rxtrading."):
            importlib.import_module(name)
    # llvmlite's lock comes last. A thread takes it outside the others too, to free what it made.
    llvm = getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None)
    for lock in [*_locks, llvm._lock._lock] if llvm is not None else _locks:
        lock.acquire()
        _forking.held.append(lock)


def _release_locks() -> None:
    for lock in _forking.held:
        lock.release()


# Hooks run latest first. `logging` is imported above, so its lock is still free while ours waits.
if sys.platform != "win32":
    os.register_at_fork(
        before=_acquire_locks, after_in_parent=_release_locks, after_in_child=_release_locks
    )
