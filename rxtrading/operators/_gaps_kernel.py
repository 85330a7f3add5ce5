"""The kernel of `gaps`."""

from typing import Any


def find_gaps(
    slots: Any, times: Any, length: int, grace: int, newest: int, last: Any, due: Any, found: Any
) -> int:
    """Note each symbol's latest time, and write the gaps that its events end into `found`.

    `due` is when a symbol's silence becomes a gap, unless that has been told. Return their number.
    """
    count = 0
    for row in range(len(slots)):
        slot, time = slots[row], times[row]
        if time > last[slot]:
            if max(time, newest - grace) > due[slot]:
                found[0, count], found[1, count] = slot, due[slot]
                count += 1
            last[slot], due[slot] = time, time + length
            newest = max(newest, time)
    return count
