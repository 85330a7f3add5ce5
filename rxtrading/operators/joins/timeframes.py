"""`with_timeframe`, which adds indicators of a longer timeframe to each bar, with no look-ahead."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError
from rxtrading.core.records import Bar, Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.core.time import Duration, parse_zone
from rxtrading.core.timetable import format_width, parse_width
from rxtrading.engine.expression import Indicator, graph_of, ingredients, looks_across, output_nodes
from rxtrading.engine.fields import check_free, column_names
from rxtrading.engine.longer_bars import LongerBars, latest_windows
from rxtrading.engine.longer_windows import LongerWindows
from rxtrading.operators.base.indicator_stage import check_bars
from rxtrading.operators.event_time.zones import resumed_timetable
from rxtrading.operators.with_indicators import WithIndicators, with_added


@described
def with_timeframe(
    window: Duration, /, *, timezone: str | None = None, **named: Indicator
) -> Operator[Row]:
    """Add to each bar the indicators of the latest longer bar that ends at or before its own end.

        30min  --09:00--09:30--10:00--10:30--|
        hour   --None---9h-----9h-----10h----|     with_timeframe("1h", hour=close)

    The longer bars are built from the bars that pass, so `window` must be a multiple of theirs.
    It takes their zone and their trading hours. A daily bar goes by its date, on whatever clock.

    >>> from rxtrading import Tick, bars, from_iterable
    >>> from rxtrading.indicators import close
    >>> ticks = from_iterable([Tick("A", n * 10**9, 10.0 + n) for n in range(4)])
    >>> rows = ticks.pipe(bars("1s"), with_timeframe("2s", longer=close))
    >>> _ = rows.subscribe(lambda row: print(row.close, row.longer))
    10.0 None
    11.0 11.0
    12.0 11.0
    13.0 13.0
    """
    width = parse_width(window)
    parse_zone(timezone)
    check_free(column_names(named), Bar._fields)
    windows = LongerWindows("with_timeframe", width, timezone)
    call = describe_call("with_timeframe", format_width(width), timezone=timezone, **named)

    def gives(given: Schema) -> Schema:
        check_bars("with_timeframe", given, "start", "end")
        windows.within(given)
        longer = _longer_bars(windows, named)
        latest = {
            name: Indicator(longer.latest_of(graph_of(it)), it.output_names, repr(it), it._scales)
            for name, it in named.items()
        }
        return with_added(latest, given)

    return operator(lambda: _WithTimeframe(windows, named, call), gives)


def _longer_bars(windows: LongerWindows, named: dict[str, Indicator]) -> LongerBars:
    return LongerBars(windows, as_of_end=True, all_at_once=any(map(looks_across, named.values())))


class _WithTimeframe(WithIndicators):
    def __init__(self, windows: LongerWindows, named: dict[str, Indicator], call: str) -> None:
        self.longer_windows, self.longer = windows, _longer_bars(windows, named)
        roots = [self.longer.latest_of(it) for each in named.values() for it in output_nodes(each)]
        self.columns = dict(zip(column_names(named), roots, strict=True))
        super().__init__(
            {name: Indicator(root, (), name) for name, root in self.columns.items()}, call
        )
        self.named, self.title = named, call
        self.parameters = [part for each in named.values() for part in ingredients(each)]

    def _call_of(self, indicator: Indicator) -> str:
        windows = self.longer_windows
        return describe_call(
            "with_timeframe", format_width(windows.width), indicator, timezone=windows.timezone
        )

    def take(self, burst: Burst) -> Iterable[Burst]:
        if not (isinstance(burst, Columns) and "end" in burst.arrays):
            for event in burst:
                if not hasattr(event, "end"):
                    raise InputError(
                        f"with_timeframe takes bars, not {event!r}: put `bars` before it"
                    )
        return super().take(burst)

    def save(self) -> Any:
        table = self.longer_windows.within(self.given).table
        ends = latest_windows(self.runner.states_of(self.runner.graph.merged[self.longer.move]))
        return {"starts": [table.window(end - 1)[0] for end in ends], "steps": super().save()}

    def restore(self, state: Any) -> None:
        table = self.longer_windows.within(self.given).table
        if resumed_timetable(table, state["starts"], "with_timeframe") is not table:
            windows = replace(self.longer_windows, from_monday=True)
            _WithTimeframe.__init__(self, windows, self.named, str(self.signature))
            self.rebind()
        super().restore(state["steps"])
