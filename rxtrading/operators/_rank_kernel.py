"""Windows, and places within groups, in compiled passes."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel


@kernel
def number_windows(ends: Any, symbols: Any) -> tuple[Any, bool]:
    """Equal numbers for neighbours of one end, and whether all rise by end and then by symbol."""
    windows, is_in_order = np.zeros(len(ends), np.int64), True
    for row in range(1, len(ends)):
        is_new = ends[row] != ends[row - 1]
        windows[row] = windows[row - 1] + is_new
        is_in_order &= ends[row] > ends[row - 1] if is_new else symbols[row] > symbols[row - 1]
    return windows, is_in_order


@kernel
def places(order: Any, values: Any, groups: Any, group_count: int) -> Any:
    """Each row's place in its group, from 1, when taken in `order`. Ties share the first."""
    found = np.empty(len(values))
    seen, place = np.zeros(group_count), np.zeros(group_count)
    latest = np.full(group_count, np.nan)
    for row in order:
        group = groups[row]
        seen[group] += 1
        if values[row] != latest[group]:
            latest[group], place[group] = values[row], seen[group]
        found[row] = place[group]
    return found
