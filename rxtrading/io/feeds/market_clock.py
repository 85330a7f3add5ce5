"""Market time between ticks, which is what heartbeats carry."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.limits import MAX_TIME
from rxtrading.core.time import HOUR, MINUTE, SECOND

_LONGEST_LAG = MINUTE  # between the symbols of one feed
_LAG_PERIOD = 15 * MINUTE


class MarketClock:
    """The latest tick's time, moved on by the wall clock since that tick arrived.

    Moments are as `time.monotonic()` gives them.
    """

    def __init__(self) -> None:
        self.latest: int | None = None
        self.set_at = -np.inf
        self._suspect: int | None = None
        self._has_followed_a_feed = False
        self._period = self._lag = self._earlier_lag = 0

    @property
    def lag(self) -> int:
        """How far behind this clock a tick has arrived, in this period of ticks or the last."""
        return max(self._lag, self._earlier_lag)

    def at(self, moment: float) -> int:
        """Return the market's time at `moment`. There must have been a tick."""
        assert self.latest is not None
        return min(self.latest + round(max(moment - self.set_at, 0) * SECOND), MAX_TIME - 1)

    def note_live(self, times: NDArray[np.int64], arrived_at: float) -> None:
        newest, latest = self._newest_of(times), self.latest
        if newest is None:
            return
        if latest is not None and self._has_followed_a_feed:
            if newest // _LAG_PERIOD > self._period:
                self._period, self._lag, self._earlier_lag = newest // _LAG_PERIOD, 0, self._lag
            self._lag = max(self._lag, max(self.at(arrived_at), newest) - int(times[-1]))
        if latest is None or newest >= latest:
            self.latest, self.set_at = newest, arrived_at
            self._has_followed_a_feed = True
        elif newest < latest - _LONGEST_LAG:  # the latest may be the wrong one, so wait for these
            self.set_at = arrived_at

    def note_history(self, times: NDArray[np.int64]) -> None:
        """A history comes long after its ticks, so it never sets the clock back."""
        newest, now = self._newest_of(times), time.monotonic()
        if newest is None or (self.latest is not None and newest <= self.latest):
            return
        ahead = max(self.at(now) - newest, 0) if self._has_followed_a_feed else 0
        self.latest, self.set_at = newest, now - ahead / SECOND

    def save(self) -> Any:
        if self.latest is None:
            return None
        # Rounded, so that the state of a quiet run stays the same, and is not written again.
        set_at = round(time.time() - (time.monotonic() - self.set_at), 2)
        return [self.latest, set_at, self._has_followed_a_feed, self.lag]

    def restore(self, state: Any) -> None:
        if state is not None:
            self.latest, set_at, self._has_followed_a_feed, self._lag = state
            self.set_at = time.monotonic() - (time.time() - set_at)

    def _newest_of(self, times: NDArray[np.int64]) -> int | None:
        """Return the latest of `times`, but for one far ahead that nothing has confirmed."""
        newest = int(times.max() if len(times) > 1 else times[0])
        if self._suspect is None and self.latest is not None and newest <= self.latest + HOUR:
            return newest
        trusted = max(time.time_ns(), self.latest or 0) + HOUR
        if self._suspect is None and newest <= trusted:
            return newest
        if self._suspect is not None:
            times = np.append(self._suspect, times)
        is_sound = times <= trusted
        is_sound[:-1] |= times[1:] >= times[:-1] - HOUR
        is_sound[-1] |= times[-1] <= times[is_sound].max(initial=trusted - HOUR) + HOUR
        self._suspect = None if is_sound[-1] else int(times[-1])
        return int(times[is_sound].max()) if is_sound.any() else None
