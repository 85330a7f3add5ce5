"""Several indicators as one graph, in which equal parts are one node."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from rxtrading.core.errors import StateError
from rxtrading.core.schema import Schema
from rxtrading.core.traversal import depth_first
from rxtrading.engine.arithmetic import unsigned_float, unsigned_zero
from rxtrading.engine.graph import Node, check_bound
from rxtrading.engine.periods import Period, nanoseconds

STATE_VERSION = 3
"""The version of the layout in which the states of a graph's steps are saved."""


class Graph:
    """A merged graph. Its `sources` come straight from the event, and its `steps` run in order."""

    def __init__(self, groups: Sequence[Sequence[Node]], schema: Schema | None = None) -> None:
        """Merge the `groups`, each of which has the roots of one indicator."""
        self._schema = schema or Schema()
        self._by_key: dict[Hashable, Node] = {}
        self.groups = groups
        self.merged: dict[Node, Node] = {}
        """The graph's own node for each that it was given."""
        self.sources: list[Node] = []
        self.steps: list[Node] = []
        self.roots: list[Node] = []
        self.firsts: set[Node] = set()
        """The first step that each indicator adds."""
        for group in groups:
            known = len(self.steps)
            self.roots += map(self._add, group)
            self.firsts.update(self.steps[known : known + 1])
        self.fields = [node.name for node in self.sources if node.function is None]
        self.stateful = [node for node in self.steps if node.fresh]
        self.times = [
            node.arguments[0].name
            for node in (*self.sources, *self.steps)
            if isinstance(node.function, Period) or node.function is nanoseconds
            if node.arguments[0].function is None
        ]
        """The fields that must be in nanoseconds."""

    def fresh(self) -> list[Any]:
        return [node.fresh() for node in self.stateful if node.fresh]

    def check(self, saved: Sequence[Any], count: int | None = None) -> None:
        if len(saved) != (len(self.stateful) if count is None else count):
            raise StateError("the saved state is of an indicator that was made of other steps")

    @staticmethod
    def key_of(node: Node) -> Hashable:
        """Return a key that is equal for nodes that do the same with the same inputs."""
        if node.function is None:
            return node.name
        function = node.function if isinstance(node.function, Period) else id(node.function)
        return function, _argument_key(node.arguments), node.origin, node.restart, node.lenient

    def _add(self, root: Node) -> Node:
        for node in depth_first(root, lambda node: [] if node in self.merged else node.inputs):
            if node not in self.merged:
                self.merged[node] = self._merge(node)
        return self.merged[root]

    def _merge(self, node: Node) -> Node:
        check_bound(node)
        if node.function:
            node = node.on(self.merged.__getitem__)
        if isinstance(node.function, Period):
            node = replace(node, function=node.function.within(self._schema))
        if (key := self.key_of(node)) not in self._by_key:
            self._by_key[key] = node
            (self.sources if is_source(node) else self.steps).append(node)
        return self._by_key[key]


def columns_graph(
    groups: Iterable[Sequence[Node]], schema: Schema | None = None, *, floats: bool = False
) -> Graph:
    """Return the graph whose roots are these outputs as columns, which have no negative zero."""
    tidy = unsigned_float if floats else unsigned_zero
    columns = [[Node("column", tidy, (each,), finite=True) for each in group] for group in groups]
    return Graph(columns, schema)


def is_source(node: Node) -> bool:
    if isinstance(node.function, Period):
        return node.arguments[0].function is None
    return node.function is None


def _argument_key(argument: Any) -> Hashable:
    """Return a key that is equal for equal parameters, but not for 1 and 1.0, or 0.0 and -0.0."""
    if type(argument) is tuple:
        return tuple(map(_argument_key, argument))
    return repr(argument) if type(argument) in (int, float, bool, str) else id(argument)
