"""`gaps`, which tells when a symbol has fallen silent."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Heartbeat, codes_of
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Row
from rxtrading.core.schema import SYMBOL, TIME, Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.symbols import Symbols
from rxtrading.core.system.short_runs import TieredKernel
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, format_duration, parse_duration
from rxtrading.operators._gaps_kernel import find_gaps
from rxtrading.operators.base.event_columns import column_of, frozen
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions

_GAPS = Schema("other", (SYMBOL, TIME, Field("since", "time")))


@described
def gaps(length: Duration, *, watermark: Duration = "1s") -> Operator[Row]:
    """Emit a row of `symbol`, `time` and `since`, once, when a symbol has been silent too long.

        ticks  --A0--B0--B20--B40--A50--|
        gaps   ---------------A30-------|     gaps("30s")

    `since` is the time of its last event, and `time` is `length` later. All symbols' events move
    the clock, and after `live` so does the wall clock, even while the feed is down.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 1.0), Tick("B", 40 * 10**9, 1.0)])
    >>> _ = ticks.pipe(gaps("30s")).subscribe(lambda gap: print(gap.symbol, gap.time // 10**9))
    A 30

    Args:
        watermark: The grace: how far one symbol's events may come behind another's.
    """
    silence = parse_duration(length, "length")
    grace = parse_duration(watermark, "watermark", allow_zero=True)

    def gives(given: Schema) -> Schema:
        if not {"symbol", "time"} <= {*(given.readable or ["symbol", "time"])}:
            raise ParameterError("gaps takes events with a symbol and a time")
        return given.becoming(_GAPS)

    return operator(lambda: _Gaps(silence, grace), gives)


class _Gaps(BufferingStage):
    """Rows leave in the order of their times, however the clock came to pass them."""

    cuts_windows = False
    across_symbols = "gaps lets one symbol's events show another's silence"
    held_name = "gaps"

    def __init__(self, length: int, grace: int) -> None:
        super().__init__("gaps", BufferOptions.checked(None), checks_far_ahead=True)
        self.signature = describe_call("gaps", format_duration(length))
        self.reads = ["time"]
        self._length, self._grace, self._symbols = length, grace, Symbols()
        self._last, self._due = np.empty(0, np.int64), np.empty(0, np.int64)
        self._found: list[tuple[int, str]] = []  # a heap of the gaps that wait for the clock
        self._newest = self._first_due = MIN_TIME  # no symbol is due before the second
        self._find_gaps = TieredKernel(find_gaps)

    def fold(self, burst: Burst) -> Iterator[Burst]:
        if not len(burst):
            return
        slots = codes_of(burst, self._symbols)
        try:
            times = column_of(burst, "time")
        except (AttributeError, KeyError):
            raise InputError(f"gaps takes events with a time, not {next(iter(burst))!r}") from None
        if (added := 2 * len(self._symbols) - len(self._last)) > len(self._symbols):
            self._last = np.append(self._last, np.full(added, MIN_TIME - 1))
            self._due = np.append(self._due, np.full(added, MAX_TIME))
        self._find_gaps.expect(len(slots))
        found, rules = np.empty((2, len(slots)), np.int64), (self._length, self._grace)
        count = self._find_gaps(
            frozen(slots), frozen(times), *rules, self._newest, self._last, self._due, found
        )
        self._hold(*found[:, :count])
        self._newest = max(self._newest, int(times.max()))
        self._first_due = min(self._first_due, int(times.min()) + self._length)
        yield self._before(self._newest - self._grace)

    def beat(self, beat: Heartbeat) -> Iterator[Burst]:
        """Move the clock on any heartbeat, even in a silence, since that is what `gaps` reports."""
        yield from self.confirm(beat.time)
        yield self._before(beat.time - self._grace)

    def flush(self) -> Iterator[Burst]:
        yield self._before(self._newest)

    def count_held(self) -> int:
        return len(self._found)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        waiting = np.flatnonzero(self._due < MAX_TIME).tolist()
        return [*super().still_needs(silence), *map(self._symbols.names.__getitem__, waiting)]

    def forget(self, silence: Silence) -> None:
        self._symbols, kept = self._symbols.without(silence.symbols)
        self._last, self._due = self._last[kept], self._due[kept]

    def save_state(self) -> Any:
        count = len(self._symbols)
        return self._symbols.names, self._last[:count], self._due[:count], self._found, self._newest

    def restore_state(self, state: Any) -> None:
        names, self._last, self._due, self._found, self._newest = state
        self._symbols = Symbols(names)

    def _hold(self, slots: Any, times: Any) -> None:
        for slot, time in zip(slots.tolist(), times.tolist(), strict=True):
            heappush(self._found, (time, self._symbols.names[slot]))

    def _before(self, clock: int) -> list[Row]:
        if clock > self._first_due:
            slots = np.flatnonzero(self._due < clock)
            self._hold(slots, self._due[slots])
            self._due[slots] = MAX_TIME
            self._first_due = int(self._due.min(initial=MAX_TIME))
        rows = []
        while self._found and self._found[0][0] < clock:
            time, symbol = heappop(self._found)
            rows.append(Row(symbol=symbol, time=time, since=time - self._length))
        return rows
