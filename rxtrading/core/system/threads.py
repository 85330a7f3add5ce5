"""The threads among which compiled work is shared."""

import itertools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

from rxtrading.core.errors import ParameterError

_T = TypeVar("_T")
_R = TypeVar("_R")

LIMIT = "RXTRADING_THREADS"
"""The environment variable that sets the number of threads."""

_MOST = 8  # by default. More would mostly wait for memory, or for Python's lock
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_this_thread = threading.local()


def thread_count() -> int:
    """Return how many threads to use: 1 within one of them or a task of Spark, which has a core."""
    tasks = getattr(sys.modules.get("pyspark.taskcontext"), "TaskContext", None)
    if getattr(_this_thread, "is_sharing", False) or (tasks and tasks.get()):
        return 1
    if not (given := os.environ.get(LIMIT)):
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, _cores_of_container(), _MOST)
    if not (given.isdecimal() and 1 <= int(given) <= 256):
        raise ParameterError(f"{LIMIT} must be a whole number from 1 to 256, not {given!r:.40}")
    return int(given)


@cache
def _cores_of_container() -> int:
    with suppress(OSError, ValueError):  # with no limit, the quota is "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return math.ceil(quota / period)
    return _MOST


def in_threads(work: Callable[[_T], _R], items: Iterable[_T], most: int) -> list[_R]:
    """Return `work` of each item, by this thread and up to `most` in all, which end with the call.

    One thread at a time takes the next item. After an error or Ctrl-C none is taken, and the
    earliest item's error is raised.
    """
    if most < 2 or (count := min(thread_count(), most)) < 2:
        return list(map(work, items))
    waiting, places, lock = iter(items), itertools.count(), threading.Lock()
    results, errors = dict[int, _R](), dict[int, BaseException]()

    def take_part() -> None:
        _this_thread.is_sharing, at = True, -1
        try:
            while not errors:
                with lock:
                    at, taken = next(places), list(itertools.islice(waiting, 1))
                if not taken:
                    break
                results[at] = work(taken.pop())
        except BaseException as error:
            errors[at] = error
        finally:
            _this_thread.is_sharing = False

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start, as when Python is exiting
            for _ in range(count - 1):
                (helper := threading.Thread(target=copy_context().run, args=[take_part])).start()
                helpers.append(helper)
        take_part()
    finally:
        for helper in helpers:
            helper.join()
    if errors:
        raise min(errors.items(), key=lambda it: (isinstance(it[1], Exception), it[0]))[1]
    return [results[at] for at in sorted(results)]
