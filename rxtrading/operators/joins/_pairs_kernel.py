"""The kernel that finds the reference's bar for each other bar. It runs in Python, or compiled."""

from typing import Any

import numpy as np

REFERENCE = 0
"""The code of the reference symbol."""
# For each symbol: its queue of waiting bars, the number of the reference's bar that it last
# paired with, whether its last bar came too late, and whether it is among the `queued` symbols.
HEAD, TAIL, LENGTH, LAST_PAIRED, IS_BEHIND, IS_QUEUED = range(6)
# For the run: how many symbols are `queued`, how many of the reference's bars are no longer held,
# the latest window that was given up for want of the reference, and the two counts to report.
QUEUED, FORGOTTEN, GIVEN_UP, UNPAIRED, SKIPPED = range(5)
NO_FAULT, OUT_OF_ORDER = -1, -2
GONE = -1
"""The link of a bar that no longer waits."""


def pair(
    codes: Any,
    row: int,
    windows: Any,
    links: Any,
    seen: int,
    references: Any,
    queues: Any,
    queued: Any,
    totals: Any,
    max_lag: int,
    pairs: Any,
) -> tuple[int, int]:
    """Take bars of these symbols. Return how many `pairs` of rows were filled in, and any fault.

    The new bars are in `windows` from `row` on, and the reference's in `references` from `seen`
    on. A waiting bar links to its symbol's next. A fault may be the code of a symbol that lags.
    """
    count = 0
    for code in codes:
        if code == REFERENCE:
            if seen and references[seen] <= references[seen - 1]:
                return count, OUT_OF_ORDER
            is_behind = references[seen] <= totals[GIVEN_UP]
            if is_behind and queues[code, IS_BEHIND]:
                return count, code
            queues[code, IS_BEHIND] = is_behind
            seen += 1
            due, totals[QUEUED] = totals[QUEUED], 0
        else:
            if queues[code, LENGTH]:
                links[queues[code, TAIL]] = row
            else:
                queues[code, HEAD] = row
            queues[code, TAIL] = links[row] = row
            queues[code, LENGTH] += 1
            row, due = row + 1, 1
        oldest = max(0, seen - max_lag)
        for place in range(due):
            symbol = queued[place] if code == REFERENCE else code
            while queues[symbol, LENGTH]:
                head = queues[symbol, HEAD]
                window, match = windows[head], seen - 1
                if not seen or window > references[match]:
                    if queues[symbol, LENGTH] <= max_lag:
                        break
                    totals[GIVEN_UP] = max(totals[GIVEN_UP], window)
                elif window < references[match]:
                    match = oldest + np.searchsorted(references[oldest:seen], window)
                queues[symbol, HEAD], links[head] = links[head], GONE
                queues[symbol, LENGTH] -= 1
                is_behind = totals[FORGOTTEN] + oldest > 0 and window < references[oldest]
                if is_behind and queues[symbol, IS_BEHIND]:
                    return count, symbol
                queues[symbol, IS_BEHIND] = is_behind
                if seen and window == references[match]:
                    number = totals[FORGOTTEN] + match + 1
                    totals[SKIPPED] += max(0, number - queues[symbol, LAST_PAIRED] - 1)
                    queues[symbol, LAST_PAIRED] = number
                    pairs[0, count], pairs[1, count] = head, match
                    count += 1
                else:
                    totals[UNPAIRED] += 1
            if code == REFERENCE or not queues[symbol, IS_QUEUED]:
                queues[symbol, IS_QUEUED] = waits = queues[symbol, LENGTH] > 0
                queued[totals[QUEUED]] = symbol
                totals[QUEUED] += waits
    return count, NO_FAULT
