"""Several indicators as one graph, in which equal parts are one node."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from rxtrading.core.errors import StateError
from rxtrading.core.schema import Schema
from rxtrading.core.traversal import depth_first
from rxtrading.engine.arithmetic import unsigned_float, unsigned_zero
from rxtrading.engine.closing_rows import IS_GIVEN, needs_skipping
from rxtrading.engine.column_function import WINDOW, ColumnFunction
from rxtrading.engine.graph import Node, check_bound
from rxtrading.engine.longer_bars import for_schema, only_when
from rxtrading.engine.periods import nanoseconds

STATE_VERSION = 3
"""The version of the layout in which the states of a graph's steps are saved."""
_WINDOW = Node(WINDOW)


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
        self.schedule: list[Node] = []
        """The steps in the order for bursts: one indicator after another, each phase by phase."""
        self.firsts: set[Node] = set()
        """The first step that each indicator adds."""
        self._skips_added_rows = needs_skipping(group[0] for group in groups)
        for group in groups:
            known = len(self.steps)
            self.roots += map(self._add, group)
            self.schedule += _by_phase(self.steps[known:])
            self.firsts.update(self.schedule[known : known + 1])
        self.fields = [node.name for node in self.sources if node.function is None]
        self.across_symbols = WINDOW in self.fields
        self.stateful = [node for node in self.steps if node.fresh]
        self.times = [
            node.arguments[0].name
            for node in (*self.sources, *self.steps)
            if getattr(node.function, "reads_times", False) or node.function is nanoseconds
            if node.arguments[0].function is None
        ]
        """The fields that must be in nanoseconds."""

    def shared_count(self) -> int:
        """Return how many of its steps an indicator takes from an earlier one."""
        owners, owner = {}, None
        for node in self.schedule:
            owners[node] = owner = node if node in self.firsts else owner
        pairs = ((each, node) for node in self.schedule for each in node.inputs if each in owners)
        shared = {each for each, node in pairs if owners[each] is not owners[node]}
        return len(shared | {root for root, uses in Counter(self.roots).items() if uses > 1})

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
        function = node.function if takes_columns(node) else id(node.function)
        conditions = node.restart, node.when
        return function, _argument_key(node.arguments), node.origin, conditions, node.lenient

    def _add(self, root: Node) -> Node:
        for node in depth_first(root, lambda node: [] if node in self.merged else node.inputs):
            if node not in self.merged:
                self.merged[node] = self._merge(node)
        return self.merged[root]

    def _merge(self, node: Node) -> Node:
        check_bound(node)
        if node.function:
            node = for_schema(node, self._schema)
            node = only_when(node, IS_GIVEN) if self._skips_added_rows else node
            node = node.on(self._add)
        if isinstance(function := node.function, ColumnFunction):
            window = [self._add(_WINDOW)] if function.across_symbols else []
            arguments = (*node.arguments, *window)
            node = replace(node, function=function.within(self._schema), arguments=arguments)
        if (key := self.key_of(node)) not in self._by_key:
            self._by_key[key] = node
            (self.sources if is_source(node) else self.steps).append(node)
        return self._by_key[key]


def columns_graph(
    groups: Iterable[Sequence[Node]], schema: Schema | None = None, *, floats: bool = False
) -> Graph:
    """Return the graph whose roots are these outputs as columns."""
    return Graph([[column_root(it, floats=floats) for it in group] for group in groups], schema)


def column_root(node: Node, *, floats: bool = False) -> Node:
    """Return the node for an output as a column, which has no negative zero."""
    return Node("column", unsigned_float if floats else unsigned_zero, (node,), finite=True)


def takes_columns(node: Node) -> bool:
    return isinstance(node.function, ColumnFunction)


def is_source(node: Node) -> bool:
    if isinstance(function := node.function, ColumnFunction) and not function.across_symbols:
        return function.is_supplied or all(each.function is None for each in node.inputs)
    return function is None


def _by_phase(steps: list[Node]) -> list[Node]:
    """Return the steps in an order that lets few column functions interrupt a loop.

    Column functions have the odd phases, and other steps the even ones between them.
    """
    if not any(map(takes_columns, steps)):
        return steps
    phases: dict[Node, int] = {}
    for node in steps:
        after = max(phases.get(each, -1) for each in node.inputs)
        phases[node] = after + (after % 2 != takes_columns(node))
    return sorted(steps, key=phases.__getitem__)


def _argument_key(argument: Any) -> Hashable:
    """Return a key that is equal for equal parameters, but not for 1 and 1.0, or 0.0 and -0.0."""
    if type(argument) is tuple:
        return tuple(map(_argument_key, argument))
    return repr(argument) if type(argument) in (int, float, bool, str) else id(argument)
