"""`paced`, which replays events at a multiple of real time."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, Watermark, kind_of, part_of
from rxtrading.core.errors import InputError, ParameterError, check_positive
from rxtrading.core.joining import times_of
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.time import MINUTE, SECOND, parse_time

_LONG_GAP = 15 * MINUTE
_GAP_SECONDS = 0.5  # a long gap takes at most this long
_SHORTEST_WAIT = 0.02  # so that a dense batch leaves in slices, and not tick by tick
_LONGEST_WAIT = 0.1  # so that a new speed, or the end of the subscription, is soon noticed
_NO_TIME = np.iinfo(np.int64).min


@described
def paced(speed: float = 1.0, *, start: int | str | datetime | None = None) -> Operator[Any]:
    """Hold events back so that their times pass at `speed` times real time.

        in   -(A B C)------------|
        out  -A---B-------C------|

    Nothing is dropped, changed or reordered. A gap of over 15 minutes, such as a night, takes
    half a second at most. The waiting is done on the source's thread, so nothing piles up.

    >>> from rxtrading import from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("A", SECOND, 11.0)])
    >>> _ = ticks.pipe(paced(100)).subscribe(lambda tick: print(tick.price))  # 10 ms apart
    10.0
    11.0

    Args:
        start: Events before this time are not held back, so that indicators warm up at once.
    """
    speed = check_positive("speed", speed)
    try:
        begin = MIN_TIME if start is None else parse_time(start)
    except InputError as error:
        raise ParameterError(f"start: {error}") from None
    return operator(lambda: Pacer(speed, begin), Schema.unchanged)


class Pacer(Stage):
    """The stage of `paced`. Any thread may change `speed` and `paused`."""

    def __init__(
        self, speed: float, start: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.speed = speed
        self.paused = False
        self.kind: type = Tick
        """The type of the events that it holds back."""
        self.received = self.released = 0
        self.releasing = False
        """Whether a slice of events is being processed downstream right now."""
        self.latencies: deque[float] = deque(maxlen=1000)
        """The seconds that the latest slices took downstream, without any waiting."""
        self.start = start
        self._clock = clock
        self._read_at = 0.0
        self._now: int | None = None  # the market time up to which events are due
        self._in_order, self._watermark = False, MIN_TIME

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        self._in_order |= mark.time == MIN_TIME
        self._watermark = max(self._watermark, mark.time)
        return super().advance(Watermark(self._watermark))

    def process(self, burst: Burst) -> Iterator[Burst]:
        due = np.maximum.accumulate(_times(burst))
        self.received += len(burst)
        if len(burst):
            self.kind = kind_of(burst)
        sent, marks = 0, self._watermarks_before(burst)
        while sent < len(due):
            ready = (
                len(due) if self.scope.run.stopping.is_set() else sent + self._wait_for(due[sent:])
            )
            if ready == sent:
                yield ()  # gives the caller its chance to see that the subscriber has left
                continue
            if due[ready - 1] != _NO_TIME:
                self.scope.health.market_time = int(due[ready - 1])
            rows = slice(sent, ready)
            self.released += ready - sent
            self.releasing, began = True, self._clock()
            yield part_of(burst, rows)
            if ready < len(marks) and marks[ready] > self._watermark:
                yield from self.advance(Watermark(int(marks[ready])))
            self.releasing, sent = False, ready
            self.latencies.append(self._clock() - began)

    def _watermarks_before(self, burst: Burst) -> NDArray[np.int64]:
        """Return the watermark that holds before each bar, if bars come in order of their starts.

        The input's own follows the whole burst, and all that awaits it would stand still till then.
        """
        are_timed_bars = self._in_order and self.given.events == "bars" and self.given.width
        if not (are_timed_bars and isinstance(burst, Columns)):
            return np.empty(0, np.int64)
        return np.minimum.accumulate(times_of(burst, "start")[::-1])[::-1]

    def _wait_for(self, due: NDArray[np.int64]) -> int:
        """Return how many of these events are due. If none is, wait briefly first."""
        read_at = self._clock()
        elapsed, self._read_at = read_at - self._read_at, read_at
        if self.paused:
            self.scope.run.stopping.wait(_LONGEST_WAIT)
            self._read_at = self._clock()
            return 0
        first, last, rate = int(due[0]), int(due[-1]), self.speed * SECOND
        if first < self.start:
            return int(np.searchsorted(due, self.start))
        now = first if self._now is None else self._now + int(elapsed * rate)
        skipped = int(_GAP_SECONDS * rate)
        if first - now > max(_LONG_GAP, skipped):
            now = first - skipped
        elif now - last > max(_LONG_GAP, skipped):
            now = last  # time has jumped back, or the pipeline is too slow: do not try to catch up
        self._now = now
        if now < first:
            self.scope.run.stopping.wait(
                min(max((first - now) / rate, _SHORTEST_WAIT), _LONGEST_WAIT)
            )
            return 0
        return int(np.searchsorted(due, min(now, last), side="right"))


def _times(burst: Burst) -> NDArray[np.int64]:
    if isinstance(burst, Columns) and "time" in burst.arrays:
        return burst.arrays["time"]
    try:
        return np.array([_NO_TIME if e.time is None else e.time for e in burst], np.int64)
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"paced needs events with a time in nanoseconds: {error}") from None
