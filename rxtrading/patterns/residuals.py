"""Expressions with `taken`, split into values of one event and the residual that joins them."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.engine.events import plain
from rxtrading.engine.graph import Node, in_order, is_cross_section
from rxtrading.engine.interpreter import Evaluator, Fault, row_function
from rxtrading.engine.merging import Graph, takes_columns
from rxtrading.engine.taken import is_taken
from rxtrading.patterns._taken_kernel import COUNT, FIRST, HOWS, LAST, fold
from rxtrading.patterns.matches import Taking, takings_from


class EventValue(NamedTuple):
    """What a residual needs of each event."""

    node: Node
    is_summed: bool = False
    """Whether it goes into a sum or an extreme, which takes it as a float."""


class ResidualInput(NamedTuple):
    """An input of a residual: an aggregate of a step's events, or with no step this event's."""

    step: str | None
    how: int
    value: int


class Residuals:
    """Graphs with no state, whose fields are the `sources`, named by their numbers."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.values: list[EventValue] = []
        self.sources: list[ResidualInput] = []
        self._places: dict[Hashable, int] = {}
        self.roots = list(map(self._residual, roots))

    def function(self, place: int, schema: Schema) -> Callable[[Sequence[Any], Taking | None], Any]:
        """Return one as a function of an event's `values`, and of what was taken before it."""
        graph = Graph([[self.roots[place]]], schema)
        fields = [node for node in graph.sources if node.function is None]
        others = [node for node in graph.sources if node.function]
        row = row_function(fields, others + graph.steps, graph.roots)
        sources = [self.sources[int(node.name)] for node in fields]

        def compute(values: Sequence[Any], latest: Taking | None) -> Any:
            try:
                inputs = [_read(source, values, latest) for source in sources]
            except (TypeError, ValueError) as error:
                raise Fault(Node("taken"), error) from None
            return row(None, *inputs)[0]

        return compute

    def values_reader(self, schema: Schema) -> Callable[[Any], list[Any]]:
        """Return a function that gives an event's `values`, with any state as new."""
        evaluators = [Evaluator(each.node.formula, each.node, schema) for each in self.values]
        return lambda event: [each.advance(each.graph.fresh(), event) for each in evaluators]

    def _residual(self, root: Node) -> Node:
        found: dict[Node, Node] = {}  # for each node that rests on `taken`, its copy

        def read(node: Node) -> Node:
            if node not in found:
                return self._field(None, LAST, EventValue(node))
            if not is_taken(node := found[node]):
                return node
            step, name, *value = node.arguments
            how = HOWS.index(name)
            return self._field(step, how, *(EventValue(it, how > LAST) for it in value))

        for node in in_order(root):
            if is_taken(node):
                found[node] = node
            elif any(each in found for each in node.inputs):
                found[node] = _of_one_event(node, found) or node.on(read)
        return read(root)

    def _field(self, step: str | None, how: int, value: EventValue | None = None) -> Node:
        place = -1
        if value is not None:
            key = Graph.key_of(value.node), value.is_summed
            if (place := self._places.setdefault(key, len(self.values))) == len(self.values):
                self.values.append(value)
        if (source := ResidualInput(step, how, place)) not in self.sources:
            self.sources.append(source)
        return Node(str(self.sources.index(source)))


def _of_one_event(node: Node, found: dict[Node, Node]) -> Node | None:
    """Return a test such as `isin` of one taken event as a value of that event, so it is a column.

    Refuse a node that cannot run for each partial match.
    """
    if node.fresh or is_cross_section(node):
        raise ParameterError(
            f"{node.title} goes by other events, so its input cannot be what a step took: "
            "put it inside, as in taken('a').last(rsi(14))"
        )
    only, *others = (found.get(each, each) for each in node.inputs)
    if others or not (takes_columns(node) and is_taken(only)):
        return None
    step, how, *value = only.arguments
    if how not in ("first", "last"):
        return None
    return replace(only, arguments=(step, how, node.on(lambda _: value[0])))


def _read(source: ResidualInput, own: Sequence[Any], latest: Taking | None) -> Any:
    step, how, value = source
    if step is None:
        return own[value]
    takings: Iterator[Taking] = (each for each in takings_from(latest) if each.step == step)
    if how == LAST:
        return next((each.values[value] for each in takings), None)
    if how == COUNT:
        return sum(1 for _ in takings)
    values = [each.values[value] for each in takings][::-1]
    if not values or how == FIRST:
        return values[0] if values else None
    return plain(
        reduce(partial(fold, how), (math.nan if it is None else it + 0.0 for it in values))
    )
