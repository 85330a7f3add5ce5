"""Named indicators run one event at a time, on states that the caller keeps."""

from collections.abc import Iterable
from typing import Any

from rxtrading.core.schema import Schema
from rxtrading.engine.arithmetic import unsigned_zero
from rxtrading.engine.events import STAND_INS, plain
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.fields import column_names
from rxtrading.engine.graph import field_names
from rxtrading.engine.interpreter import Evaluator


class Aggregation:
    """What a window or a longer timeframe computes. It holds no state itself."""

    def __init__(self, named: dict[str, Indicator], schema: Schema | None = None) -> None:
        self.names = column_names(named) if named else []
        self._recipes = [Evaluator(repr(each), graph_of(each), schema) for each in named.values()]
        self.graphs = [recipe.graph for recipe in self._recipes]
        self._widths = [len(indicator.output_names) for indicator in named.values()]

    def fresh(self) -> list[Any]:
        return [graph.fresh() for graph in self.graphs]

    def advance(self, states: list[Any], event: Any) -> list[Any]:
        """The value of each of `names`, once the indicators have taken `event`."""
        values: list[Any] = []
        for recipe, state, width in zip(self._recipes, states, self._widths, strict=True):
            output = recipe.advance(state, event)
            values += (output or [None] * width) if width else [output]
        return values

    def blank(self) -> list[Any]:
        return [None] * len(self.names)

    def columns(self, values: list[Any]) -> dict[str, Any]:
        """Values by name, as `with_indicators` gives them."""
        return {name: unsigned_zero(plain(x)) for name, x in zip(self.names, values, strict=True)}


def fields_read_by(indicators: Iterable[Indicator]) -> set[str]:
    """For a stage's `reads`."""
    read = {name for each in indicators for name in field_names(graph_of(each))}
    return read | {STAND_INS[name] for name in read & STAND_INS.keys()}
