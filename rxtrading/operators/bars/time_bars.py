"""`bars`, which turns ticks, quotes or shorter bars into OHLCV bars on tumbling windows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from reactivex import abc

from rxtrading.core.columns import Burst, Columns, Heartbeat, TickBatch, Watermark, picked
from rxtrading.core.errors import InputError, ParameterError, check_choice
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.records import Bar
from rxtrading.core.schema import BARS, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import DAY, SECOND, Duration, format_duration, parse_duration, parse_zone
from rxtrading.core.timetable import Width, check_hours, format_width, parse_width, timetable
from rxtrading.core.zones import beyond_calendar, check_fits, check_zones, with_zone
from rxtrading.operators.bars._bars_kernel import NO_WATERMARK, Rules
from rxtrading.operators.bars.open_bars import OpenBars, saved_starts
from rxtrading.operators.base import trades
from rxtrading.operators.base.event_columns import (
    TickBatcher,
    as_bars,
    as_quotes,
    check_priced,
    runs_of,
)
from rxtrading.operators.event_time.buffering import (
    BufferingStage,
    BufferOptions,
    check_observer,
    has_window_watermarks,
)
from rxtrading.operators.event_time.zones import (
    align_daily_bars,
    resumed_timetable,
    straddle_error,
    zone_needed,
)


class _Options(NamedTuple):
    width: Width
    timezone: str | None
    hours: str | None
    price: str | None
    carry: bool
    grace: int | None
    allow_nonpositive: bool
    challenge: bool
    forming: abc.ObserverBase[Bar] | None


@described
def bars(
    window: Duration = "5min",
    *,
    timezone: str | None = None,
    flush: bool | None = None,
    carry: bool = False,
    watermark: Duration | None = None,
    idle: Duration | None = None,
    allow_nonpositive: bool = False,
    max_jump: Duration | None = None,
    late: abc.ObserverBase[Any] | None = None,
    hours: str | None = None,
    price: Literal["mid", "bid", "ask"] | None = None,
    forming: abc.ObserverBase[Bar] | None = None,
    challenge: bool = False,
) -> Operator[Bar]:
    """Make each symbol's bars from ticks, quotes or shorter bars.

        ticks   --A 9:01--B 9:02--A 9:04--A 9:06--B 9:11--|
        bars    --------------------------A 9:00--B 9:00--A 9:05, B 9:10|

    A window closes at its symbol's first tick of a later one, or with the bar that reaches its
    end, and else at the end of the input. What is late, outside the `hours` or no trade is dropped
    and counted.

    >>> from rxtrading import Tick, from_iterable, parse_time
    >>> trades = [("09:29", 9.0), ("09:30", 10.0), ("10:15", 12.0), ("10:30", 11.0)]
    >>> ticks = from_iterable([Tick("A", parse_time(f"2026-03-02T{t}"), p) for t, p in trades])
    >>> _ = ticks.pipe(bars("1h", hours="09:30-16:00")).subscribe(print)  # doctest: +ELLIPSIS
    Bar(symbol='A', start='2026-03-02T09:30:00.000', open=10.0, high=12.0, low=10.0, close=12.0,...

    Args:
        window: A duration, or weeks or months, as in `1w` and `1mo`.
        timezone: Windows follow this zone's clock, and not the stream's.
        flush: Whether open windows close when the input ends. By default they do, unless more
            may follow: under a checkpoint, after `live` and in its history.
        carry: Fill a gap within one day or session with flat bars at the last close.
        watermark: Also close a window once any symbol, or a heartbeat, is this far past its end.
        idle: Close all open windows after this long a silence on the wall clock.
        allow_nonpositive: Accept zero and negative prices.
        max_jump: Drop a tick that is more than this ahead of its symbol's latest.
        late: An observer, such as a `Subject`, that is given the late events.
        hours: Clock times such as `09:30-16:00`, or an exchange's code such as `XNYS`.
        price: What to take of a quote. By default it is the mid.
        forming: An observer that is given the open bar each time that it changes.
        challenge: Follow the DEBS 2022 rules: open and close go by arrival, the last window
            stays open, and a tick that is far ahead is taken at its word.

    `7d` counts from 1970, a Thursday, unlike `1w`. In a zone with summer time a day may have 23 or
    25 hours, and the hour that comes twice has its own windows each time, if they are at most an
    hour wide. Carried bars have a volume of 0, and need a window of at least a second. An error, a
    signal or disposal closes no window.

    The first tick, and one that is over an hour ahead of all before it, waits. It goes on with a
    tick of any symbol that is at most an hour behind it, at the end of the input, or after `live`
    by the wall clock. Two ticks of its own symbol that are further behind have it dropped as
    `too far ahead`. Two wrong ticks in a row confirm each other: for such a feed, give `max_jump`.

    An exchange's calendar covers 1960 to 2099 at most, and some end with their last published year.
    A tick beyond it is an error. Its week starts on its first trading day.

    Longer bars equal those made from the same ticks. Their open, high or low is `None` where one
    that it rests on is. A bar that would straddle two windows is an error. Daily bars go by their
    date, and under `hours` are that day's session. A bar of quotes has their number as its volume.
    """
    width = parse_width(window)
    parse_zone(timezone)
    check_hours(hours, width)
    if carry and isinstance(width, int) and width < SECOND:
        raise ParameterError("carry needs a window of at least 1s, or a gap makes millions of bars")
    if price is not None:
        check_choice("price", price, ("mid", "bid", "ask"))
    check_observer("forming", forming)
    timing = BufferOptions.checked(
        False if challenge and flush is None else flush, idle, max_jump, late
    )
    grace = None if watermark is None else parse_duration(watermark, "watermark", allow_zero=True)
    options = _Options(
        width,
        timezone,
        hours,
        price,
        bool(carry),
        grace,
        bool(allow_nonpositive),
        challenge,
        forming,
    )

    def gives(given: Schema) -> Schema:
        check_priced(given, "bars")
        if price and (given.events == "bars" or "bid" not in (given.names or ["bid"])):
            raise ParameterError(f"price={price!r} is for quotes, and these are {given.events}")
        zoned = with_zone(given, timezone, hours)
        made = trades.with_nonpositive(zoned, allow_nonpositive).becoming(BARS)
        check_hours(made.hours, width)
        check_zones(given, made, "bars", width)
        check_fits(given, "bars", width, made.hours)
        watermarked = grace is not None or has_window_watermarks(given)
        return replace(made, width=width, watermarked=watermarked)

    return operator(lambda: _Bars(options, timing), gives)


class _Bars(BufferingStage):
    def __init__(self, options: _Options, timing: BufferOptions) -> None:
        super().__init__("bars", timing, checks_far_ahead=not options.challenge)
        self._options, self._saved = options, None
        self._watermark_sent = self._newest_end = MIN_TIME
        self._sends_watermarks = options.grace is not None
        self.drops_any_late_tick = options.challenge
        # The options that are left out here may change when a run resumes from saved state.
        self.signature = describe_call(
            "bars",
            format_width(options.width),
            timezone=options.timezone,
            carry=options.carry,
            watermark=None if options.grace is None else format_duration(options.grace),
            allow_nonpositive=options.allow_nonpositive,
            hours=options.hours,
            price=options.price,
        )
        if options.grace is not None:
            self.across_symbols = "bars with a watermark watch all symbols at once"

    def open(self) -> None:
        options, schema = self._options, self.schema
        self._table = timetable(options.width, schema.timezone, schema.hours)
        if self._saved is not None:
            self._table = resumed_timetable(self._table, saved_starts(self._saved), "bars")
        # An operator that closes on our watermark must get it at the same place in every run.
        later = self.scope.parts[: self.scope.parts.index(self)]
        rules = Rules(
            step=self._table.step,
            grace=NO_WATERMARK if options.grace is None else options.grace,
            max_jump=self.timing.max_jump or 0,
            carry=options.carry,
            allow_nonpositive=schema.nonpositive,
            by_arrival=bool(options.challenge),
            forming=options.forming is not None,
            stepwise=any(isinstance(part, BufferingStage) for part in later),
        )
        self._open = OpenBars(self._table, rules)
        if self._saved is not None:
            self._open.restore(self._saved)
        self.reads = zone_needed(self.given, schema)
        self._ticks = TickBatcher(self._open.symbols)
        self._jump_warnings = trades.JumpWarnings(schema.timezone)
        if self.scope.run.eager:
            self._open.compile()
            list(self.fold(TickBatch.of([], [], [])))
        super().open()

    def close(self) -> None:
        self._jump_warnings.close()
        super().close()

    def fold(self, burst: Burst) -> Iterator[Burst]:
        batch = None if self._options.price else self._ticks.try_fast(burst)
        if batch is None:
            return self._fold_any(burst)
        return self._run(self._open.fold_ticks, batch, batch)

    def on_watermark(self, time: int) -> Iterator[Burst]:
        self._sends_watermarks = True
        if time == MIN_TIME:
            if not self._options.carry:  # carried bars do not leave in order
                yield Watermark(time)
        elif not self.in_order or time >= self._newest_end > MIN_TIME:
            # For ordered bars, a watermark before the newest end adds nothing to their starts.
            made = self._open.close_due(self._newest_end if self.in_order else time)
            yield from self._emit(self._open.made(made))
            yield from self._emit_watermark()

    def on_heartbeat(self, beat: Heartbeat) -> Iterator[Burst]:
        if self._options.grace is None:
            yield beat.unheard()
            return
        time = beat.passed(self._options.grace)
        if made := self._open.advance(time):
            yield from self._emit(self._open.made(made))
        yield from self._emit_watermark()
        yield Heartbeat(time, is_heard=not self._options.carry)

    def release(self, silence: Silence) -> Iterator[Burst]:
        if not self._sends_watermarks:
            yield from self._emit(self._open.close_ended(silence.symbols, silence.now))

    def still_needs(self, silence: Silence) -> Iterable[str]:
        return [*super().still_needs(silence), *self._open.open_symbols()]

    def forget(self, silence: Silence) -> None:
        self._open.forget(silence.symbols)
        self._ticks = TickBatcher(self._open.symbols)

    def flush(self) -> Iterator[Burst]:
        yield from self._emit(self._open.close_all())
        if self._sends_watermarks and (end := self._open.latest_end()) > self._watermark_sent:
            self._watermark_sent = end
            yield Watermark(end)

    def count_held(self) -> int:
        return self._open.count_open()

    def finish(self) -> Iterator[Burst]:
        yield from super().finish()
        if self._options.forming is not None:
            self._options.forming.on_completed()

    def has_traded(self, symbol: str) -> bool:
        waiting = self.far_ahead.suspects
        return self._open.has_traded(symbol) or any(it.symbol == symbol for it in waiting)

    def forming_bar(self, symbol: str) -> Bar | None:
        """Return a symbol's open bar. Any thread may call this."""
        return self._open.forming_bar(symbol) if hasattr(self, "_open") else None

    def save_state(self) -> Any:
        return self._open.save()

    def restore_state(self, state: Any) -> None:
        self._saved = state

    def _fold_any(self, burst: Burst) -> Iterator[Burst]:
        for kind, events in runs_of(burst):
            if kind == "bars":
                yield from self._fold_bars(as_bars(events, self._open.symbols))
            elif kind == "quotes" or (self._options.price and len(events)):
                quotes = as_quotes(events, self._open.symbols)
                # A reader has carried the sides already, so a side that is missing is really empty.
                carries = self.given.events != "quotes"
                priced = self._open.price_quotes(quotes, self._options.price or "mid", carries)
                yield from self._run(self._open.fold_ticks, priced, events)
            else:
                batch = self._ticks.of(events)
                yield from self._run(self._open.fold_ticks, batch, batch)

    def _fold_bars(self, short: Columns) -> Iterator[Burst]:
        self._newest_end = int(short.arrays["end"].max(initial=self._newest_end))
        moved = align_daily_bars(self._table, short, self.given, self.scope.health)
        short = short if moved is short else as_bars(moved, self._open.symbols)
        yield from self._run(partial(self._open.fold_bars, in_order=self.in_order), short, short)

    def _run(self, fold: Callable[..., Any], rows: Columns, events: Burst) -> Iterator[Burst]:
        """Run a kernel over `rows`, which are the `events` as columns, and emit what it makes."""
        at = 0
        while True:
            at, made, dropped = fold(rows, at)
            error = self._count_drops(rows, events, at) if dropped else None
            if made:
                yield from self._emit(self._open.made(made))
            if error:
                raise error
            if self._sends_watermarks:
                yield from self._emit_watermark()
            if at == len(rows.codes):
                return

    def _emit(self, made: Columns) -> Iterator[Burst]:
        """Emit the closed bars, and between them give the forming ones to their observer."""
        forming, at = self._options.forming, 0
        if forming is not None:
            rows = np.flatnonzero(made.codes < 0)
            shown = Columns(Bar, made.symbols, ~made.codes, made.arrays).take(rows)
            for row, bar in zip(rows.tolist(), shown, strict=True):
                if row > at:
                    self.scope.health.counts["bars"] += row - at
                    yield made.take(slice(at, row))
                forming.on_next(bar)
                at = row + 1
        self.scope.health.counts["bars"] += len(made) - at
        yield made.take(slice(at, None)) if at else made

    def _emit_watermark(self) -> Iterator[Burst]:
        mark = self._open.watermark
        if self._options.carry and mark > self._watermark_sent:  # carried bars may still fill a gap
            day = timetable(DAY, self._table.timezone, self._table.hours)
            mark = self._table.window(min(mark, day.window(mark)[0]))[0]
        if mark > self._watermark_sent:
            self._watermark_sent = mark
            yield Watermark(mark)

    def _count_drops(self, rows: Columns, events: Burst, at: int) -> InputError | None:
        """Count the kernel's drops, and return the error at row `at` if it stopped for one."""
        drops, late = self._open.take_drops()
        times, error = rows.arrays["start" if rows.record is Bar else "time"], None
        if drops.pop(trades.STRADDLES, 0):
            error = straddle_error(next(iter(rows.take(slice(at, at + 1)))), "bars", self._table)
        if drops.pop(trades.BEYOND, 0):
            error = beyond_calendar(int(times[at]), self._table)
        trades.count_drops(self.scope.health, drops)
        if len(late):
            far = late[times[late[:, 0]] < late[:, 1] - trades.FAR_BEHIND]
            for first in np.sort(np.unique(far[:, 3], return_index=True)[1]):
                self._jump_warnings.note(rows.symbols.names[far[first, 3]], int(far[first, 2]))
            if self.timing.late is not None:
                for event in picked(events, late[:, 0]):
                    self.timing.late.on_next(event)
        return error
