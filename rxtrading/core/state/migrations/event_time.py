"""The state of `windows` and `reorder`, from an object for each key to arrays for all."""

from collections import deque
from typing import Any

import numpy as np

from rxtrading.core.state.migrations.indicators import migrate_one_symbol
from rxtrading.core.state.migrations.steps import step_from_version_1
from rxtrading.core.traversal import depth_first

_NO_TIME = -(2**63)


def reorder(keys: dict[Any, Any]) -> Any:
    held = [event for key in keys.values() for *_, event in sorted(key.heap)]
    return {"clocks": _clocks(keys, "floor"), "held": held}


def windows(tracks: dict[str, Any], version: int, stage: Any) -> Any:
    """In version 1 each window computed all its aggregates. Version 2 had summaries of panes."""
    opened = [(at, it) for at, track in enumerate(tracks.values()) for it in track.opened]
    bounds = np.array([(slot, it.start, it.end) for slot, it in opened], np.int64).reshape(-1, 3)
    nodes = [node for each in stage.in_panes.indicators.values() for node in _with_state(each)]
    graph, steps = stage.in_panes.runner.graph, {}
    panes = [_panes(track, version, stage) for track in tracks.values()]
    for at, (run, sliding) in enumerate(zip(nodes[::2], nodes[1::2], strict=True)):
        steps[graph.merged[run]] = [run.fresh()] * len(panes)
        steps[graph.merged[sliding]] = [_sliding(run.fresh(), at, *each) for each in panes]
    seen = max((track.seen for track in tracks.values()), default=0)
    return {
        "clocks": _clocks(tracks, "closed", "seen"),
        "windows": list(bounds.T),
        "panes": [seen, [steps[node] for node in graph.stateful]],
        "in each": _in_each([window.contents for _, window in opened], version, stage),
    }


def _clocks(keys: dict[Any, Any], *fields: str) -> dict[str, Any]:
    symbols = [key.mover for key in keys.values()] if None in keys else list(keys)
    return {name: [getattr(key, name) for key in keys.values()] for name in fields} | {
        "symbols": symbols,
        "latest": [_NO_TIME if key.latest is None else key.latest for key in keys.values()],
        "mover": range(len(keys)),
        "rank": range(1, len(keys) + 1),
    }


def _with_state(indicator: Any) -> list[Any]:
    return [node for node in depth_first(indicator._node, lambda node: node.inputs) if node.fresh]


def _panes(track: Any, version: int, stage: Any) -> tuple[list[Any], int, list[Any]]:
    """Return the summaries, how many of them hold all later ones, and what has come since."""
    if version == 1:
        return [_summary(it.contents, stage) for it in track.opened], len(track.opened), []
    return track.panes.summaries, track.panes.settled, track.panes.since


def _sliding(empty: Any, at: int, summaries: list[Any], settled: int, since: list[Any]) -> Any:
    *panes, newer = (
        (True, each[at]) if each and each[at] is not None else empty for each in [*summaries, since]
    )
    return 0, deque(panes), (panes[:settled][::-1], 0.0, newer)


def _by_name(old: Any, stage: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return each aggregate's states, and each column's latest value, in a window of version 1."""
    states = dict(zip(stage.named, old.states, strict=True))
    return states, dict(zip(stage.columns, old.kept, strict=False))


def _summary(old: Any, stage: Any) -> list[Any]:
    states, latest = _by_name(old, stage)
    summary = [old.earliest, old.latest] if stage.shape.counted else []
    for name in (name for name in stage.named if name not in stage.unshared):
        if not (statistics := _with_state(stage.named[name])):
            summary.append(None if latest[name] is None else (-1, latest[name]))
        for node, state in zip(statistics, states[name], strict=True):
            is_empty = state is None or getattr(getattr(state, "x", state), "count", None) == 0
            summary.append(None if is_empty else step_from_version_1(node, state))
    return summary


def _in_each(contents: list[Any], version: int, stage: Any) -> list[Any]:
    """Return the windows' events, or each aggregate's steps and then its latest outputs."""
    if not stage.named:
        return [each.kept if version == 1 else each for each in contents]
    if version == 1:
        names = [name for name in stage.columns if name not in stage.in_panes.names]
        contents = [
            [[states[name] for name in stage.unshared], [latest[name] for name in names]]
            for states, latest in (_by_name(each, stage) for each in contents)
        ]
    saved, first = [], 0
    for at, indicator in enumerate(stage.unshared.values()):
        alone = type(stage.in_panes.runner.graph)([[indicator._node]], stage.schema)
        end = first + (len(indicator.output_names) or 1)
        rows = [
            [*migrate_one_symbol(alone, states[at], version), *latest[first:end]]
            for states, latest in contents
        ]
        saved.append(
            [[row[step] for row in rows] for step in range(len(alone.stateful) + end - first)]
        )
        first = end
    return saved
