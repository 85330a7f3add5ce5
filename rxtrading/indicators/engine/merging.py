"""Several indicators as one graph, in which equal parts are one node."""

import logging
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from rxtrading.indicators.engine.graph import Node, depth_first, in_order
from rxtrading.indicators.engine.periods import Period, nanoseconds
from rxtrading.model.schema import Schema
from rxtrading.model.time import DAY
from rxtrading.system.errors import StateError

_Needs = tuple[Node, ...]


def gate(value: Any, *others: Any) -> Any:
    """A field, where the event has the others too: so the parts of an indicator stay in phase."""
    return value


class Graph:
    """`sources` come straight from the event. `steps` are in the order in which they run."""

    def __init__(self, groups: Sequence[Sequence[Node]], schema: Schema | None = None) -> None:
        """Each of the `groups` has the roots of one indicator."""
        self._schema = schema or Schema()
        self._by_key: dict[Hashable, Node] = {}
        self._needs: dict[Node, _Needs] = {}
        self._merged: dict[tuple[Node, _Needs], Node] = {}
        self.sources: list[Node] = []
        self.steps: list[Node] = []
        self.roots: list[Node] = []
        self.firsts: set[Node] = set()
        """The first step that each indicator adds."""
        self.cautions: dict[str, None] = {}
        self._groups = groups
        for group in groups:
            known = len(self.steps)
            self.roots += map(self._add, group)
            self.firsts.update(self.steps[known : known + 1])
        self.fields = [node.name for node in self.sources if node.function is None]
        self.stateful = [node for node in self.steps if node.fresh]
        self.times = [
            name
            for node in (*self.sources, *self.steps)
            if isinstance(node.function, Period) or node.function is nanoseconds
            if (name := _field_under(node.arguments[0]))
        ]
        """The fields that must be in nanoseconds."""

    def warn(self) -> None:
        for caution in self.cautions:
            logging.getLogger("rxtrading").warning(caution)

    def merged(self, root: Node) -> Node:
        return self._merged[root, self._needs[root]]

    def fresh(self) -> list[Any]:
        return [node.fresh() for node in self.stateful if node.fresh]

    def upgraded(self, saved: Sequence[Sequence[Sequence[Any]]]) -> list[list[Any]]:
        """Each step's states, from those of version 1: by indicator, then by step."""
        states: dict[Node, list[Any]] = {}
        for (root, *_), theirs in zip(self._groups, saved, strict=True):
            stateful = [node for node in in_order(root) if node.fresh]
            self.check(theirs, stateful)
            for node, old in zip(stateful, theirs, strict=True):
                new = map(node.upgrade, old) if node.upgrade else old
                states[self._merged[node, self._needs[root]]] = list(new)
        return [states[node] for node in self.stateful]

    def check(self, saved: Sequence[Any], steps: Sequence[Node] | None = None) -> None:
        if len(saved) != len(self.stateful if steps is None else steps):
            raise StateError("the saved state is of an indicator that was made of other steps")

    def _add(self, root: Node) -> Node:
        for node in depth_first(root, lambda node: [] if node in self._needs else node.inputs):
            if node not in self._needs:
                self._needs[node] = self._needs_of(node)
        for node, needs in depth_first((root, self._needs[root]), self._inputs_of):
            if (node, needs) not in self._merged:
                self._merged[node, needs] = self._merge(node, needs)
        return self.merged(root)

    def _needs_of(self, node: Node) -> _Needs:
        """The sources without which `node` has no value, whatever a condition chooses."""
        if _is_source(node):
            return (self._source(node),)
        return self._union(*(self._needs[each] for each in _always_read(node)))

    def _union(self, *several: _Needs) -> _Needs:
        needed = {source for needs in several for source in needs}
        return tuple(source for source in self.sources if source in needed)

    def _inputs_of(self, place: tuple[Node, _Needs]) -> list[tuple[Node, _Needs]]:
        node, needs = place
        if _is_source(node) or place in self._merged:
            return []
        return [(each, self._with(needs, each)) for each in node.inputs]

    def _with(self, needs: _Needs, node: Node) -> _Needs:
        own = self._needs[node]
        return needs if all(each in needs for each in own) else self._union(needs, own)

    def _source(self, node: Node) -> Node:
        if node.caution:
            self.cautions[node.caution] = None
        if isinstance(node.function, Period):
            node = replace(node.on(self._source), function=self._placed(node.function))
        return self._one(node, self.sources)

    def _placed(self, period: Period) -> Period:
        by_days = isinstance(period.width, str) or period.width >= DAY
        if by_days and period.timezone is None and (caution := self._schema.caution_on_days()):
            self.cautions[caution] = None
        return period.within(self._schema)

    def _merge(self, node: Node, needs: _Needs) -> Node:
        if _is_source(node):
            (source,) = self._needs[node]
            others = [each for each in needs if each is not source]
            if not others:
                return source
            return self._one(Node(node.name, gate, (source, *others), finite=True), self.steps)
        node = node.on(lambda each: self._merged[each, self._with(needs, each)])
        if isinstance(node.function, Period):
            node = replace(node, function=self._placed(node.function))
        return self._one(node, self.steps)

    def _one(self, node: Node, listed: list[Node]) -> Node:
        function = node.function if isinstance(node.function, Period) else id(node.function)
        arguments = tuple(map(_key_of, node.arguments))
        key = (function, arguments, node.origin, node.restart) if node.function else node.name
        if key not in self._by_key:
            self._by_key[key] = node
            listed.append(node)
        return self._by_key[key]


def _is_source(node: Node) -> bool:
    if isinstance(node.function, Period):
        return node.arguments[0].function is None
    return node.function is None


def _field_under(node: Node) -> str | None:
    node = node.arguments[0] if node.function is gate else node
    return None if node.function else node.name


def _always_read(node: Node) -> list[Node]:
    """Its inputs, but for the branches of a choice and the condition of a restart."""
    inputs = [each for each in node.arguments if isinstance(each, Node)]
    return inputs[:1] if node.branches else inputs


def _key_of(argument: Any) -> Hashable:
    """Equal for equal parameters. 1, 1.0 and True are not, nor are 0.0 and -0.0."""
    if type(argument) is tuple:
        return tuple(map(_key_of, argument))
    return repr(argument) if type(argument) in (int, float, bool, str) else id(argument)
