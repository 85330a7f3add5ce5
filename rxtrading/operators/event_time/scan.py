"""The clock of `windows` and `reorder`: it moves with events, and reports those it has left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from rxtrading.core.columns import Burst
from rxtrading.core.time import parse_time
from rxtrading.engine.events import read_field
from rxtrading.operators.base import trades
from rxtrading.operators.holding import Alarms, Holding, Timing
from rxtrading.operators.keyed_scan import Key, KeyedScan


@dataclass(slots=True)
class Progress:
    """How far one key's clock has come, and the symbol of the event that moved it there."""

    latest: int | None = None
    mover: str = ""


class EventTimeScan(Holding, KeyedScan):
    """A keyed scan whose states extend `Progress`. A subclass gives `take`, `due` and `let_go`."""

    ordered_by = "time"
    """The field that orders what the watermark lets go of several keys."""

    def __init__(
        self,
        name: str,
        start: Callable[[], Progress],
        timing: Timing,
        field: str,
        key: Key,
        *,
        screens: bool = True,
    ) -> None:
        KeyedScan.__init__(self, self._advance, start, key, None, name)
        Holding.__init__(self, name, timing, screens=screens and field == "time")
        self.field = field
        self._far_behind = trades.JumpWarnings(None)
        self._alarms = Alarms()

    def take(self, state: Any, event: Any, time: int) -> list[Any] | None:
        """What follows from `event`, or `None` if it is late. `state.latest` is as before it."""
        raise NotImplementedError

    def due(self, state: Any) -> int | None:
        """When one key next has something to let go."""
        raise NotImplementedError

    def let_go(self, state: Any, until: int | None, now: int | None) -> list[Any]:
        """What one key holds up to `until`, or all. `now` is the time of the cause, if any."""
        raise NotImplementedError

    def open(self) -> None:
        super().open()
        self.follows &= self.field in ("start", "end", "time")
        if self.follows:
            for key, state in self.states.items():
                self._set_alarm(key, state)

    def close(self) -> None:
        self._far_behind.close()
        super().close()

    def save_state(self) -> Any:
        return self.states

    def restore_state(self, state: Any) -> None:
        self.states = state

    def fold(self, burst: Burst) -> Iterator[Burst]:
        return KeyedScan.process(self, burst)

    def lapse(self, time: int) -> Iterator[Burst]:
        if not self.in_order:
            yield self._overdue(time, None)

    def release(self) -> Iterator[Burst]:
        yield [each for state in self.states.values() for each in self.let_go(state, None, None)]

    def _overdue(self, time: int, now: int | None) -> list[Any]:
        outputs = []
        for key in self._alarms.ringing(time):
            outputs += self.let_go(self.states[key], time, now)
            self._set_alarm(key, self.states[key])
        return sorted(outputs, key=attrgetter(self.ordered_by))

    def _set_alarm(self, key: Any, state: Any) -> None:
        if (due := self.due(state)) is not None:
            self._alarms.set(key, due)

    def _advance(self, state: Progress, event: Any) -> tuple[Progress, list[Any] | None]:
        _, _, max_jump, late = self.timing
        time = getattr(event, self.field, None)
        if type(time) is not int:
            time = parse_time(read_field(event, self.field))
        latest = state.latest
        if max_jump and latest is not None and time > latest + max_jump:
            self.scope.health.drops[trades.JUMP] += 1
            return state, None
        overdue = self._overdue(event.start, event.time) if self.in_order else []
        outputs = self.take(state, event, time)
        if outputs is None:
            self.scope.health.drops[trades.LATE] += 1
            if latest is not None and time < latest - trades.FAR_BEHIND:
                self._far_behind.note(state.mover, latest)
            if late is not None:
                late.on_next(event)
            return state, overdue
        if latest is None or time > latest:
            state.latest, state.mover = time, event.symbol
        if self.follows:
            self._set_alarm(self._key(event), state)
        return state, overdue + outputs
