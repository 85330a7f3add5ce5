"""The base of `windows` and `reorder`: a scan in which each key has an event-time clock."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, checked_times, codes_of, picked
from rxtrading.core.streams.scope import Silence
from rxtrading.core.system.short_runs import TieredKernel, as_structures
from rxtrading.core.text import describe_call
from rxtrading.core.timers import NOT_DUE, due_times, timers_for
from rxtrading.engine.cross_section import alphabetical_places
from rxtrading.engine.events import read_field
from rxtrading.operators.base import trades
from rxtrading.operators.base.keys import Keys
from rxtrading.operators.event_time._clocks_kernel import (
    BY_ITS_OWN,
    BY_START,
    BY_WATERMARK,
    LATE,
    MADE,
    Rows,
)
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions

Ints = NDArray[np.int64]

_NO_TIMES, _NO_CODES = np.empty(0, np.int64), np.empty(0, np.int32)


class EventTimeScan(BufferingStage):
    """A stage whose kernel drops late events and follows watermarks.

    A subclass implements `run`, `next_due` and `keep`. A key's slot is its symbol's code, or 0.
    """

    closes_at_ends = False
    """Whether the kernel needs the `end` of each event."""

    def __init__(
        self,
        name: str,
        timing: BufferOptions,
        kernel: Callable[..., Any],
        new_key: NDArray[Any],
        shared: np.dtype[Any],
        *,
        field: str = "time",
        by_symbol: bool = True,
        checks_far_ahead: bool = True,
    ) -> None:
        """`new_key` is the record with which each key starts."""
        super().__init__(name, timing, checks_far_ahead=checks_far_ahead and field == "time")
        self.signature = describe_call("keyed_scan", name, key="symbol" if by_symbol else None)
        self.title, self.field, self.by_symbol = name, field, by_symbol
        if not by_symbol:
            self.across_symbols = f"{name} is not keyed by symbol"
        self.kernel, self.symbols = TieredKernel(kernel), Keys("symbol", name)
        self.shared_array = np.zeros(1, shared)
        self.shared = as_structures(self.shared_array)[0]
        self.shared.max_jump = timing.max_jump or 0
        self.keys, self.timers, self._new_key = new_key.copy(), timers_for(1), new_key
        self.made, self.late = np.zeros(0, MADE), np.zeros(0, LATE)
        self._jump_warnings = trades.JumpWarnings(None)

    def run(self, rows: Rows, burst: Burst) -> Iterator[Burst]:
        """Run the kernel from its first row, and yield what it makes."""
        raise NotImplementedError

    def next_due(self) -> Ints:
        """Return for each key that holds something when it next has to emit."""
        raise NotImplementedError

    def keep(self, slots: NDArray[np.intp]) -> None:
        """Follow the keys, of which these alone have been kept, numbered anew from 0."""
        raise NotImplementedError

    def open(self) -> None:
        super().open()
        self.follows_watermark &= self.field in ("start", "end", "time")

    def close(self) -> None:
        self._jump_warnings.close()
        super().close()

    def fold(self, burst: Burst) -> Iterator[Burst]:
        if not len(burst):
            return
        codes = np.array(codes_of(burst, self.symbols))
        self._add_keys()
        if len(codes) > len(self.late):
            self.late = np.empty(len(codes), LATE)
        self.kernel.expect(len(codes))
        rows = Rows(
            codes if self.by_symbol else np.zeros_like(codes),
            codes,
            times_of(burst, self.field),
            times_of(burst, "start") if self.in_order else _NO_TIMES,
            times_of(burst, "end") if self.closes_at_ends else _NO_TIMES,
        )
        self.shared.row = 0
        yield from self.run(rows, burst)

    def emit_until(self, slots: Any, time: int = NOT_DUE) -> Iterator[Burst]:
        """Yield what these keys hold up to `time`, one key after another."""
        return self._emit(slots, time, is_watermark=False)

    def on_watermark(self, time: int) -> Iterator[Burst]:
        if not self.in_order and self.timers[1] <= time:
            due = np.flatnonzero(due_times(self.timers) <= time)
            yield from self._emit(due, time, is_watermark=True)

    def flush(self) -> Iterator[Burst]:
        slots = np.flatnonzero(self.keys["rank"])
        return self.emit_until(slots[self.keys["rank"][slots].argsort()])

    def release(self, silence: Silence) -> Iterator[Burst]:
        if not self.follows_watermark:
            yield from self.emit_until(self._slots_of(silence), silence.now)

    def still_needs(self, silence: Silence) -> Iterable[str]:
        holding = (slot for slot in self._slots_of(silence) if self.keys["count"][slot])
        return [*super().still_needs(silence), *map(self.symbols.names.__getitem__, holding)]

    def forget(self, silence: Silence) -> None:
        movers = {self.symbols.names[at] for at in self.keys["mover"][self.keys["rank"] > 0]}
        self.symbols, kept = self.symbols.without(
            silence.symbols if self.by_symbol else silence.symbols - movers
        )
        self.keys["mover"] = kept.searchsorted(self.keys["mover"])
        if self.by_symbol:
            self.keys = np.append(self.keys[kept], self._new_key)
        self.keep(kept)
        self.set_timers()

    def count_held(self) -> int:
        return int(self.keys["count"].sum())

    def take_made(self, burst: Burst, times: Ints) -> NDArray[Any]:
        """Count and pass on what the kernel has dropped. Return what it has made."""
        shared = self.shared
        if shared.late or shared.jumps:
            late = self.late[: shared.late]
            trades.count_drops(
                self.scope.health, {trades.LATE: len(late), trades.JUMP: shared.jumps}
            )
            shared.late = shared.jumps = 0
            far = late[times[late["row"]] + trades.FAR_BEHIND < late["latest"]]
            for first in np.sort(np.unique(far["mover"], return_index=True)[1]):
                _, latest, mover = far[first].tolist()
                self._jump_warnings.note(self.symbols.names[mover], latest)
            for event in picked(burst, late["row"]) if self.timing.late is not None else ():
                self.timing.late.on_next(event)  # type: ignore[union-attr]
        made, shared.made = self.made[: shared.made], 0
        return made

    def order_of(self, made: NDArray[Any]) -> NDArray[np.intp] | slice:
        """Return the order in which to emit: what a watermark lets go, by time and by symbol."""
        if len(made) < 2 or not self.follows_watermark:
            return slice(None)
        together = made["cause"] <= BY_START
        slots, codes = np.unique(made["slot"], return_inverse=True)
        names = [repr(self.symbols.names[slot]) for slot in slots.tolist()]
        places = alphabetical_places(names)[codes]
        rows = np.where(made["cause"] == BY_WATERMARK, 0, made["row"])
        return np.lexsort((places * together, made["due"] * together, ~together, rows))

    def save_clocks(self, *fields: str) -> dict[str, Any]:
        count = len(self.symbols) if self.by_symbol else 1
        names = "latest", "mover", "rank", *fields
        return {"symbols": self.symbols.names} | {it: self.keys[it][:count].copy() for it in names}

    def restore_clocks(self, saved: dict[str, Any]) -> None:
        self.symbols.encode(saved["symbols"])
        self._add_keys()
        for name in saved.keys() - {"symbols"}:
            self.keys[name][: len(saved[name])] = saved[name]
        self.shared.ranks = self.keys["rank"].max()

    def set_timers(self) -> None:
        times = np.full(len(self.keys), NOT_DUE)
        times[self.keys["count"] > 0] = self.next_due()
        self.timers = timers_for(len(times), times)

    def _emit(self, slots: Any, time: int, *, is_watermark: bool) -> Iterator[Burst]:
        self.shared.row, self.shared.cause = 0, BY_WATERMARK if is_watermark else BY_ITS_OWN
        times = np.full(len(slots), time)
        return self.run(Rows(np.array(slots, np.int32), _NO_CODES, times, _NO_TIMES, _NO_TIMES), ())

    def _add_keys(self) -> None:
        if self.by_symbol and len(self.symbols) > len(self.keys):
            self.keys = np.append(self.keys, self._new_key.repeat(len(self.symbols)))
            self.set_timers()

    def _slots_of(self, silence: Silence) -> list[int]:
        silent = silence.symbols & self.symbols.codes.keys() if self.by_symbol else ()
        return [self.symbols.codes[symbol] for symbol in sorted(silent)]


def link_by_key(links: NDArray[Any], slots: NDArray[Any], order: Ints) -> tuple[Ints, ...]:
    """Chain each key's items through `links`, in an `order` that keeps a key's items together.

    Return the slots that have items, and for each its first item, its last and their count.
    """
    used, firsts, counts = np.unique(slots[order], return_index=True, return_counts=True)
    lasts = order[firsts + counts - 1]
    links[order[:-1]], links[lasts] = order[1:], -1
    return used, order[firsts], lasts, counts


def times_of(burst: Burst, field: str) -> Ints:
    """Return a field as nanoseconds, in an array of its own."""
    if isinstance(burst, Columns) and field in burst.arrays:
        times = burst.arrays[field]
        return times.copy() if times.dtype == np.int64 else checked_times(burst.values(field))
    values = [getattr(event, field, None) for event in burst]
    if any(each is None for each in values):
        values = [read_field(event, field) for event in burst]
    return checked_times(values)
