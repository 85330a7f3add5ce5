"""`with_indicators`, which adds indicators to each event as fields."""

from typing import Any

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Row, fields_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import NamedIndicator
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe, describe_call
from rxtrading.engine.columnar import Column, as_array, as_list
from rxtrading.engine.expression import Indicator, ingredients
from rxtrading.engine.fields import added_fields, check_free, column_names
from rxtrading.engine.graph import in_order
from rxtrading.operators.base.indicator_stage import IndicatorStage, check_fields, fields_read_by


@described
def with_indicators(**named: Indicator) -> Operator[Row]:
    """Add indicators to each bar, tick or row. Each symbol has its own state.

        bars   --b1------b2------b3------|
        rows   --b1+None-b2+10.5-b3+11.0-|     with_indicators(mean=sma(2))

    One with several outputs adds a field for each: `m=macd()` gives `m_signal` and so on.
    Ticks that are not trades are dropped and counted, as in `bars`. To accept zero and negative
    prices, put `only_trades(allow_nonpositive=True)` before it.

    >>> from rxtrading import Tick, from_iterable, sma
    >>> ticks = from_iterable([Tick("A", 0, 10.0), Tick("A", 1, 11.0)])
    >>> _ = ticks.pipe(with_indicators(mean=sma(2))).subscribe(lambda row: print(row.mean))
    None
    10.5
    """
    if isinstance(named.get("allow_nonpositive"), bool):
        raise ParameterError("put only_trades(allow_nonpositive=True) before with_indicators")
    column_names(named)
    call = describe_call("with_indicators", **named)
    return operator(lambda: WithIndicators(named, call), lambda given: with_added(named, given))


def with_added(named: dict[str, Indicator], given: Schema) -> Schema:
    """Return the schema with these indicators' fields, or refuse it."""
    check_free(column_names(named), given.readable or ())
    check_fields(named.values(), given)
    return given.adding(*(added_fields(named, given) if given.names else ()))


class WithIndicators(IndicatorStage):
    """The stage of `with_indicators`. Its state is saved under the text of the `call`."""

    def __init__(self, named: dict[str, Indicator], call: str) -> None:
        super().__init__(named.values())
        self.signature = call
        self.named, self._names = named, column_names(named)
        self.adds = self._names

    def indicators(self) -> dict[str, NamedIndicator]:
        graph = self.runner.graph
        places, roots = {node: at for at, node in enumerate(graph.stateful)}, iter(graph.roots)
        found = {}
        for name, each in self.named.items():
            fields = column_names({name: each})
            nodes = (
                node for _, root in zip(fields, roots, strict=False) for node in in_order(root)
            )
            steps = [places[node] for node in dict.fromkeys(nodes) if node in places]
            call, reads = self._call_of(each), fields_read_by([each])
            found[name] = NamedIndicator(call, fields, reads, ingredients(each), steps)
        return found

    def _call_of(self, indicator: Indicator) -> str:
        return describe(indicator)

    def output(self, burst: Burst, columns: list[Column]) -> Burst:
        if not isinstance(burst, Columns):
            return list(map(self._row, burst, *map(as_list, columns)))
        check_free(self._names, burst.arrays)
        added = dict(zip(self._names, map(as_array, columns), strict=True))
        return Columns(Row, burst.symbols, burst.codes, burst.arrays | added)

    def _row(self, event: Any, *values: Any) -> Row:
        fields = fields_of(event)
        check_free(self._names, fields)
        fields.update(zip(self._names, values, strict=True))
        return Row(fields)
