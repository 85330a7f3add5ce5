"""`reorder`, which puts events in time order within a grace period."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any

from reactivex import abc

from rxtrading.core.columns import Burst, Heartbeat
from rxtrading.core.limits import MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.operators.event_time.buffering import BufferOptions
from rxtrading.operators.event_time.scan import EventTimeScan, KeyClock


@described
def reorder(
    grace: Duration,
    *,
    across_symbols: bool = False,
    flush: bool | None = None,
    idle: Duration | None = None,
    max_jump: Duration | None = None,
    late: abc.ObserverBase[Any] | None = None,
) -> Operator[Any]:
    """Hold each event until its symbol is `grace` further on, and emit them in time order.

        ticks    --1--3--2--6--0--|
        ordered  -----1-----23----6|     reorder("2s"); 0 is late

    Equal times keep their order. An event more than `grace` behind is dropped and counted.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", n * 10**9, float(n)) for n in (1, 3, 2)])
    >>> _ = ticks.pipe(reorder("2s")).subscribe(lambda tick: print(tick.price))
    1.0
    2.0
    3.0

    Args:
        across_symbols: Keep one order, and one clock, for all symbols.
        flush: Whether what is held comes out when the input ends. The default is as in `bars`.
        idle: Release what is held after this long a silence on the wall clock.
        max_jump: Drop an event that is more than this ahead of the latest.
        late: An observer, such as a `Subject`, that is given the late events.
    """
    length = parse_duration(grace, "grace", allow_zero=True)
    timing = BufferOptions.checked(flush, idle, max_jump, late)
    return operator(lambda: _Reorder(length, timing, across_symbols), Schema.unordered)


@saved_as("Held")
@dataclass(slots=True)
class _ReorderBuffer(KeyClock):
    heap: list[tuple[int, int, Any]] = field(default_factory=list)  # time, arrival, event
    arrivals: int = 0
    floor: int = MIN_TIME  # anything earlier is late


class _Reorder(EventTimeScan):
    cuts_windows = False
    held_name = "events"

    def __init__(self, grace: int, timing: BufferOptions, across_symbols: bool) -> None:
        name = describe_call("reorder", format_duration(grace))
        super().__init__(name, _ReorderBuffer, timing, "time", None if across_symbols else "symbol")
        self._grace = grace

    def count_held(self) -> int:
        return sum(len(state.heap) for state in self.states.values())

    def on_heartbeat(self, beat: Heartbeat) -> Iterator[Burst]:
        if None not in self.states:  # each symbol has its own clock
            yield beat.unheard()
            return
        yield self.emit_until(self.states[None], beat.time - self._grace, None)
        yield Heartbeat(beat.time - self._grace, beat.lag)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        held = self.states[None].heap if None in self.states else ()
        return [*super().still_needs(silence), *(event.symbol for *_, event in held)]

    def add_event(self, state: _ReorderBuffer, event: Any, time: int) -> list[Any] | None:
        if time < state.floor:
            return None
        heap = state.heap
        state.arrivals += 1
        heappush(heap, (time, state.arrivals, event))
        state.floor = max(state.floor, time - self._grace)
        if len(heap) > MAX_WINDOW_VALUES and heap[0][0] > state.floor:
            self.scope.health.counts["released before their grace ended"] += 1
            state.floor = heap[0][0]
        return self._pop_due(state)

    def next_due(self, state: _ReorderBuffer) -> int | None:
        return state.heap[0][0] if state.heap else None

    def emit_until(self, state: _ReorderBuffer, until: int | None, now: int | None) -> list[Any]:
        if state.latest is not None:
            reached = state.latest if until is None else min(until, state.latest)
            state.floor = max(state.floor, reached)
        return self._pop_due(state)

    def _pop_due(self, state: _ReorderBuffer) -> list[Any]:
        heap, due = state.heap, []
        while heap and heap[0][0] <= state.floor:
            due.append(heappop(heap)[2])
        return due
