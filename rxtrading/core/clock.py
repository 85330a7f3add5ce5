"""A time zone's offsets from UTC, and tumbling windows on its local time."""

from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.limits import MAX_TIME
from rxtrading.core.time import DAY, EPOCH, SECOND, parse_zone

_FIRST_CHANGE = -3_944_592_000  # 1845, before any zone's first change of offset
_PROBE = 4 * DAY // SECOND  # no zone changes its offset and back within this
_BEGINNING = np.iinfo(np.int64).min


class Clock(NamedTuple):
    """A zone as arrays that compiled code can read. `offsets[i]` applies from `changes[i]` on."""

    changes: NDArray[np.int64]
    offsets: NDArray[np.int64]

    def window(self, time: int, width: int) -> tuple[int, int]:
        """Return the start and end of the window that contains `time`."""
        if len(self.offsets) == 1 and not self.offsets[0]:
            start = time - time % width
            return start, start + width
        start, end = window_bounds(time, width, self.changes, self.offsets)
        return int(start), int(end)

    def offsets_at(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the offset from UTC at each of these times."""
        return self.offsets[np.searchsorted(self.changes, times, side="right") - 1]

    def instants(self, local: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return when the clock first shows each of these local times, or jumps past it."""
        period = np.searchsorted(self.changes[1:] + self.offsets[:-1], local, side="right")
        return np.asarray(np.maximum(local - self.offsets[period], self.changes[period]))


@lru_cache(maxsize=16)
def clock_of(timezone: str | None) -> Clock:
    """Return the clock of an IANA zone, or of UTC for `None`."""
    zone = parse_zone(timezone)
    if zone is None or timezone == "UTC":
        return Clock(np.array([_BEGINNING]), np.zeros(1, np.int64))

    def offset(second: int) -> int:
        # Not `fromtimestamp`, which on Windows refuses times before 1970.
        shift = (EPOCH + timedelta(0, second)).astimezone(zone).utcoffset()
        return int(shift.total_seconds()) * SECOND if shift else 0

    # zoneinfo does not list a zone's changes, so probe for them and bisect.
    changes, offsets = [_BEGINNING], [offset(_FIRST_CHANGE)]
    for after in range(_FIRST_CHANGE, MAX_TIME // SECOND, _PROBE):
        if offset(after) != offsets[-1]:
            before = after - _PROBE
            while after - before > 1:
                middle = (before + after) // 2
                if offset(middle) == offsets[-1]:
                    before = middle
                else:
                    after = middle
            changes.append(after * SECOND)
            offsets.append(offset(after))
    return Clock(np.array(changes, np.int64), np.array(offsets, np.int64))


def count_through(times: Any, time: Any) -> int:
    """Count the sorted `times` up to and with `time`. numba compiles `searchsorted` slowly."""
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if times[middle] <= time else (low, middle)
    return low


def window_bounds(time: Any, width: Any, changes: Any, offsets: Any) -> tuple[Any, Any]:
    """Return the start and end of a window. The bars kernel compiles this function too.

    A window lasts while floor(local time / width) stays the same, so a day may have 23 or 25
    hours. When the clock is put back by a whole window or more, the repeat is a new window.
    """
    period = count_through(changes, time) - 1
    local_start = (time + offsets[period]) // width * width

    first = period
    start = local_start - offsets[first]
    while start <= changes[first]:
        earlier = offsets[first - 1]
        if earlier - offsets[first] >= width or not (
            0 <= changes[first] - 1 + earlier - local_start < width
        ):
            start = changes[first]
            break
        first -= 1
        start = local_start - earlier

    following = period + 1
    end = local_start + width - offsets[period]
    while following < len(changes) and end >= changes[following]:
        later = offsets[following]
        if offsets[following - 1] - later >= width or not (
            0 <= changes[following] + later - local_start < width
        ):
            end = changes[following]
            break
        following += 1
        end = local_start + width - later
    return start, end
