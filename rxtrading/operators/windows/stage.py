"""The stage of `windows`, which joins its kernel's windows to their aggregates."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, Watermark, part_of, picked
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.records import Row, Tick
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.system.short_runs import with_room
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY
from rxtrading.core.timetable import timetable
from rxtrading.core.zones import beyond_calendar
from rxtrading.engine.expression import Indicator, ingredients
from rxtrading.engine.fields import column_names
from rxtrading.operators.base.event_columns import runs_of
from rxtrading.operators.base.indicator_stage import fields_read_by
from rxtrading.operators.base.trades import OUTSIDE, keep_priced
from rxtrading.operators.event_time._clocks_kernel import BY_ITS_OWN, GONE, NO_TIME, Rows
from rxtrading.operators.event_time.buffering import BufferOptions
from rxtrading.operators.event_time.scan import EventTimeScan, Ints, link_by_key, times_of
from rxtrading.operators.event_time.zones import (
    align_daily_bars,
    resumed_timetable,
    zone_needed,
)
from rxtrading.operators.windows import _windows_kernel as kernel
from rxtrading.operators.windows.aggregates import PerWindowAggregates, SharedAggregates
from rxtrading.operators.windows.shapes import WindowShape
from rxtrading.operators.windows.summaries import can_summarize

_COSTLY_OVERLAP = 50
# So that the kernel's lists, and the states of new windows, stay in the processor's cache.
_ROWS_AT_ONCE, _WINDOWS_AT_ONCE = 2**14, 2**12

_NEW_KEY = np.zeros(1, kernel.KEY)
_NEW_KEY[["latest", "closed", "until"]] = NO_TIME


class Windows(EventTimeScan):
    version = 3

    def __init__(
        self,
        shape: WindowShape,
        aggregates: dict[str, Indicator],
        time: str,
        may_be_bars: bool,
        timing: BufferOptions,
        allow_nonpositive: bool,
    ) -> None:
        call = describe_call(
            "windows", shape, time=time, allow_nonpositive=allow_nonpositive, **aggregates
        )
        parts = kernel.assign, _NEW_KEY, kernel.SHARED
        super().__init__(call, timing, *parts, field=time, checks_far_ahead=not shape.counted)
        self._may_be_bars, self.shape, self.named = may_be_bars, shape, aggregates
        self._all_symbols = Symbols()  # includes symbols with no trade, and so no state
        self.parameters = [part for each in aggregates.values() for part in ingredients(each)]
        self.reads = fields_read_by(aggregates.values())
        self.unshared = {name: each for name, each in aggregates.items() if not can_summarize(each)}
        self.columns = column_names(aggregates) if aggregates else ["events"]
        self._windows, self._lists = np.zeros(0, kernel.WINDOW), _lists(0)

    @cached_property
    def in_panes(self) -> SharedAggregates:
        shared = {name: each for name, each in self.named.items() if name not in self.unshared}
        given = self.schema.becoming(self.given)
        return SharedAggregates(shared, given, with_bounds=self.shape.counted)

    @cached_property
    def _in_each(self) -> PerWindowAggregates:
        given = self.schema.becoming(self.given)
        return PerWindowAggregates(self.unshared, given, keeps_events=not self.named)

    def open(self) -> None:
        shape, shared = self.shape, self.shared
        if self._may_be_bars and self.given.events is None and self.given.width is not None:
            self.field = "start"  # the width may have been learnt from the first event
        if self.unshared and shape.overlap >= _COSTLY_OVERLAP:
            log.warning(
                "windows computes %s anew in each of the %s windows that hold an event: they "
                "share only the likes of moving('mean'), and an indicator with a length of its "
                "own, in with_indicators, slides at no such cost",
                ", ".join(self.unshared),
                f"{shape.overlap:,}",
            )
        if (table := shape.table(self.schema)) and shared.windows:
            starts = set(self._windows["start"][: shared.windows].tolist())
            table = resumed_timetable(table, starts, "the shape of windows")
        self._table = table
        self.reads = {*self.reads, *zone_needed(self.given, self.schema)}
        super().open()
        self.follows_watermark &= not shape.counted
        shared.kind, shared.size, shared.step = shape.kind, shape.size, shape.step
        shared.overlap, shared.spreads = shape.overlap, bool(self.unshared or not self.named)
        shared.is_timed = self.is_timed and not shape.counted
        if table is None:
            table = timetable(DAY)  # the kernel is compiled for one kind of arguments
        else:
            shared.kind = kernel.WITHIN_SESSIONS if table.hours and table.step else shape.kind
            shared.step, shared.has_hours = table.step, bool(table.hours)
            shared.known, shared.unknown = table.known
        self._clock = *table.clock, table.spans

    def fold(self, burst: Burst) -> Iterator[Burst]:
        table, health = self._table, self.scope.health
        if self._may_be_bars and len(burst):
            self._may_be_bars = False
            self.closes_at_ends = (self.given.events or next(runs_of(burst))[0]) == "bars"
            self.field = "start" if self.closes_at_ends else "time"
        are_bars = self.closes_at_ends or self.given.events == "bars"
        if self.given.events == "ticks" or _are_ticks(burst):
            burst = keep_priced(burst, self._all_symbols, health, self.schema.nonpositive)
        elif table and self.field == "start" and are_bars:
            burst = align_daily_bars(table, burst, self.given, health)
        yield from super().fold(burst)
        if self.in_order and len(burst):
            yield Watermark(next(iter(part_of(burst, slice(-1, None)))).start)

    def on_watermark(self, time: int) -> Iterator[Burst]:
        yield from super().on_watermark(time)
        if time == MIN_TIME or not self.in_order:
            yield Watermark(time)

    def flush(self) -> Iterator[Burst]:
        yield from super().flush()
        if self.schema.watermarked and self.shared.ranks:
            yield Watermark(int(self.keys["closed"].max()))

    def run(self, rows: Rows, burst: Burst) -> Iterator[Burst]:
        shared, parts, error = self.shared, list[Columns](), None
        status = kernel.NEEDS_ROOM
        while status == kernel.NEEDS_ROOM and error is None:
            self._make_room(len(burst))
            status = self.kernel(
                self.shared_array, self.keys, self.timers, self._windows, rows, self.made,
                self.late, self._lists, self._clock,
            )  # fmt: skip
            made = self.take_made(burst, rows.times)
            values, error = self._aggregate(burst, rows.times, made)
            if len(values.get("start", ())):
                parts.append(self._as_rows(made[: len(values["start"])], values, burst, rows.times))
        self.in_panes.events_seen += len(burst)
        if shared.outside:
            self.scope.health.drops[OUTSIDE] += shared.outside
        if shared.partly_late:
            self.scope.health.counts["too late for some of their windows"] += shared.partly_late
        shared.outside = shared.partly_late = 0
        yield from parts
        if error is None and status == kernel.BEYOND_THE_CALENDAR:
            error = beyond_calendar(int(rows.times[shared.row]), self._table)  # type: ignore[arg-type]
        if error is not None:
            raise error

    def next_due(self) -> Any:
        return self._windows["end"][self.keys["oldest"][self.keys["count"] > 0]]

    def keep(self, slots: NDArray[np.intp]) -> None:
        self._all_symbols = Symbols()
        self._windows["slot"] = slots.searchsorted(self._windows["slot"])
        self.in_panes.runner.keep(slots)

    def save_state(self) -> Any:
        self._compact()
        windows = self._windows[: self.shared.windows]
        return {
            "clocks": self.save_clocks("closed", "seen", "pane"),
            "windows": [windows[name].copy() for name in ("slot", "start", "end")],
            "panes": [self.in_panes.events_seen, self.in_panes.runner.save()],
            "in each": self._in_each.save(),
        }

    def restore_state(self, state: Any) -> None:
        self.restore_clocks(state["clocks"])
        slots, starts, ends = state["windows"]
        windows = self._windows = np.zeros(len(slots), kernel.WINDOW)
        windows["slot"], windows["start"], windows["end"] = slots, starts, ends
        self.shared.windows = self.shared.open = len(windows)
        self._link()
        self.set_timers()
        self.in_panes.events_seen, steps = state["panes"]
        self.in_panes.runner.restore(steps)
        self._in_each.restore(state["in each"])

    def _aggregate(
        self, burst: Burst, times: Ints, made: NDArray[Any]
    ) -> tuple[dict[str, Any], Exception | None]:
        """Run the aggregates on the kernel's lists. Return the closed windows' fields."""
        shared, lists, failed = self.shared, self._lists, None
        panes, members, shared.panes, shared.members = shared.panes, shared.members, 0, 0
        values: dict[str, Any] = {}
        if panes and self.in_panes.names:
            rows, slots, actions = (each[:panes] for each in lists[:3])
            values, failed = self.in_panes.run(
                burst, times, rows, slots, actions, len(self.symbols)
            )
            made = made[: max(map(len, values.values()), default=0)]
        if members:
            rows, windows = (each[:members] for each in lists[3:])
            if (other := self._in_each.run(burst, rows, windows, shared.windows)) is not None:
                failed = other if failed is None or other.row < failed.row else failed
                made = made[made["row"] < other.row]
        if len(made):
            bounds = {name: self._windows[name][made["item"]] for name in ("start", "end")}
            values = bounds | {name: each[: len(made)] for name, each in values.items()}
            values |= self._in_each.values_of(made["item"].tolist())
        return values if len(made) else {}, failed.error if failed else None

    def _as_rows(self, made: Any, values: dict[str, Any], burst: Burst, times: Ints) -> Columns:
        values["time"] = values["end"]
        if len(burst):
            causes = picked(burst, made["row"])
            is_stamped = (
                "time" in causes.arrays
                if isinstance(causes, Columns)
                else hasattr(causes[0], "time")
            )
            known = times_of(causes, "time") if is_stamped else times[made["row"]]
            values["time"] = np.where(made["cause"] == BY_ITS_OWN, values["end"], known)
        arrays = {name: values[name] for name in ("start", "end", "time", *self.columns)}
        rows = Columns(Row, self.symbols, made["slot"].astype(np.int32), arrays)
        return rows.take(self.order_of(made))

    def _make_room(self, events: int) -> None:
        """Forget closed windows now and then, and let one call open only so many."""
        shared = self.shared
        if shared.windows > 2 * shared.open + _WINDOWS_AT_ONCE // 4:
            self._compact()
        if (room := min(events, _ROWS_AT_ONCE) + shared.open + 4 * shared.overlap + 8) > len(
            self._lists.actions
        ):
            self._lists = _lists(2 * room)
        wanted = shared.windows + min(events, _WINDOWS_AT_ONCE) + 4 * shared.overlap + 8
        if wanted > len(self._windows):
            self._windows = with_room(self._windows, wanted)
            self.made = np.zeros(len(self._windows), self.made.dtype)

    def _compact(self) -> None:
        kept = np.flatnonzero(self._windows["next"][: self.shared.windows] != GONE)
        self._windows[: len(kept)] = self._windows[kept]
        self.shared.windows = len(kept)
        self._in_each.keep(kept)
        self._link()

    def _link(self) -> None:
        """Make each symbol's list of windows, which are all open, in the order of their numbers."""
        windows, keys = self._windows[: self.shared.windows], self.keys
        order = windows["slot"].argsort(kind="stable")
        slots, firsts, lasts, counts = link_by_key(windows["next"], windows["slot"], order)
        keys["oldest"][slots], keys["newest"][slots] = firsts, lasts
        keys["count"][slots], keys["next_start"][slots] = counts, NO_TIME


def _lists(room: int) -> kernel.Lists:
    kinds = np.int64, np.int32, np.int64, np.int64, np.int32
    return kernel.Lists(*(np.empty(room, kind) for kind in kinds))


def _are_ticks(burst: Burst) -> bool:
    if isinstance(burst, Columns):
        return burst.record is Tick
    return all(type(event) is Tick for event in burst)
