"""`reorder`, which puts events in time order within a grace period."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from reactivex import abc

from rxtrading.core.columns import Burst, Heartbeat, codes_of
from rxtrading.core.held_events import HeldEvents
from rxtrading.core.limits import MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.short_runs import with_room
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.operators import _reorder_kernel as kernel
from rxtrading.operators.event_time._clocks_kernel import GONE, NO_TIME, Rows
from rxtrading.operators.event_time.buffering import BufferOptions
from rxtrading.operators.event_time.scan import EventTimeScan, Ints, link_by_key, times_of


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


_NEW_KEY = np.zeros(1, kernel.KEY)
_NEW_KEY[["latest", "floor"]] = NO_TIME, MIN_TIME
_SLACK = 1024  # events that have left, and may still take up room


class _Reorder(EventTimeScan):
    version = 3
    cuts_windows = False
    held_name = "events"

    def __init__(self, grace: int, timing: BufferOptions, across_symbols: bool) -> None:
        name = describe_call("reorder", format_duration(grace))
        parts = kernel.reorder, _NEW_KEY, kernel.SHARED
        super().__init__(name, timing, *parts, by_symbol=not across_symbols)
        self.shared.grace, self.shared.most = grace, MAX_WINDOW_VALUES
        self._events, self._nodes, self._kept = HeldEvents(), np.zeros(0, kernel.NODE), 0

    def on_heartbeat(self, beat: Heartbeat) -> Iterator[Burst]:
        if self.by_symbol or not self.shared.ranks:  # each symbol has its own clock
            yield beat.unheard()
            return
        yield from self.emit_until([0], beat.time - self.shared.grace)
        yield Heartbeat(beat.time - self.shared.grace, beat.lag)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        held = () if self.by_symbol else self._events.take(self._held())
        return [*super().still_needs(silence), *(event.symbol for event in held)]

    def run(self, rows: Rows, burst: Burst) -> Iterator[Burst]:
        shared = self.shared
        shared.first = len(self._events)
        if len(burst):
            self._events.add(burst)
        self._nodes = with_room(self._nodes, len(self._events))
        self.made = with_room(self.made, len(self._events))
        self.kernel(
            self.shared_array, self.keys, self.timers, self._nodes, rows, self.made, self.late
        )
        if shared.forced:
            self.scope.health.counts["released before their grace ended"] += shared.forced
            shared.forced = 0
        made = self.take_made(burst, rows.times)
        ordered = self._events.take(made["item"][self.order_of(made)]) if len(made) else []
        if len(self._events) > 2 * self._kept + _SLACK + len(self.keys):
            self._compact()
        yield ordered

    def next_due(self) -> Any:
        return self._nodes["time"][self.keys["root"][self.keys["count"] > 0]]

    def keep(self, slots: NDArray[np.intp]) -> None:
        self._compact()
        self._events.forget_symbols()

    def save_state(self) -> Any:
        held = list(self._events.take(self._held()))
        return {"clocks": self.save_clocks("floor"), "held": held}

    def restore_state(self, state: Any) -> None:
        self.restore_clocks(state["clocks"])
        held, keys = state["held"], self.keys
        self._events.add(held)
        nodes = self._nodes = np.full(len(held), -1, kernel.NODE)
        nodes["time"] = times_of(held, "time")
        slots = codes_of(held, self.symbols) * self.by_symbol
        order = np.lexsort((nodes["time"], slots))  # a sorted list is a heap
        used, firsts, lasts, counts = link_by_key(nodes["left"], slots, order)
        keys["root"][used], keys["last"][used], keys["count"][used] = firsts, lasts, counts
        self.set_timers()

    def _held(self) -> Ints:
        return np.flatnonzero(self._nodes["left"][: len(self._events)] != GONE)

    def _compact(self) -> None:
        held = self._held()
        nodes, self._kept = self._nodes[held], len(held)
        for table, name in (
            (nodes, "left"),
            (nodes, "right"),
            (self.keys, "root"),
            (self.keys, "last"),
        ):
            table[name] = np.where(table[name] < 0, -1, held.searchsorted(table[name]))
        self._nodes[: len(held)] = nodes
        self._events.keep(held)
