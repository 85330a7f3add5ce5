"""Aggregates that need only a summary of a window's events, where two summaries can be merged."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from rxtrading.core.schema import Schema
from rxtrading.core.traversal import depth_first
from rxtrading.engine import arithmetic
from rxtrading.engine.events import plain
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node, in_order, rebuild
from rxtrading.indicators.library.cumulative import MERGING
from rxtrading.operators.windows.aggregation import Aggregation

Summary = list[Any]
"""A state for each part, or `None` until that has had a value."""

# Any other function may give `None` on purpose, to leave the value that it gave earlier.
_ARITHMETIC = (arithmetic.__name__, "_operator", "builtins", "math")


class _Part(NamedTuple):
    add: Callable[[Any, Any, int], Any]
    """It takes the state, a value, and the number of its event."""
    merge: Callable[[Any, Any], Any]
    value: Callable[[Any], Any]


_LAST = _Part(lambda _, value, number: (number, value), max, lambda state: state[1])


def _extreme(choose: Callable[[Any, Any], Any]) -> _Part:
    return _Part(lambda best, time, _: time if best is None else choose(best, time), choose, int)


def _statistic(node: Node) -> _Part:
    step: Any = node.function
    start, ddof, (merge, value) = node.fresh and node.fresh(), node.arguments[1], MERGING[step]
    return _Part(
        lambda state, given, _: step(start if state is None else state, given, ddof)[0],
        merge,
        lambda state: plain(value(state, ddof)),
    )


def can_summarize(indicator: Indicator) -> bool:
    """Whether it has no state, or is arithmetic on statistics of the whole window."""
    root = graph_of(indicator)
    if not _has_state(root):
        return not indicator.output_names
    return all(
        _is_statistic(node)
        or (not node.fresh and getattr(node.function, "__module__", None) in _ARITHMETIC)
        for node in depth_first(root, lambda node: [] if node.fresh else node.inputs)
    )


def _has_state(root: Node) -> bool:
    return any(node.fresh for node in in_order(root))


def _is_statistic(node: Node) -> bool:
    mergeable = any(node.function is step for step in MERGING) and node.restart is None
    return mergeable and not _has_state(node.arguments[0])


def _together(*values: Any) -> tuple[Any, ...]:
    return values


class Summarizer:
    """Works on the summaries of such aggregates, and holds none itself."""

    def __init__(self, named: dict[str, Indicator], schema: Schema, timed: bool) -> None:
        """With `timed`, a summary also has its events' earliest and latest time."""
        self.timed = timed
        self._parts = [_extreme(min), _extreme(max)] if timed else []
        self.statistics: dict[str, list[Node]] = {}
        inputs, results = {}, {}
        for name, indicator in named.items():
            root = graph_of(indicator)
            found = self.statistics[name] = [node for node in in_order(root) if node.fresh]
            read = tuple(node.arguments[0] for node in found) or (root,)
            inputs[name] = Indicator(Node(name, _together, read, lenient=True))
            results[name] = Indicator(self._on_parts(root), indicator.output_names)
        self._inputs, self._results = Aggregation(inputs, schema), Aggregation(results)
        self._no_states: list[Any] = self._inputs.fresh()
        self._names = [f"part{at}" for at in range(len(self._parts))]

    def blank(self) -> Summary:
        return [None] * len(self._parts)

    def read(self, event: Any, time: int) -> list[Any]:
        """What `add` takes of an event."""
        values = [time, time] if self.timed else []
        for several in self._inputs.advance(self._no_states, event):
            values += several
        return values

    def add(self, summary: Summary, values: list[Any], number: int) -> None:
        for at, value in enumerate(values):
            if value is not None:
                summary[at] = self._parts[at].add(summary[at], value, number)

    def merged(self, earlier: Summary, later: Summary) -> Summary:
        return [
            one if other is None else other if one is None else part.merge(one, other)
            for part, one, other in zip(self._parts, earlier, later, strict=True)
        ]

    def columns(self, summary: Summary) -> dict[str, Any]:
        """The aggregates' values by name. If `timed`, `start` and `end` too."""
        parts = zip(self._names, self._parts, summary, strict=True)
        given = {name: None if state is None else part.value(state) for name, part, state in parts}
        values = self._results.advance(self._no_states, SimpleNamespace(**given))
        bounds = {"start": summary[0], "end": summary[1]} if self.timed else {}
        return bounds | self._results.columns(values)

    def _on_parts(self, root: Node) -> Node:
        """`root`, reading the values of parts that are added for it."""

        def leaf(part: _Part) -> Node:
            self._parts.append(part)
            return Node(f"part{len(self._parts) - 1}")

        if not _has_state(root):
            return leaf(_LAST)
        return rebuild(root, lambda node: leaf(_statistic(node)) if node.fresh else node)
