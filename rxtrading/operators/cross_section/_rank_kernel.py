"""The compiled kernels that number windows and rank values within groups."""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel


@kernel
def number_windows(ends: Any, symbols: Any) -> tuple[Any, bool]:
    """Number each run of equal ends, and say whether rows are sorted by end and symbol."""
    windows, is_in_order = np.zeros(len(ends), np.int64), True
    for row in range(1, len(ends)):
        is_new = ends[row] != ends[row - 1]
        windows[row] = windows[row - 1] + is_new
        is_in_order &= ends[row] > ends[row - 1] if is_new else symbols[row] > symbols[row - 1]
    return windows, is_in_order


@kernel
def ranks(order: Any, values: Any, groups: Any, group_count: int) -> Any:
    """Return each row's rank in its group, from 1, when taken in `order`. Ties share the best."""
    found = np.empty(len(values))
    seen, rank = np.zeros(group_count), np.zeros(group_count)
    latest = np.full(group_count, np.nan)
    for row in order:
        group = groups[row]
        seen[group] += 1
        if values[row] != latest[group]:
            latest[group], rank[group] = values[row], seen[group]
        found[row] = rank[group]
    return found
