"""What every operator that holds events shares: the ways in which it comes to let them go.

Its own events move its clock, the input's watermark moves it for all symbols at once, and a
silence or the end of the input may release all.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import count
from time import time_ns
from typing import Any, NamedTuple

from reactivex import abc

from rxtrading.core.columns import Burst, Watermark
from rxtrading.core.errors import ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.idle import IdleTimer
from rxtrading.core.streams.stream import Stage
from rxtrading.core.time import Duration, parse_duration
from rxtrading.operators.event_time.far_ahead import FarAhead


class Timing(NamedTuple):
    """The options that every such operator has."""

    flush: bool | None
    idle: int | None
    max_jump: int | None
    late: abc.ObserverBase[Any] | None

    @classmethod
    def checked(
        cls,
        flush: bool | None,
        idle: Duration | None = None,
        max_jump: Duration | None = None,
        late: abc.ObserverBase[Any] | None = None,
    ) -> "Timing":
        check_observer("late", late)
        return cls(
            flush,
            None if idle is None else parse_duration(idle, "idle"),
            None if max_jump is None else parse_duration(max_jump, "max_jump"),
            late,
        )


def check_observer(name: str, value: object) -> None:
    if value is not None and not hasattr(value, "on_next"):
        raise ParameterError(f"{name} must be an observer, such as a Subject, not {value!r}")


def has_marked_windows(given: Schema) -> bool:
    """Whether the input's watermark closes anything. Among ticks, symbols may lag each other."""
    return given.watermarked and given.events in ("bars", "other")


class Holding(Stage):
    """A subclass gives `fold`, `release`, `count_held`, `save_state` and `restore_state`.

    To follow the input's watermark, it gives `lapse` too.
    """

    version = 2
    holds = "windows"
    """What `count_held` counts."""

    def __init__(self, name: str, timing: Timing, *, screens: bool) -> None:
        """With `screens`, a tick that is far ahead waits until it is confirmed."""
        self.timing = timing
        self.follows = False
        """Whether it follows the input's watermark."""
        self.in_order = False
        """Whether bars come in the order of their starts. Each start is then a watermark, and
        going by those makes the results the same wherever the source cuts its bursts."""
        self.far_ahead, self._screens = FarAhead(self), screens
        self._idle: IdleTimer | None = None
        if timing.idle is not None:
            self.across_symbols = f"{name} with an idle time watches all symbols at once"

    def fold(self, burst: Burst) -> Iterable[Burst]:
        """What follows from these events."""
        raise NotImplementedError

    def lapse(self, time: int) -> Iterable[Burst]:
        """What follows from the input's watermark."""
        return ()

    def release(self) -> Iterable[Burst]:
        """All that is still held."""
        raise NotImplementedError

    def count_held(self) -> int:
        raise NotImplementedError

    def save_state(self) -> Any:
        raise NotImplementedError

    def restore_state(self, state: Any) -> None:
        raise NotImplementedError

    def save(self) -> Any:
        return self.save_state(), self.far_ahead.save()

    def restore(self, state: Any) -> None:
        own, far_ahead = state
        self.restore_state(own)
        self.far_ahead.restore(far_ahead)

    def open(self) -> None:
        self.follows = has_marked_windows(self.given)
        self.scope.history.on_end.append(self._confirm_history)
        if self.timing.idle is not None:
            self._idle = IdleTimer(self, self.timing.idle, self._on_idle)

    def close(self) -> None:
        self.scope.history.on_end.remove(self._confirm_history)
        if self._idle is not None:
            self._idle.close()

    def process(self, burst: Burst) -> Iterator[Burst]:
        if self._screens or self.far_ahead.suspects:
            for part in self.far_ahead.passed(burst):
                yield from self.fold(part)
        else:
            yield from self.fold(burst)
        if self._idle is not None:
            self._idle.touch()

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        self.in_order |= self.follows and mark.time == MIN_TIME
        return self.lapse(mark.time) if self.follows else ()

    def finish(self) -> Iterator[Burst]:
        scope, flush = self.scope, self.timing.flush
        if flush is None:  # a window that more input may yet fill is not complete
            flush = not scope.goes_on
        # A tick from the future would make all the next run's ticks late, so those must judge it.
        yield from self._confirm(time_ns() if scope.resumable and not flush else MAX_TIME)
        if flush:
            yield from self.release()
        left = {self.holds: self.count_held(), "ticks far ahead": len(self.far_ahead.suspects)}
        scope.health.left_open += Counter(left)
        if self.timing.late is not None:
            self.timing.late.on_completed()

    def _confirm(self, now: int) -> Iterator[Burst]:
        for tick in self.far_ahead.confirmed(now):
            yield from self.fold(tick)

    def _confirm_history(self) -> None:
        """What its last tick closes is of the history too, and must not wait for the feed."""
        with self.lock:
            self.emit(lambda: self._confirm(time_ns()))

    def _on_idle(self) -> Iterator[Burst]:
        yield from self._confirm(time_ns())
        yield from self.release()


class Alarms:
    """When keys fall due, so that a watermark costs by what it closes, and not by the keys."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Hashable]] = []
        self._set_for: dict[Hashable, int] = {}
        self._tiebreak = count()

    def set(self, key: Hashable, due: int) -> None:
        """Ring for `key` at `due`, unless it is set for earlier."""
        if due < self._set_for.get(key, due + 1):
            self._set_for[key] = due
            heappush(self._heap, (due, next(self._tiebreak), key))

    def ringing(self, time: int) -> list[Hashable]:
        """The keys that are due by `time`, in an order that does not depend on their setting."""
        keys = []
        while self._heap and self._heap[0][0] <= time:
            due, _, key = heappop(self._heap)
            if self._set_for.get(key) == due:
                del self._set_for[key]
                keys.append(key)
        return sorted(keys, key=repr)
