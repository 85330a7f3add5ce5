"""Mergeable summaries, which let overlapping windows share the work of their aggregates."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

from rxtrading.core.schema import Schema
from rxtrading.core.state.plain import saved_as
from rxtrading.core.traversal import depth_first
from rxtrading.engine import arithmetic
from rxtrading.engine.events import plain
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node, in_order, rebuild
from rxtrading.indicators.library.cumulative import MERGING
from rxtrading.operators.windows.aggregation import Aggregation

Summary = list[Any]
"""The state of each accumulator, which is `None` until it has had a value."""

# Only functions of these modules are safe: any other may return `None` to keep its earlier value.
_ARITHMETIC = (arithmetic.__name__, "_operator", "builtins", "math")


class _Accumulator(NamedTuple):
    add: Callable[[Any, Any, int], Any]
    """A function of the state, a value, and the number of the value's event."""
    merge: Callable[[Any, Any], Any]
    value: Callable[[Any], Any]


_LAST = _Accumulator(lambda _, value, number: (number, value), max, lambda state: state[1])


def _extreme(choose: Callable[[Any, Any], Any]) -> _Accumulator:
    return _Accumulator(
        lambda best, time, _: time if best is None else choose(best, time), choose, int
    )


def _statistic(node: Node) -> _Accumulator:
    step: Any = node.function
    start, ddof, (merge, value) = node.fresh and node.fresh(), node.arguments[1], MERGING[step]
    return _Accumulator(
        lambda state, given, _: step(start if state is None else state, given, ddof)[0],
        merge,
        lambda state: plain(value(state, ddof)),
    )


def can_summarize(indicator: Indicator) -> bool:
    """Return whether it is stateless, or is arithmetic on statistics of the whole window."""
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
    """The operations on the summaries of some aggregates. It holds no summary itself."""

    def __init__(self, named: dict[str, Indicator], schema: Schema, timed: bool) -> None:
        """With `timed`, a summary also has its events' earliest and latest time."""
        self.timed = timed
        self._accumulators = [_extreme(min), _extreme(max)] if timed else []
        self.statistics: dict[str, list[Node]] = {}
        inputs, results = {}, {}
        for name, indicator in named.items():
            root = graph_of(indicator)
            found = self.statistics[name] = [node for node in in_order(root) if node.fresh]
            read = tuple(node.arguments[0] for node in found) or (root,)
            inputs[name] = Indicator(Node(name, _together, read, lenient=True))
            results[name] = Indicator(self._add_accumulators(root), indicator.output_names)
        self._inputs, self._results = Aggregation(inputs, schema), Aggregation(results)
        self._no_states: list[Any] = self._inputs.fresh()
        self._names = [f"part{at}" for at in range(len(self._accumulators))]

    def blank(self) -> Summary:
        return [None] * len(self._accumulators)

    def read(self, event: Any, time: int) -> list[Any]:
        """Return the values of an event that `add` takes."""
        values = [time, time] if self.timed else []
        for several in self._inputs.advance(self._no_states, event):
            values += several
        return values

    def add(self, summary: Summary, values: list[Any], number: int) -> None:
        for at, value in enumerate(values):
            if value is not None:
                summary[at] = self._accumulators[at].add(summary[at], value, number)

    def merged(self, earlier: Summary, later: Summary) -> Summary:
        return [
            one if other is None else other if one is None else accumulator.merge(one, other)
            for accumulator, one, other in zip(self._accumulators, earlier, later, strict=True)
        ]

    def columns(self, summary: Summary) -> dict[str, Any]:
        """Return the aggregates' values by name and, if `timed`, `start` and `end`."""
        parts = zip(self._names, self._accumulators, summary, strict=True)
        given = {
            name: None if state is None else accumulator.value(state)
            for name, accumulator, state in parts
        }
        values = self._results.advance(self._no_states, SimpleNamespace(**given))
        bounds = {"start": summary[0], "end": summary[1]} if self.timed else {}
        return bounds | self._results.columns(values)

    def _add_accumulators(self, root: Node) -> Node:
        """Add an accumulator for each statistic, and return `root` reading their values."""

        def leaf(accumulator: _Accumulator) -> Node:
            self._accumulators.append(accumulator)
            return Node(f"part{len(self._accumulators) - 1}")

        if not _has_state(root):
            return leaf(_LAST)
        return rebuild(root, lambda node: leaf(_statistic(node)) if node.fresh else node)


@saved_as("Panes")
@dataclass(slots=True)
class Panes:
    """The summaries of one symbol's open windows, as a queue made of two stacks.

    An event then costs the same however much the windows overlap. Nothing is ever subtracted, so an
    outlier leaves no rounding error behind.

    Each window stores only its pane: the events from its start up to the next window's start. When
    the oldest is needed, each pane is merged with all later ones, and those windows count as
    `settled`. Events that arrive after that belong to all of them, and are summed in `since`.
    """

    summaries: list[Summary] = field(default_factory=list)
    settled: int = 0
    since: Summary = field(default_factory=list)

    def summaries_for(self, newest: int, opened: int, summarizer: Summarizer) -> list[Summary]:
        """Return the summaries to update for an event in the open windows up to index `newest`.

        `opened` is the number of open windows.
        """
        while len(self.summaries) < opened:
            self.summaries.append(summarizer.blank())
        if newest + 1 < self.settled:  # a delayed event belongs to only some of them
            return self.summaries[: newest + 1]
        if newest < self.settled:
            return [self.since]
        return [self.summaries[newest], self.since] if self.settled else [self.summaries[newest]]

    def pop(self, summarizer: Summarizer) -> Summary:
        """Close the oldest window, and return its summary."""
        summaries = self.summaries
        if not self.settled:
            for at in range(len(summaries) - 1, 0, -1):
                summaries[at - 1] = summarizer.merged(summaries[at - 1], summaries[at])
            self.settled, self.since = len(summaries), summarizer.blank()
        self.settled -= 1
        return summarizer.merged(summaries.pop(0), self.since)
