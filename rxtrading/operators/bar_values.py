"""One number for each bar, from a field or an indicator: what is ranked, or held."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError, ParameterError, RxTradingError, unknown
from rxtrading.core.joining import field_of
from rxtrading.core.schema import Schema
from rxtrading.core.time import format_time
from rxtrading.engine.columnar import as_floats, as_list
from rxtrading.engine.expression import Indicator, node_of
from rxtrading.operators.with_indicators import IndicatorStage, check_fields

Value = Indicator | str | float
Floats = NDArray[np.float64]


def checked_value(value: Indicator | str) -> Indicator | str:
    """`value`, with a bare field as its name."""
    node = node_of(value)
    return node.name if node.function is None else value


def check_bars(operator: str, schema: Schema, *fields: object) -> None:
    """Refuse a stream that is known not to be of bars, or to lack one of these `fields`.

    An indicator among them stands for the fields that it reads.
    """
    if schema.events in ("ticks", "quotes", "signals"):
        hint = 'put bars("5min") before it'
        if schema.events == "signals":
            hint = "in place of crossovers(a, b), give it a > b"
        raise ParameterError(f"{operator} takes bars, and these are {schema.events}: {hint}")
    for name in fields:
        if isinstance(name, str) and schema.readable and name not in schema.readable:
            raise unknown(f"field for {operator} named", name, schema.readable)
    check_fields((each for each in fields if isinstance(each, Indicator)), schema)


class ValueStage(IndicatorStage):
    """A stage that reads some `Value`s of each bar. `what` names one in errors."""

    def __init__(self, values: Sequence[Value], what: str) -> None:
        super().__init__([value for value in values if isinstance(value, Indicator)])
        self._values, self._what = values, what
        self.reads = {*self.reads, *(value for value in values if isinstance(value, str))}

    def values(self, bars: Columns) -> Iterator[tuple[Floats, RxTradingError | None]]:
        """Each value's floats, with NaN for `None`: of all bars, or of those before an error."""
        _, columns, error = self.evaluate(bars)
        computed = iter(columns)
        for value in self._values:
            column: Any
            if isinstance(value, Indicator):
                column = as_floats(found := next(computed))
                column = as_list(found) if column is None else column
            elif isinstance(value, str):
                column = field_of(bars, value)
            else:
                column = np.full(len(bars), float(value))
            floats, no_number = self._numbers(column, bars)
            yield floats, no_number or error

    def _numbers(self, column: Any, bars: Columns) -> tuple[Floats, InputError | None]:
        if isinstance(column, list) or column.dtype.kind not in "biuf":
            for row, value in enumerate(column):
                if not (value is None or isinstance(value, Real | np.bool_)):
                    (bar,) = bars.take(slice(row, row + 1))
                    return np.array(column[:row], np.float64), InputError(
                        f"{self._what} must be a number or None, and for the bar of "
                        f"{bar.symbol!r} from {format_time(bar.start)} it is {value!r:.60}"
                    )
        return np.ascontiguousarray(column, np.float64), None
