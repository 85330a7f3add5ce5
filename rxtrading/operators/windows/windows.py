"""`windows`, which aggregates any events in windows of any shape."""

from dataclasses import replace
from functools import partial
from typing import Any

from reactivex import Observable, abc

from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row
from rxtrading.core.schema import SYMBOL, TIME, Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator, schema_of
from rxtrading.core.time import Duration
from rxtrading.core.zones import check_zones, with_zone
from rxtrading.engine.expression import Indicator, looks_across, within_one_period
from rxtrading.engine.fields import added_fields, check_free, column_names
from rxtrading.operators.base.indicator_stage import check_fields
from rxtrading.operators.base.trades import with_nonpositive
from rxtrading.operators.event_time.buffering import BufferOptions, has_window_watermarks
from rxtrading.operators.windows.shapes import WindowShape
from rxtrading.operators.windows.stage import Windows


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

    A row's `time` is that of the event that closed it, or else its `end`. An empty window gives no
    row. An event joins those of its sliding windows that are still open, and is counted if some
    have closed. `vwap()` is that of the whole window, even over midnight.

    Overlapping windows share the work of an aggregate that has no state, or is arithmetic on
    `moving` statistics of the whole window other than a median, a quantile, `rank`, `argmax`,
    `argmin` or a function. That arithmetic is done once, on the finished window. Any other
    aggregate runs anew in each window that holds an event.

    >>> from rxtrading import Tick, from_iterable, tumbling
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
        if table := shape.table(clock):
            check_zones(given, clock, "windows", table.width)
        check_fields(aggregates.values(), clock)
        bounds = SYMBOL, Field("start", "time"), Field("end", "time"), TIME
        added = added_fields(aggregates, clock) if aggregates else [Field("events", "any")]
        marked = has_window_watermarks(given) and placed_by(given) == "start" and shape.by_clock
        return clock.becoming(Schema("other", (*bounds, *added), watermarked=marked))

    def apply(source: Observable[Any]) -> Observable[Row]:
        field = placed_by(schema_of(source))
        may_be_bars = time is None and shape.by_clock
        stage = partial(Windows, shape, aggregates, field, may_be_bars, timing, allow_nonpositive)
        return operator(stage, gives)(source)

    return apply
