"""`across_symbols`, which adds several statistics of `across` on one value."""

from dataclasses import replace
from typing import Any

from reactivex import compose

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError, check_choice
from rxtrading.core.records import Row
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import NamedIndicator
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.engine.across import STATISTICS, By, across, by_as_shown
from rxtrading.engine.columnar import Column
from rxtrading.engine.expression import Indicator
from rxtrading.engine.fields import column_names
from rxtrading.operators.base.indicator_stage import check_windows, checked_value
from rxtrading.operators.with_indicators import WithIndicators, with_added


@described
def across_symbols(value: Indicator | str, /, *, by: By = None, **columns: str) -> Operator[Row]:
    """Give each bar its standing among all symbols' bars of that window, once they are complete.

        closes   --A5-B7-C7------------|
        rows     ----------A3-B1-C1----|      across_symbols("close", place="rank")

    Daily bars are compared by their date, whatever midnight they are stamped at.

    Args:
        value: The value to compare: a field's name or an indicator. `None` takes no part.
        by: Compare within groups: a field's name, or a mapping from symbol to group.
        columns: Each names a new field and its statistic: `"rank"` (1 is the highest),
            `"percentile"`, `"zscore"` or another of `across`.

    >>> from rxtrading import bars, synthetic_market, to_frame
    >>> closed = synthetic_market(20_000, symbols=3).pipe(bars("1h", watermark="1min"))
    >>> sorted(map(int, to_frame(closed.pipe(across_symbols("close", place="rank"))).place[:3]))
    [1, 2, 3]
    """
    if isinstance(value, int | float):
        raise ParameterError(f"across_symbols compares a field or an indicator, not {value!r}")
    if not columns:
        raise ParameterError(
            'name a field and its statistic, as in across_symbols(x, place="rank")'
        )
    value = checked_value(value)
    call = describe_call("across_symbols", value, by=by_as_shown(by), **columns)
    for name, statistic in columns.items():
        check_choice(f"the statistic for {name}", statistic, STATISTICS)
    named = {name: getattr(across, each)(str(value), by) for name, each in columns.items()}
    column_names(named)
    # An indicator becomes a field first, so that the bars that wait are saved with its value.
    computed = {} if isinstance(value, str) else {str(value): value}

    def gives(given: Schema) -> Schema:
        check_windows("across_symbols", given, str(value), by)
        added = with_added(named, given)
        return replace(
            added, fields=added.fields and tuple(f for f in added.fields if f.name not in computed)
        )

    first = operator(
        lambda: WithIndicators(computed, call), lambda given: with_added(computed, given)
    )
    compare = operator(lambda: _AcrossSymbols(named, call, by, computed), gives)
    return compose(first, compare) if computed else compare


class _AcrossSymbols(WithIndicators):
    def __init__(
        self, named: dict[str, Indicator], call: str, by: Any, computed: dict[str, Indicator]
    ) -> None:
        super().__init__(named, call)
        self.across_symbols = "across_symbols compares all symbols at once"
        self.parameters = [dict(by.items()) if hasattr(by, "items") else by]
        self.computed = computed

    def indicators(self) -> dict[str, NamedIndicator]:
        return {}  # its statistics have no state, and the bars that wait have their value

    def output(self, burst: Burst, columns: list[Column]) -> Burst:
        rows = super().output(burst, columns)
        assert isinstance(rows, Columns)
        kept = {name: each for name, each in rows.arrays.items() if name not in self.computed}
        return Columns(Row, rows.symbols, rows.codes, kept)
