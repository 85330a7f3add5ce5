"""How a burst's rows are shared among lanes and threads. A symbol's rows stay together."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.symbols import Codes
from rxtrading.core.system.threads import thread_count

Shares = Sequence[NDArray[np.int64]]
"""For each thread, the first row of each of its ranges and the one after its last, in turn."""

FEWEST_SHARED_ROWS = 50_000
SHORTEST_SHARED_WORK = 0.012  # seconds. A core that has just woken is slow for the first few
TRIAL = 32  # the part of the rows that one thread does first, to see how long they take
SHORTEST_RANGE = 200  # rows, on average. Threads that wrote closer would fight over cache lines
_GROUP = 8  # lanes, the most that a processor has
_SAMPLE = 8192  # rows


def are_in_step(slots: Codes) -> bool:
    """Return whether most rows come in whole groups of lanes, as when symbols take turns."""
    if len(slots) < _GROUP or not slots.strides[0]:
        return False
    some = slots[max(len(slots) // 2 - _SAMPLE, 0) :][: 2 * _SAMPLE]
    whole = np.flatnonzero(some[: 1 - _GROUP] % _GROUP == 0)
    for lane in range(1, _GROUP):
        whole = whole[some[whole + lane] == some[whole] + lane]
    return _GROUP * len(whole) > len(some) // 2


def shares_of(slots: Codes, symbol_count: int) -> Shares:
    """Return the rows of each thread, or nothing if one thread is better."""
    # No group of lanes is split, since to undo a row writes to all of its group.
    groups = -(-symbol_count // _GROUP)
    for count in range(min(thread_count(), groups), 1, -1):
        cuts = [groups * thread // count * _GROUP for thread in range(1, count)]
        if _ranges(slots[: 2 * _SAMPLE], cuts) and (shares := _ranges(slots, cuts)):
            return shares if shares[1:] else ()
    return ()


def trial_rows(length: int) -> int:
    return length // TRIAL // _GROUP * _GROUP


def pays_to_share(trial_began: float) -> bool:
    """Return whether the rows that are left after the trial take long enough for threads."""
    return (time.thread_time() - trial_began) * TRIAL >= SHORTEST_SHARED_WORK


def _ranges(slots: Codes, cuts: list[int]) -> Shares:
    """Return the rows of the slots between each two cuts, or nothing if they are too scattered."""
    owners = np.zeros(len(slots), np.uint8)
    for cut in cuts:
        owners += (slots >= cut).view(np.uint8)
    changes = np.flatnonzero(owners[1:] != owners[:-1]) + 1
    if len(changes) * SHORTEST_RANGE > len(slots):
        return ()
    ranges = np.column_stack([np.append(0, changes), np.append(changes, len(slots))])
    owners = owners[ranges[:, 0]]
    return [ranges[owners == thread].ravel() for thread in np.unique(owners)]
