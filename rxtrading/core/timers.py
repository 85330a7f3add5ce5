"""A timer for each slot, as a tree in which every node has the earlier of its children's times.

The timers are the second half of the array, so the root at index 1 has the earliest of all.
Kernels compile `set_timer`, `wake_by` and `first_due` too.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

NOT_DUE = 2**63 - 1


def timers_for(count: int, times: ArrayLike = ()) -> NDArray[np.int64]:
    """Return timers for at least `count` slots, of which the first are set to these `times`."""
    size = 1 << max(count - 1, 0).bit_length()
    timers = np.full(2 * size, NOT_DUE)
    timers[size : size + np.size(times)] = times
    while size := size // 2:
        timers[size : 2 * size] = timers[2 * size : 4 * size].reshape(-1, 2).min(axis=1)
    return timers


def due_times(timers: NDArray[np.int64]) -> NDArray[np.int64]:
    return timers[len(timers) // 2 :]


def set_timer(timers: Any, slot: int, time: int) -> None:
    at = len(timers) // 2 + slot
    while at and timers[at] != time:
        timers[at] = time
        if at > 1:
            time = min(time, timers[at ^ 1])
        at //= 2


def wake_by(timers: Any, slot: int, time: int) -> None:
    """Set a slot's timer, unless it has an earlier one."""
    if time < timers[len(timers) // 2 + slot]:
        set_timer(timers, slot, time)


def first_due(timers: Any) -> int:
    """Return the slot of the earliest timer."""
    at, size = 1, len(timers) // 2
    while at < size:
        at = 2 * at + (timers[2 * at] != timers[at])
    return at - size
