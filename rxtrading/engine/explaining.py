"""`explain`: which parts of an indicator run at the speed of C, and why the others do not."""

from typing import NamedTuple

from rxtrading.core.text import describe, printable
from rxtrading.engine.account import with_account_as_fields
from rxtrading.engine.arithmetic import gate
from rxtrading.engine.column_function import WINDOW
from rxtrading.engine.columnar import type_of_column
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node
from rxtrading.engine.merging import Graph
from rxtrading.engine.places import Place, is_installed, line_of
from rxtrading.engine.planning import Planner


class ExplainedStep(NamedTuple):
    """One step of an indicator, and whether it compiles."""

    name: str
    reason: str | None
    """Why it runs in Python, or `None` if it compiles."""


class Explanation(NamedTuple):
    """An indicator's parts, each compiled or not. It prints as a table."""

    indicator: str
    parts: list[ExplainedStep]

    @property
    def compiled(self) -> bool:
        return not any(part.reason for part in self.parts)

    def __repr__(self) -> str:
        width = max((len(part.name) for part in self.parts), default=0)
        lines = [
            f"  {name:{width}}  {f'Python: {reason}' if reason else 'compiled'}"
            for name, reason in self.parts
        ]
        return "\n".join(map(printable, [self.indicator, *lines]))


def explain(indicator: Indicator) -> Explanation:
    """Return which parts of an indicator compile, with the line and reason if one does not.

    Nothing is run.

    >>> import math
    >>> from rxtrading.indicators import close, combine
    >>> explain(combine(math.gamma, close + 1))  # doctest: +ELLIPSIS
    gamma(close + 1)
      add(close, 1)  compiled
      gamma(add)     Python: it calls gamma, at ...
    """
    graph = Graph([[with_account_as_fields(graph_of(indicator))]])
    planner = Planner(graph)
    for node in graph.sources:
        if node.name == "symbol" and node.function is None:
            planner.types[node] = type_of_column(["a symbol"])
    planner.translate(graph.steps)
    parts = []
    for node in graph.steps:
        reason = None
        if refusal := planner.refused.get(node):
            place = _place_of(node, refusal.place)
            reason = "{}, at {}:{}".format(refusal, *place) if place else str(refusal)
        if reason or node.function is not gate:
            parts.append(ExplainedStep(_call(node), reason))
    return Explanation(repr(indicator), parts)


def _place_of(node: Node, refused: Place | None) -> Place | None:
    """Return the refused line, or else where the user's function starts or was combined."""
    starts = map(line_of, (node.function, *node.parameters))
    return min(filter(None, (refused, *starts, node.place)), key=is_installed, default=None)


def _call(node: Node) -> str:
    arguments = (a.title if isinstance(a, Node) else describe(a)[:20] for a in node.arguments)
    return f"{node.title}({', '.join(each for each in arguments if each != WINDOW)})"
