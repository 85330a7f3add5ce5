"""Indicators' state of versions 1 and 2, brought up to date."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from rxtrading.core.errors import StateError
from rxtrading.engine.arithmetic import any_holds, choose, gate
from rxtrading.engine.graph import Node, depth_first
from rxtrading.engine.merging import Graph, is_source, key_of
from rxtrading.engine.periods import Period

VERSION = 3

_States = dict[Node, list[Any]]
_Needs = frozenset[Hashable]
_Place = tuple[Node, _Needs]


def upgraded(graph: Graph, saved: Sequence[Any], version: int) -> list[list[Any]]:
    """Each step's state for each symbol. Version 1 saved them by indicator, then by step."""
    states = _from_first(graph, saved) if version == 1 else _from_second(graph, saved)
    return [[_upgraded(node, state) for state in states[node]] for node in graph.stateful]


def _from_first(graph: Graph, saved: Sequence[Sequence[Sequence[Any]]]) -> _States:
    states: _States = {}
    for (root, *_), theirs in zip(graph.groups, saved, strict=True):
        stateful = [node for node in depth_first(root, _ungated_inputs) if node.fresh]
        graph.check(theirs, len(stateful))
        for node, old in zip(stateful, theirs, strict=True):
            states[graph.merged[node]] = list(map(node.upgrade, old) if node.upgrade else old)
    return states


def _from_second(graph: Graph, saved: Sequence[list[Any]]) -> _States:
    """Of a step's several copies, the one that needed the fewest fields has missed the least."""
    layout = _SecondLayout(graph)
    zones = [node.function.timezone for node in graph.sources if isinstance(node.function, Period)]
    if len(saved) > len(layout.stateful) and (zone := next(filter(None, zones), None)):
        raise _saved_in_utc(zone)  # so steps that are one here had different days
    graph.check(saved, len(layout.stateful))
    theirs = dict(zip(layout.stateful, saved, strict=True))
    places = sorted(layout.nodes, key=lambda place: -len(place[1]))
    chosen = {graph.merged[place[0]]: layout.nodes[place] for place in places if place[0].fresh}
    return {node: copy.deepcopy(theirs[old]) for node, old in chosen.items()}


def _upgraded(node: Node, state: Any) -> Any:
    if node.name == "hold" and node.lenient:
        return state or None  # 0 also stood for "no value yet"
    period = node.arguments[-1].function if isinstance(node.arguments[-1], Node) else None
    if not isinstance(period, Period):
        return state
    # It is the step of `vwap`, or that of a `restart` by period.
    if period.endless:
        return (0, *state[1:])
    start = state[0] if isinstance(state, tuple) else state
    if start and Period(period.width)(start) == start != period(start):
        raise _saved_in_utc(period.timezone)
    return state


def _saved_in_utc(zone: str | None) -> StateError:
    return StateError(
        f"the saved state goes by the days of UTC, and this run by those of {zone}: "
        'to go on from it, give timezone="UTC" to each vwap and restart that has no zone'
    )


def _ungated_inputs(node: Node) -> list[Node]:
    return node.inputs[:1] if node.function is gate else node.inputs


class _SecondLayout:
    """The steps that version 2 saved, in its order.

    It ran a step only on events that had all the sources which the whole indicator needed. So it
    kept one copy of the step for each set of such needs.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._needs: dict[Node, _Needs] = {}
        self._by_key: dict[Hashable, Node] = {}
        self.nodes: dict[_Place, Node] = {}
        for root in (root for group in graph.groups for root in group):
            for node in depth_first(root, lambda node: node.inputs):
                self._needs[node] = self._needs_of(node)
            for place in depth_first((root, self._needs[root]), self._inputs_of):
                self.nodes[place] = self._merge(*place)
        self.stateful = [node for node in self._by_key.values() if node.fresh]

    def _needs_of(self, node: Node) -> _Needs:
        if is_source(node):
            return frozenset([self._source(node)])
        inputs = [each for each in node.arguments if isinstance(each, Node)]
        chooses = node.function is choose or node.function is any_holds
        return frozenset().union(*(self._needs[each] for each in inputs[: 1 if chooses else None]))

    def _source(self, node: Node) -> Hashable:
        period = self._graph.merged[node].function
        if isinstance(period, Period):
            return replace(period, endless=False), node.arguments[0].name
        return node.was or node.name

    def _inputs_of(self, place: _Place) -> list[_Place]:
        node, needs = place
        inputs = [] if is_source(node) else _ungated_inputs(node)
        return [(each, needs | self._needs[each]) for each in inputs]

    def _merge(self, node: Node, needs: _Needs) -> Node:
        if is_source(node):
            return self._by_key.setdefault((self._source(node), needs), replace(node))
        if node.function is gate:
            return self.nodes[self._inputs_of((node, needs))[0]]
        node = node.on(lambda each: self.nodes[each, needs | self._needs[each]])
        node = replace(node, lenient=False)
        return self._by_key.setdefault(key_of(node), node)
