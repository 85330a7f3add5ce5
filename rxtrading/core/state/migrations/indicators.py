"""The saved state of a graph of indicators, from versions 1 and 2 to version 3.

Version 1 has a list of steps for each indicator. Version 2 has one list for the graph, with
several copies of some steps. Version 3 has each step of the graph once.
"""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from rxtrading.core.errors import StateError
from rxtrading.core.state.migrations.steps import sorted_from_version_2, step_from_version_1
from rxtrading.core.state.public_names import is_ours
from rxtrading.core.traversal import depth_first

_Node = Any
_Needs = frozenset[Hashable]
"""The sources that an event had to have, for a step to run on it."""
_Place = tuple[_Node, _Needs]
_SORTED = ("median", "_ranked", "_percentrank", "moving_median", "moving_quantile")


def migrate_graph(graph: Any, saved: Sequence[Any], version: int) -> list[list[Any]]:
    """Return each step's state for each symbol, from what an earlier `version` saved."""
    states = _from_version_1(graph, saved) if version == 1 else _from_version_2(graph, saved)
    return [[_step_to_version_3(node, state) for state in states[node]] for node in graph.stateful]


def migrate_one_symbol(graph: Any, states: list[Any], version: int) -> list[Any]:
    """Return each step's state, for a graph of one indicator that runs on one symbol."""
    saved: list[Any] = [[state] for state in states]
    return [state for (state,) in migrate_graph(graph, [saved] if version == 1 else saved, version)]


def _from_version_1(graph: Any, saved: Sequence[Any]) -> dict[_Node, list[Any]]:
    states = {}
    for (root, *_), steps in zip(graph.groups, saved, strict=True):
        stateful = [node for node in depth_first(root, _ungated_inputs) if node.fresh]
        graph.check(steps, len(stateful))
        for node, by_symbol in zip(stateful, steps, strict=True):
            states[graph.merged[node]] = [step_from_version_1(node, old) for old in by_symbol]
    return states


def _from_version_2(graph: Any, saved: Sequence[Any]) -> dict[_Node, list[Any]]:
    """Keep the copy of each step that needed the fewest fields, since it has missed the least."""
    layout = _Version2Layout(graph)
    zones = [node.function.timezone for node in graph.sources if _is_period(node)]
    if len(saved) > len(layout.stateful) and (zone := next(filter(None, zones), None)):
        raise _saved_in_utc(zone)  # so steps that are one here had different days
    graph.check(saved, len(layout.stateful))
    states = dict(zip(layout.stateful, saved, strict=True))
    places = sorted(layout.nodes, key=lambda place: -len(place[1]))
    chosen = {graph.merged[place[0]]: layout.nodes[place] for place in places if place[0].fresh}
    return {node: copy.deepcopy(states[old]) for node, old in chosen.items()}


def _step_to_version_3(node: _Node, state: Any) -> Any:
    if node.name == "hold" and node.lenient:
        return state or None  # 0 also stood for "no value yet"
    if (
        is_ours(node.function)
        and node.name.partition("[")[0].removesuffix("_of_population") in _SORTED
    ):
        return sorted_from_version_2(node, state)
    if not _is_period(node.arguments[-1]):
        return state
    # It is the step of `vwap`, or that of a `restart` by period.
    period = node.arguments[-1].function
    if period.endless:
        return (0, *state[1:])
    start = state[0] if isinstance(state, tuple) else state
    if start and replace(period, timezone=None, hours=None)(start) == start != period(start):
        raise _saved_in_utc(period.timezone)
    return state


def _saved_in_utc(zone: str | None) -> StateError:
    return StateError(
        f"the saved state goes by the days of UTC, and this run by those of {zone}: "
        'to go on from it, give timezone="UTC" to each vwap and restart that has no zone'
    )


def _is_period(argument: Any) -> bool:
    return hasattr(getattr(argument, "function", None), "endless")


def _is_source(node: _Node) -> bool:
    return (node.arguments[0] if _is_period(node) else node).function is None


def _calls(node: _Node, *functions: str) -> bool:
    return is_ours(node.function) and getattr(node.function, "__name__", None) in functions


def _ungated_inputs(node: _Node) -> list[_Node]:
    return list(node.inputs[:1] if _calls(node, "gate") else node.inputs)


class _Version2Layout:
    """The steps that version 2 saved, in its order.

    It ran a step only on events that had all the sources which the whole indicator needed. So it
    kept one copy of the step for each set of such needs.
    """

    def __init__(self, graph: Any) -> None:
        self._graph = graph
        self._needs: dict[_Node, _Needs] = {}
        self._by_key: dict[Hashable, _Node] = {}
        self.nodes: dict[_Place, _Node] = {}
        for root in (root for group in graph.groups for root in group):
            for node in depth_first(root, lambda node: node.inputs):
                self._needs[node] = self._needs_of(node)
            for place in depth_first((root, self._needs[root]), self._inputs_of):
                self.nodes[place] = self._merge(*place)
        self.stateful = [node for node in self._by_key.values() if node.fresh]

    def _needs_of(self, node: _Node) -> _Needs:
        if _is_source(node):
            return frozenset([self._source_key(node)])
        inputs = replace(node, restart=None).inputs
        needed = inputs[:1] if _calls(node, "choose", "any_holds") else inputs
        return frozenset().union(*(self._needs[each] for each in needed))

    def _source_key(self, node: _Node) -> Hashable:
        if _is_period(node):
            return replace(self._graph.merged[node].function, endless=False), node.arguments[0].name
        return str(node.was or node.name)

    def _inputs_of(self, place: _Place) -> list[_Place]:
        node, needs = place
        inputs = [] if _is_source(node) else _ungated_inputs(node)
        return [(each, needs | self._needs[each]) for each in inputs]

    def _merge(self, node: _Node, needs: _Needs) -> _Node:
        if _is_source(node):
            return self._by_key.setdefault((self._source_key(node), needs), replace(node))
        if _calls(node, "gate"):
            return self.nodes[self._inputs_of((node, needs))[0]]
        node = node.on(lambda each: self.nodes[each, needs | self._needs[each]])
        node = replace(node, lenient=False)
        return self._by_key.setdefault(self._graph.key_of(node), node)
