"""`windows`, which aggregates any events in windows of any shape."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.columns import Burst, Columns, Watermark, part_of
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.records import Row, Tick
from rxtrading.core.schema import SYMBOL, TIME, Field, Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration
from rxtrading.core.zones import beyond_calendar, check_zones, with_zone
from rxtrading.engine.expression import Indicator, ingredients, looks_across, within_one_period
from rxtrading.engine.fields import added_fields, check_free, column_names
from rxtrading.operators.base.event_columns import runs_of
from rxtrading.operators.base.indicator_stage import check_fields, fields_read_by
from rxtrading.operators.base.trades import OUTSIDE, keep_priced, with_nonpositive
from rxtrading.operators.event_time.buffering import BufferOptions, has_window_watermarks
from rxtrading.operators.event_time.scan import EventTimeScan, KeyClock
from rxtrading.operators.event_time.zones import (
    align_daily_bars,
    resumed_timetable,
    zone_needed,
)
from rxtrading.operators.windows.aggregation import Aggregation
from rxtrading.operators.windows.shapes import OpenWindow, WindowShape, clock_assigner
from rxtrading.operators.windows.summaries import Panes, Summarizer, can_summarize

_NEVER = -(2**63)
_COSTLY_OVERLAP = 50
_START = attrgetter("start")


@described
def windows(
    shape: WindowShape,
    /,
    *,
    time: str | None = None,
    flush: bool | None = None,
    idle: Duration | None = None,
    allow_nonpositive: bool = False,
    max_jump: Duration | None = None,
    late: abc.ObserverBase[Any] | None = None,
    **aggregates: Indicator,
) -> Operator[Row]:
    """Emit a row for each of a symbol's windows, when an event of that symbol passes its end.

        ticks  --0s--1s--2s--3s--4s--|
        rows   ----------2-------2---|     windows(tumbling("2s"), n=moving("count"))

    A row has `symbol`, `start`, `end`, `time` and the latest value of each of the `aggregates`,
    which start afresh in each window. With no aggregates it has the window's `events`. An event
    that no open window can take is late. The other options are those of `bars`.

    >>> from rxtrading import from_iterable, tumbling
    >>> from rxtrading.indicators import moving
    >>> ticks = from_iterable([Tick("A", n * 10**9, 10.0 + n) for n in range(5)])
    >>> means = ticks.pipe(windows(tumbling("2s"), mean=moving("mean")))
    >>> _ = means.subscribe(lambda row: print(row.mean))
    10.5
    12.5
    14.0

    Args:
        shape: `tumbling(...)`, `sliding(...)`, `sessions(...)` or `by_count(...)`.
        time: The field that places an event. By default it is `time`, or on the clock's windows
            a bar's `start`, since a bar is known only once its window has ended.
    """
    if not isinstance(shape, WindowShape):
        raise ParameterError(f"windows takes a shape such as tumbling('5min'), not {shape!r}")
    if aggregates:
        check_free(column_names(aggregates), ["start", "end"])
    if not isinstance(time, str | None):
        raise ParameterError(f"time must be the name of a field, not {time!r}")
    timing = BufferOptions.checked(flush, idle, max_jump, late)
    aggregates = {name: within_one_period(each) for name, each in aggregates.items()}

    def placed_by(given: Schema) -> str:
        are_bars = given.events == "bars" or (given.events is None and given.width is not None)
        return time or ("start" if shape.by_clock and are_bars else "time")

    if name := next((name for name, each in aggregates.items() if looks_across(each)), None):
        raise ParameterError(
            f"{name} compares all symbols of a window, and an aggregate sees one symbol's events: "
            "put across in a with_indicators, before or after windows"
        )

    def gives(given: Schema) -> Schema:
        # Placed by its `time`, a session's last bar would be outside the hours.
        clock = given if placed_by(given) == "start" else replace(given, hours=None)
        clock = with_nonpositive(with_zone(clock, shape.timezone, shape.hours), allow_nonpositive)
        if table := shape.assigner(clock).table:
            check_zones(given, clock, "windows", table.width)
        check_fields(aggregates.values(), clock)
        bounds = SYMBOL, Field("start", "time"), Field("end", "time"), TIME
        added = added_fields(aggregates, clock) if aggregates else [Field("events", "any")]
        marked = has_window_watermarks(given) and placed_by(given) == "start" and shape.by_clock
        return clock.becoming(Schema("other", (*bounds, *added), watermarked=marked))

    def apply(source: Observable[Any]) -> Observable[Row]:
        field = placed_by(schema_of(source))
        may_be_bars = time is None and shape.by_clock
        stage = partial(_Windows, shape, aggregates, field, may_be_bars, timing, allow_nonpositive)
        return operator(stage, gives)(source)

    return apply


@saved_as("WindowTrack")
@dataclass(slots=True)
class _SymbolWindows(KeyClock):
    opened: list[OpenWindow] = field(default_factory=list)
    closed: int = _NEVER
    seen: int = 0
    panes: Panes = field(default_factory=Panes)


class _Windows(EventTimeScan):
    version = 3
    ordered_by = "end"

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
        super().__init__(
            call, _SymbolWindows, timing, time, "symbol", checks_far_ahead=not shape.counted
        )
        self._may_be_bars, self._are_bars = may_be_bars, False
        self._shape, self.named = shape, aggregates
        self._symbols = Symbols()
        self.parameters = [part for each in aggregates.values() for part in ingredients(each)]
        self.reads = fields_read_by(aggregates.values())
        self.unshared = {name: each for name, each in aggregates.items() if not can_summarize(each)}
        self.columns = column_names(aggregates) if aggregates else ["events"]
        self._names = ["symbol", "start", "end", "time", *self.columns]

    @cached_property
    def aggregation(self) -> Aggregation:
        """The aggregates that cannot share summaries, and so run in each window."""
        return Aggregation(self.unshared, self.schema.becoming(self.given))

    @cached_property
    def summarizer(self) -> Summarizer:
        shared = {name: each for name, each in self.named.items() if name not in self.unshared}
        return Summarizer(shared, self.schema.becoming(self.given), self._shape.counted)

    def open(self) -> None:
        if self._may_be_bars and self.given.events is None and self.given.width is not None:
            self.field = "start"  # the width may have been learnt from the first event
        if self.unshared and self._shape.overlap >= _COSTLY_OVERLAP:
            log.warning(
                "windows computes %s anew in each of the %s windows that hold an event: they "
                "share only the likes of moving('mean'), and an indicator with a length of its "
                "own, in with_indicators, slides at no such cost",
                ", ".join(self.unshared),
                f"{self._shape.overlap:,}",
            )
        self._assigner = self._shape.assigner(self.schema)
        if (table := self._assigner.table) and self.states:
            starts = {window.start for state in self.states.values() for window in state.opened}
            table = resumed_timetable(table, starts, "the shape of windows")
            self._assigner = clock_assigner(table, self._shape.overlap)
        self.reads = {*self.reads, *zone_needed(self.given, self.schema)}
        super().open()
        self.follows_watermark &= not self._shape.counted

    def fold(self, burst: Burst) -> Iterator[Burst]:
        table, health = self._assigner.table, self.scope.health
        if self._may_be_bars and len(burst):
            self._may_be_bars = False
            self._are_bars = (self.given.events or next(runs_of(burst))[0]) == "bars"
            self.field = "start" if self._are_bars else "time"
        if self.given.events == "ticks" or _are_ticks(burst):
            burst = keep_priced(burst, self._symbols, health, self.schema.nonpositive)
        elif table and self.field == "start" and (self._are_bars or self.given.events == "bars"):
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
        if self.schema.watermarked and self.states:
            yield Watermark(max(state.closed for state in self.states.values()))

    def forget(self, silence: Silence) -> None:
        super().forget(silence)
        self._symbols = Symbols()

    def add_event(self, state: _SymbolWindows, event: Any, time: int) -> list[Row] | None:
        counted, opened = self._shape.counted, state.opened
        position = state.seen if counted else time
        known_at = getattr(event, "time", time)
        table = self._assigner.table
        if table and table.hours and not table.known[0] <= time < table.known[1]:
            raise beyond_calendar(time, table)
        is_timed = self.is_timed and not counted
        rows = self._close(state, event.symbol, position, None if is_timed else known_at)
        if table and table.hours and time < table.place(time)[2]:
            self.scope.health.drops[OUTSIDE] += 1
            return rows
        if not self._assigner.assign(opened, position, state.closed):
            return None
        if position < max(state.closed, opened[-1].start):
            self.scope.health.counts["too late for some of their windows"] += 1
        self._add(state, bisect_right(opened, position, key=_START), event, time)
        state.seen += 1
        # A window closes at once when its count is full, or when a bar reaches its end.
        if self._are_bars:
            return rows + self._close(state, event.symbol, event.end, known_at)
        return self._close(state, event.symbol, state.seen, known_at) if counted else rows

    def count_held(self) -> int:
        return sum(len(state.opened) for state in self.states.values())

    def next_due(self, state: _SymbolWindows) -> int | None:
        return state.opened[0].end if state.opened else None

    def emit_until(self, state: _SymbolWindows, until: int | None, now: int | None) -> list[Row]:
        if not state.opened:
            return []
        rows = self._close(
            state, state.mover, state.opened[-1].end if until is None else until, now
        )
        if self._shape.counted:  # the next event begins a window, and so is never late
            state.seen, state.closed = 0, _NEVER
        return rows

    def _add(self, state: _SymbolWindows, count: int, event: Any, time: int) -> None:
        """Add the event to the first `count` open windows."""
        summarizer = self.summarizer
        values = summarizer.read(event, time)
        for summary in state.panes.summaries_for(count - 1, len(state.opened), summarizer):
            summarizer.add(summary, values, state.seen)
        if self.unshared:
            self._aggregate(state.opened[:count], event)
        elif not self.named:
            _keep(state.opened[:count], event)

    def _aggregate(self, opened: list[OpenWindow], event: Any) -> None:
        aggregation = self.aggregation
        for window in opened:
            if window.contents is None:
                window.contents = [aggregation.fresh(), aggregation.blank()]
            states, latest = window.contents
            for at, output in enumerate(aggregation.advance(states, event)):
                if output is not None:
                    latest[at] = output

    def _close(self, state: _SymbolWindows, symbol: str, until: int, time: int | None) -> list[Row]:
        rows = []
        while state.opened and state.opened[0].end <= until:
            window = state.opened.pop(0)
            state.closed = window.end
            row: dict[str, Any] = dict.fromkeys(self._names)
            row.update(symbol=symbol, start=window.start, end=window.end)
            row |= self.summarizer.columns(state.panes.pop(self.summarizer))
            row["time"] = row["end"] if time is None else time
            if self.unshared:
                row |= self.aggregation.columns(window.contents[1])
            elif not self.named:
                row["events"] = tuple(window.contents)
            rows.append(Row(row))
        return rows


def _keep(opened: list[OpenWindow], event: Any) -> None:
    if len(opened[0].contents or ()) >= MAX_WINDOW_VALUES:
        raise InputError(
            f"a window of {event.symbol!r} has {MAX_WINDOW_VALUES:,} events, which is the "
            "limit: shorten it, or give `windows` aggregates, so that it keeps no events"
        )
    for window in opened:
        if window.contents is None:
            window.contents = []
        window.contents.append(event)


def _are_ticks(burst: Burst) -> bool:
    if isinstance(burst, Columns):
        return burst.record is Tick
    return all(type(event) is Tick for event in burst)
