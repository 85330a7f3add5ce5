"""The DEBS 2022 queries in stock RxPY, one `on_next` a tick: the readable definition.

The fused operators give the same answers far faster, and a property test holds them to these.
"""

import math
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import reactivex as rx
from reactivex import Observable, abc
from reactivex import operators as ops
from reactivex.scheduler import ImmediateScheduler

from rxtrading.apps.challenge.answers import answers
from rxtrading.apps.challenge.breakouts import EmaStart, ema_names
from rxtrading.apps.challenge.records import Answer
from rxtrading.core.columns import Burst, as_ticks
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Bar, Row, Signal, Tick
from rxtrading.core.schema import BARS, SIGNALS, Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.plan import Plan
from rxtrading.core.streams.scope import Part, Scope
from rxtrading.core.streams.stream import Operator, bursts_of, of_events, schema_of
from rxtrading.core.streams.subscribing import Observer, fail, scoped
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import Duration
from rxtrading.core.timetable import Timetable, parse_width, timetable
from rxtrading.core.zones import beyond_calendar, check_zones, with_zone
from rxtrading.indicators.library.averages import ema
from rxtrading.operators.base import trades


@described
def literal_emas(
    window: Duration = "5min",
    fast: int = 38,
    slow: int = 100,
    *,
    start: EmaStart = "zero",
    timezone: str | None = None,
    flush: bool = False,
    allow_nonpositive: bool = False,
    hours: str | None = None,
) -> Operator[Row]:
    """What `emas` gives, tick by tick.

    >>> _ = rx.of(Tick("A", 0, 39.0)).pipe(literal_emas(flush=True)).subscribe(
    ...     lambda row: print(row.ema_38)
    ... )
    2.0
    """
    names, width = ema_names(fast, slow), parse_width(window)
    timetable(width, timezone, hours)  # which refuses wrong ones
    averages = [ema(fast, start=start), ema(slow, start=start)]
    seeds: Any = [average.seed for average in averages], None

    def next_row(state: Any, bar: Bar) -> Any:
        readings = [
            a.accumulator(before, bar) for a, before in zip(averages, state[0], strict=True)
        ]
        values = {name: reading.value for name, reading in zip(names, readings, strict=True)}
        return readings, Row(bar._asdict() | values)

    def query(batches: Observable[Burst], bookkeeping: _Bookkeeping) -> Observable[Row]:
        one_symbol: Operator[Row] = rx.compose(
            _window_by(
                timetable(width, bookkeeping.schema.timezone, bookkeeping.schema.hours),
                flush,
                bookkeeping,
            ),
            ops.map(_bar_of),
            ops.scan(next_row, seeds),
            ops.map(itemgetter(1)),
        )
        return batches.pipe(
            ops.flat_map(bookkeeping.ticks_of),
            ops.filter(bookkeeping.is_trade),
            ops.group_by(attrgetter("symbol")),
            ops.flat_map(one_symbol),
            ops.do_action(bookkeeping.note_row),
        )

    def apply(source: Observable[Any]) -> Observable[Row]:
        given = schema_of(source)
        if given.events in ("bars", "quotes"):
            raise ParameterError(f"the literal pipeline takes ticks, and these are {given.events}")
        zoned = with_zone(given, timezone, hours)
        made = trades.with_nonpositive(zoned, allow_nonpositive).becoming(BARS)
        check_zones(given, made, "the literal pipeline", width)
        schema = replace(made, width=width).adding(*(Field(name, role="price") for name in names))

        def subscribe(scope: Scope, observer: Observer, scheduler: Any) -> abc.DisposableBase:
            bookkeeping = _Bookkeeping(names, schema)
            scope.join(bookkeeping)
            return query(bursts_of(source), bookkeeping).subscribe(observer, scheduler=scheduler)

        return of_events(scoped(subscribe), schema, _PLAN)

    return apply


@described
def literal_breakouts(
    window: Duration = "5min",
    fast: int = 38,
    slow: int = 100,
    *,
    start: EmaStart = "zero",
    **bar_options: Any,
) -> Operator[Signal]:
    """What `breakouts` gives, tick by tick. It takes the options of `literal_emas`.

    >>> _ = rx.of(Tick("A", 0, 39.0)).pipe(literal_breakouts(flush=True)).subscribe(print)
    Signal(symbol='A', time='1970-01-01T00:05:00.000', side='buy')
    """
    return rx.compose(
        literal_emas(window, fast, slow, start=start, **bar_options),
        literal_crossovers(*ema_names(fast, slow), from_zero=start == "zero"),
    )


def literal_crossovers(fast: str, slow: str, *, from_zero: bool) -> Operator[Signal]:
    """What `crossovers` gives for two fields, row by row."""
    zeros = [Row({fast: 0.0, slow: 0.0})] if from_zero else []

    def is_warm(row: Row) -> bool:
        return row[slow] is not None

    def signal_of(before: Row, now: Row) -> Signal | None:
        if now[fast] > now[slow] and before[fast] <= before[slow]:
            return Signal(now.symbol, now.time, "buy")
        if now[fast] < now[slow] and before[fast] >= before[slow]:
            return Signal(now.symbol, now.time, "sell")
        return None

    one_symbol: Operator[Any] = rx.compose(
        # Not start_with, which subscribes too late for a group's first item.
        ops.flat_map_indexed(lambda row, index: _at_once([row] if index else [*zeros, row])),
        ops.pairwise(),
        ops.starmap(signal_of),
        ops.filter(lambda signal: signal is not None),
    )

    def apply(rows: Observable[Row]) -> Observable[Signal]:
        signals = rows.pipe(
            ops.filter(is_warm), ops.group_by(attrgetter("symbol")), ops.flat_map(one_symbol)
        )

        def subscribe(scope: Scope, observer: Observer, scheduler: Any) -> abc.DisposableBase:
            def note(signal: Signal) -> None:
                scope.health.counts["signals"] += 1
                scope.show([signal])

            return signals.pipe(ops.do_action(note)).subscribe(observer, scheduler=scheduler)

        return of_events(scoped(subscribe), schema_of(rows).becoming(SIGNALS), _PLAN)

    return apply


@described
def literal_answers(
    window: Duration = "5min",
    fast: int = 38,
    slow: int = 100,
    *,
    start: EmaStart = "zero",
    keep: int = 3,
    **bar_options: Any,
) -> Operator[Answer]:
    """`literal_breakouts`, with the end of each batch zipped with its subscription.

    >>> from rxtrading import Request, TickBatch, from_iterable
    >>> ticks = TickBatch.of(["A", "A"], ["2026-03-02T09:00", "2026-03-02T09:05"], [39.0, 40.0])
    >>> answered = from_iterable([Request(ticks, ["A"])]).pipe(literal_answers())
    >>> _ = answered.subscribe(lambda answer: print(answer.emas[0][:2], len(answer.signals)))
    ('A', 2.0) 1
    """
    return answers(literal_breakouts(window, fast, slow, start=start, **bar_options), keep=keep)


class _Window(NamedTuple):
    start: int
    end: int
    ticks: list[Tick]
    closed: int


def _window_by(table: Timetable, flush: bool, bookkeeping: "_Bookkeeping") -> Operator[_Window]:
    """One symbol's ticks in windows by bucket key. Rx's own windows go by the wall clock."""

    def apply(ticks: Observable[Tick]) -> Observable[_Window]:
        def subscribe(observer: Observer, scheduler: Any = None) -> abc.DisposableBase:
            current: _Window | None = None
            is_open = False

            def close(time: int) -> None:
                nonlocal is_open
                if current is not None and is_open and time >= current.end:
                    is_open = False
                    observer.on_next(current._replace(closed=time))

            def on_next(tick: Tick) -> None:
                nonlocal current, is_open
                if not table.known[0] <= tick.time < table.known[1]:
                    fail(observer, beyond_calendar(tick.time, table))
                    return
                start, end, opening, _ = table.place(tick.time)
                close(tick.time)
                if tick.time < opening:
                    bookkeeping.scope.health.drops[trades.OUTSIDE] += 1
                elif current is None or start > current.start:
                    current, is_open = _Window(start, end, [tick], closed=end), True
                elif start == current.start and is_open:
                    current.ticks.append(tick)
                else:
                    bookkeeping.note_late(tick, current)

            def on_completed() -> None:
                if flush and current is not None:
                    close(current.end)
                if is_open:
                    bookkeeping.scope.health.left_open["windows"] += 1
                observer.on_completed()

            return ticks.subscribe(on_next, observer.on_error, on_completed, scheduler=scheduler)

        return rx.create(subscribe)

    return apply


def _bar_of(window: _Window) -> Bar:
    prices = [tick.price for tick in window.ticks]
    volume = None
    for tick in window.ticks:  # not sum(), whose rounding depends on the version of Python
        if tick.volume is not None and math.isfinite(tick.volume):
            volume = (volume or 0.0) + tick.volume
    ohlc = prices[0], max(prices), min(prices), prices[-1]
    return Bar(window.ticks[0].symbol, window.start, *ohlc, volume, window.end, window.closed)


def _at_once(items: Any) -> Observable[Any]:
    # On the default scheduler, flat_map would drain every batch before the first tick.
    return rx.from_iterable(items, ImmediateScheduler())


_PLAN = Plan(
    "literal",
    unsavable="the literal pipeline keeps its state in stock operators",
    is_predictable=False,
)


class _Bookkeeping(Part):
    """The book-keeping around the pipeline: counts, warnings, and the values for Query 1."""

    drops_any_late_tick = True

    def __init__(self, names: tuple[str, str], schema: Schema) -> None:
        self.line_names, self.schema = names, schema
        self._lowest = -math.inf if schema.nonpositive else 0.0
        self._far_behind = trades.JumpWarnings(schema.timezone)
        self._symbols = Symbols()
        self._latest: dict[str, tuple[float, float]] = {}

    def ticks_of(self, burst: Burst) -> Observable[Tick]:
        return _at_once(as_ticks(burst, self._symbols))

    def is_trade(self, tick: Tick) -> bool:
        if tick.price is None or not self._lowest < tick.price < math.inf:
            self.scope.health.drops[trades.BAD_PRICE] += 1
            return False
        if tick.volume is not None and tick.volume < 0:
            self.scope.health.drops[trades.BAD_SIZE] += 1
            return False
        self._latest.setdefault(tick.symbol, (0.0, 0.0))
        return True

    def note_late(self, tick: Tick, window: _Window) -> None:
        self.scope.health.drops[trades.LATE] += 1
        if tick.time < window.start - trades.FAR_BEHIND:
            self._far_behind.note(tick.symbol, window.ticks[0].time)

    def note_row(self, row: Row) -> None:
        self.scope.health.counts["bars"] += 1
        self.scope.show([row])
        fast, slow = (row[name] for name in self.line_names)
        if slow is not None:
            self._latest[row.symbol] = fast, slow

    def has_traded(self, symbol: str) -> bool:
        return symbol in self._latest

    def lines(self, symbols: list[str]) -> dict[str, tuple[float, float]]:
        return self._latest

    def close(self) -> None:
        self._far_behind.close()
