"""The base of `windows` and `reorder`: a keyed scan in which each key has an event-time clock."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from rxtrading.core.columns import Burst
from rxtrading.core.streams.scope import Silence
from rxtrading.core.time import parse_time
from rxtrading.engine.events import read_field
from rxtrading.operators.base import trades
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions, Timers
from rxtrading.operators.keyed_scan import Key, KeyedScan


@dataclass(slots=True)
class KeyClock:
    """A key's clock: its `latest` time, and the symbol of the event that moved it there."""

    latest: int | None = None
    mover: str = ""


class EventTimeScan(BufferingStage, KeyedScan):
    """A keyed scan that drops late events and follows watermarks.

    Its states extend `KeyClock`. A subclass implements `add_event`, `next_due` and `emit_until`.
    """

    ordered_by = "time"
    """The field by which outputs are sorted when a watermark releases several keys."""

    def __init__(
        self,
        name: str,
        start: Callable[[], KeyClock],
        timing: BufferOptions,
        field: str,
        key: Key,
        *,
        checks_far_ahead: bool = True,
    ) -> None:
        KeyedScan.__init__(self, self._advance, start, key, None, name)
        BufferingStage.__init__(
            self, name, timing, checks_far_ahead=checks_far_ahead and field == "time"
        )
        self.field = field
        self._jump_warnings = trades.JumpWarnings(None)
        self._timers = Timers()

    def add_event(self, state: Any, event: Any, time: int) -> list[Any] | None:
        """Return the outputs for `event`, or `None` if it is late. `state.latest` excludes it."""
        raise NotImplementedError

    def next_due(self, state: Any) -> int | None:
        """Return the time at which a key next has something to emit."""
        raise NotImplementedError

    def emit_until(self, state: Any, until: int | None, now: int | None) -> list[Any]:
        """Return what a key holds up to `until`, or all. `now` is the time of the cause."""
        raise NotImplementedError

    def open(self) -> None:
        super().open()
        self.follows_watermark &= self.field in ("start", "end", "time")
        if self.follows_watermark:
            for key, state in self.states.items():
                self._set_timer(key, state)

    def close(self) -> None:
        self._jump_warnings.close()
        super().close()

    def save_state(self) -> Any:
        return self.states

    def restore_state(self, state: Any) -> None:
        self.states = state

    def fold(self, burst: Burst) -> Iterator[Burst]:
        return KeyedScan.process(self, burst)

    def on_watermark(self, time: int) -> Iterator[Burst]:
        if not self.in_order:
            yield self._overdue(time, None)

    def flush(self) -> Iterator[Burst]:
        yield [
            each for state in self.states.values() for each in self.emit_until(state, None, None)
        ]

    def release(self, silence: Silence) -> Iterator[Burst]:
        states = map(self.states.__getitem__, self.keys_of(silence))
        if not self.follows_watermark:
            yield [each for state in states for each in self.emit_until(state, silence.now, None)]

    def still_needs(self, silence: Silence) -> Iterable[str]:
        due = (key for key in self.keys_of(silence) if self.next_due(self.states[key]) is not None)
        return [*super().still_needs(silence), *due]

    def _overdue(self, time: int, now: int | None) -> list[Any]:
        outputs = []
        for key in filter(self.states.__contains__, self._timers.pop_due(time)):
            outputs += self.emit_until(self.states[key], time, now)
            self._set_timer(key, self.states[key])
        return sorted(outputs, key=attrgetter(self.ordered_by))

    def _set_timer(self, key: Any, state: Any) -> None:
        if (due := self.next_due(state)) is not None:
            self._timers.set(key, due)

    def _advance(self, state: KeyClock, event: Any) -> tuple[KeyClock, list[Any] | None]:
        _, _, max_jump, late = self.timing
        time = getattr(event, self.field, None)
        if type(time) is not int:
            time = parse_time(read_field(event, self.field))
        latest = state.latest
        if max_jump and latest is not None and time > latest + max_jump:
            self.scope.health.drops[trades.JUMP] += 1
            return state, None
        overdue = self._overdue(event.start, event.time) if self.in_order else []
        outputs = self.add_event(state, event, time)
        if outputs is None:
            self.scope.health.drops[trades.LATE] += 1
            if latest is not None and time < latest - trades.FAR_BEHIND:
                self._jump_warnings.note(state.mover, latest)
            if late is not None:
                late.on_next(event)
            return state, overdue
        if latest is None or time > latest:
            state.latest, state.mover = time, event.symbol
        if self.follows_watermark:
            self._set_timer(self._key(event), state)
        return state, overdue + outputs
