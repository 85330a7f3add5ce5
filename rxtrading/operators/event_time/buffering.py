"""The base of every operator that holds events back until their window is complete.

Such an operator emits when its own events advance a symbol's clock, when the input's watermark
advances all clocks, after an idle time, and at the end of the input.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from time import time_ns
from typing import Any, NamedTuple

from reactivex import abc

from rxtrading.core.columns import Burst, Heartbeat, Watermark
from rxtrading.core.errors import ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.idle import IdleTimer
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import Stage
from rxtrading.core.time import Duration, parse_duration
from rxtrading.operators.event_time.far_ahead import FarAheadFilter


class BufferOptions(NamedTuple):
    """The options that every buffering operator has."""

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
    ) -> "BufferOptions":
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


def has_window_watermarks(given: Schema) -> bool:
    """Return whether the input's watermark closes windows. Ticks may lag by symbol."""
    return given.watermarked and given.events in ("bars", "other")


class BufferingStage(Stage):
    """A stage that holds events back.

    A subclass implements `fold`, `flush`, `count_held`, `save_state` and `restore_state`. To follow
    the input's watermark, it also implements `on_watermark`.
    """

    version = 2
    cuts_windows = True
    held_name = "windows"
    """The name, in a run's report, of what `count_held` counts."""

    def __init__(self, name: str, timing: BufferOptions, *, checks_far_ahead: bool) -> None:
        """With `checks_far_ahead`, hold a tick that is far ahead until it is confirmed."""
        self.timing = timing
        self.follows_watermark = False
        """Whether it follows the input's watermark."""
        self.is_timed = False
        """Whether a heartbeat could move that. A row's `time` must be the same if one does."""
        self.in_order = False
        """Whether bars arrive in the order of their starts.

        Each start then serves as a watermark, so results do not depend on how bursts are cut.
        """
        self.far_ahead, self._checks_far_ahead = FarAheadFilter(self), checks_far_ahead
        self._idle: IdleTimer | None = None
        if timing.idle is not None:
            self.across_symbols = f"{name} with an idle time watches all symbols at once"

    def fold(self, burst: Burst) -> Iterable[Burst]:
        """Add these events, and return the outputs that they complete."""
        raise NotImplementedError

    def on_watermark(self, time: int) -> Iterable[Burst]:
        """Return the outputs that the input's watermark completes."""
        return ()

    def on_heartbeat(self, beat: Heartbeat) -> Iterable[Burst]:
        """Return the outputs that a feed's heartbeat completes, and then a heartbeat."""
        return (beat.unheard(),)

    def flush(self) -> Iterable[Burst]:
        """Return everything that is still held."""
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
        self.follows_watermark = has_window_watermarks(self.given)
        earlier = self.scope.parts[self.scope.parts.index(self) + 1 :]
        self.is_timed = self.follows_watermark and any(
            part.cuts_windows and part.across_symbols for part in earlier
        )
        self.scope.run.history.on_end.append(self._confirm_history)
        if self.timing.idle is not None:
            self._idle = IdleTimer(self, self.timing.idle, self._on_idle)

    def rebind(self) -> None:
        self.close()
        super().rebind()
        self.open()

    def close(self) -> None:
        self.scope.run.history.on_end.remove(self._confirm_history)
        if self._idle is not None:
            self._idle.close()

    def process(self, burst: Burst) -> Iterator[Burst]:
        if self._checks_far_ahead or self.far_ahead.suspects:
            for part in self.far_ahead.passed(burst):
                yield from self.fold(part)
        else:
            yield from self.fold(burst)
        if self._idle is not None:
            self._idle.touch()

    def advance(self, mark: Watermark) -> Iterable[Burst]:
        self.in_order |= self.follows_watermark and mark.time == MIN_TIME
        return self.on_watermark(mark.time) if self.follows_watermark else ()

    def beat(self, beat: Heartbeat) -> Iterator[Burst]:
        if beat.is_heard:
            yield from self.confirm(beat.time)
            yield from self.on_heartbeat(beat)
        else:
            yield beat

    def still_needs(self, silence: Silence) -> Iterable[str]:
        return [each.symbol for each in self.far_ahead.suspects]

    def finish(self) -> Iterator[Burst]:
        scope, flush = self.scope, self.timing.flush
        if flush is None:  # a window that more input may yet fill is not complete
            flush = not scope.goes_on
        # A tick from the future would make the next run's ticks late, so leave it for them to test.
        yield from self.confirm(time_ns() if scope.resumable and not flush else MAX_TIME)
        if flush:
            yield from self.flush()
        left = {self.held_name: self.count_held(), "ticks far ahead": len(self.far_ahead.suspects)}
        scope.health.left_open += Counter(left)
        if self.timing.late is not None:
            self.timing.late.on_completed()

    def confirm(self, now: int) -> Iterator[Burst]:
        """Fold the ticks that were held for being far ahead, if they are not so of `now`."""
        for tick in self.far_ahead.confirmed(now):
            yield from self.fold(tick)

    def _confirm_history(self) -> None:
        """Confirm the history's last tick, so that what it closes counts as history."""
        with self.lock:
            self.emit(lambda: self.confirm(time_ns()))

    def _on_idle(self) -> Iterator[Burst]:
        yield from self.confirm(time_ns())
        yield from self.flush()
