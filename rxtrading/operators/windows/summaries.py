"""The aggregates that overlapping windows share, as steps of the engine.

A pane is a symbol's events from one window's start up to the next one's. An event is added to its
pane alone, and a window is the merge of its panes, which slide as any moving statistic's values
do. So an event costs the same however much the windows overlap, and nothing is ever subtracted.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from rxtrading.core.traversal import depth_first
from rxtrading.engine import arithmetic
from rxtrading.engine.expression import Indicator, graph_of
from rxtrading.engine.graph import Node, in_order, rebuild
from rxtrading.engine.merging import takes_columns
from rxtrading.engine.pickling import function_factory
from rxtrading.indicators.library.cumulative import MERGING, SO_FAR, Cumulative
from rxtrading.indicators.library.sliding import folded
from rxtrading.operators.windows._windows_kernel import CLOSING

ACTION, NUMBER, PLACED_AT = "the pane", "the number of the event", "the time of the event"
"""The fields that `windows` supplies."""

# Only functions of these modules are safe: any other may return `None` to keep its earlier value.
_ARITHMETIC = (arithmetic.__name__, "_operator", "builtins", "math")
_LAST = Cumulative(
    lambda _, numbered, __: (numbered, None),
    (-1, None),
    lambda one, other: other if other[0] >= one[0] else one,
    lambda state, _: state[1],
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


def over_panes(root: Node) -> Node:
    """Return the graph that gives an aggregate's value where a window closes."""
    if not _has_state(root):
        return _of_panes("last", _LAST, Node("pair", _pair, (Node(NUMBER), root)))
    return rebuild(
        root,
        lambda it: _of_panes(it.name, MERGING[it.function], *it.arguments) if it.fresh else it,  # type: ignore[index]
    )


def time_bounds() -> dict[str, Indicator]:
    """Return the earliest and the latest time in a window, as its `start` and `end`."""
    bounds = {"start": "min", "end": "max"}.items()
    return {name: Indicator(_of_panes(it, SO_FAR[it], Node(PLACED_AT))) for name, it in bounds}


def _of_panes(name: str, statistic: Cumulative, source: Node, ddof: int = 0) -> Node:
    # The row of a closing repeats some event's fields, on which no function should run again.
    is_event = Node("is_event", _is_event, (Node(ACTION),))
    source = rebuild(
        source,
        lambda it: replace(it, when=is_event) if it.function and not takes_columns(it) else it,
    )
    action, empty = Node(ACTION), (False, statistic.start)
    run = Node(
        name, _summing(statistic), (source, action, ddof), partial(tuple, empty), lenient=True
    )
    step, fresh = _sliding(statistic), partial(_no_panes, empty)
    return Node(name, step, (run, action, ddof), fresh)


def _is_event(action: int) -> bool:
    return action != CLOSING


def _pair(number: int, value: Any) -> tuple[int, Any]:
    return number, value


def _no_panes(empty: Any) -> tuple[Any, ...]:
    return 0, deque(), ([], 0.0, empty)


@function_factory
def _summing(statistic: Cumulative) -> Callable[..., Any]:
    """Return the step that sums a run of events in one pane, and gives that summary at its end.

    A summary is whether there was a value, and then the statistic's state.
    """
    accumulate, empty = statistic.step, (False, statistic.start)

    def step(run: Any, value: Any, action: int, ddof: int) -> tuple[Any, Any]:
        ended = None
        if action:
            ended, run = run, empty
        if value is not None and action != CLOSING:
            run = True, accumulate(run[1], value, ddof)[0]
        return run, ended

    return step


@function_factory
def _sliding(statistic: Cumulative) -> Callable[..., Any]:
    """Return the step that adds a run to its pane, and gives the value of a window that closes."""
    _, start, merge, value_of = statistic
    assert merge and value_of
    empty = False, start

    def merged(one: Any, other: Any) -> Any:
        if one[0] and other[0]:
            return True, merge(one[1], other[1])
        return one if one[0] else other

    def read_total(_: Any, __: Any, total: Any, ddof: int) -> Any:
        return value_of(total[1], ddof) if total[0] else None

    _, add, drop, read, *_ = folded(read_total, lambda pane, _: pane, merged, lambda _: empty)

    def step(state: Any, run: Any, action: int, ddof: int) -> tuple[Any, Any]:
        pane, panes, kept = state
        totals = kept[0]
        if run[0]:
            panes[pane] = merged(panes[pane], run)
            if pane < len(totals) - 1:  # delayed events belong to only the oldest windows
                for at in range(pane + 1):
                    totals[-1 - at] = merged(totals[-1 - at], run)
            elif totals:
                kept = totals, 0.0, add(panes, kept, run, False)[2]
        if action != CLOSING:
            while len(panes) < action:
                panes.append(empty)
            return (action - 1, panes, kept), None
        if not totals:
            kept = add(panes, kept, 0.0, True)
        output = read(panes, kept, ddof)
        drop(panes, kept)
        panes.popleft()
        return (pane, panes, kept), output

    return step
