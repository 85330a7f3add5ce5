"""The kernel of `reorder`. Each key's held events are a skew heap of their numbers."""

from typing import Any

from rxtrading.core.system.short_runs import record_of
from rxtrading.core.timers import NOT_DUE, first_due, set_timer, wake_by
from rxtrading.operators.event_time._clocks_kernel import (
    BY_EVENT,
    BY_START,
    CLOCK_FIELDS,
    GONE,
    SHARED_FIELDS,
    is_jump,
    move_clock,
    note_late,
    note_made,
)

# Renews the cache when the imports change: bac3bb69ae08

KEY = record_of(*CLOCK_FIELDS, "floor", "root", "last")
"""Anything before `floor` is late. `last` is the event that will leave last."""
NODE = record_of("time", "left", "right")
SHARED = record_of(*SHARED_FIELDS, "first", "grace", "most", "forced")
"""The burst's events are numbered from `first`. Over `most` are `forced` out early."""


def reorder(
    state: Any, keys: Any, timers: Any, nodes: Any, rows: Any, made: Any, late: Any
) -> None:
    shared = state[0]
    while shared.row < len(rows.slots):
        row = shared.row
        slot, time, cause = rows.slots[row], rows.times[row], shared.cause
        key, number = keys[slot], shared.first + row
        is_event = len(rows.symbols) > 0
        if is_event:
            nodes[number].left, cause = GONE, BY_EVENT
            if is_jump(shared, key, time):
                shared.jumps += 1
                shared.row += 1
                continue
            if len(rows.starts) and timers[1] <= rows.starts[row]:
                slot, time, cause, is_event = first_due(timers), rows.starts[row], BY_START, False
                key = keys[slot]
        if not is_event:
            key.floor = max(key.floor, min(time, key.latest))
        elif time < key.floor:
            note_late(shared, key, late)
        else:
            _push(key, nodes, number, time)
            move_clock(shared, key, time, rows.symbols[row])
            key.floor = max(key.floor, time - shared.grace)
            if key.count > shared.most and nodes[key.root].time > key.floor:
                shared.forced += 1
                key.floor = nodes[key.root].time
        while key.count and nodes[key.root].time <= key.floor:
            first = nodes[key.root]
            note_made(shared, made, key.root, slot, first.time, cause)
            key.root = _merged(nodes, first.left, first.right)
            first.left = GONE
            key.count -= 1
        if not is_event:
            set_timer(timers, slot, nodes[key.root].time if key.count else NOT_DUE)
        elif key.count:
            wake_by(timers, slot, nodes[key.root].time)
        shared.row += cause != BY_START


def _push(key: Any, nodes: Any, number: int, time: int) -> None:
    node = nodes[number]
    node.time, node.left, node.right = time, -1, -1
    if not key.count:
        key.root = key.last = number
    elif time >= nodes[key.last].time:  # most come in order, and so make a plain list
        nodes[key.last].left, key.last = number, number
    else:
        key.root = _merged(nodes, key.root, number)
    key.count += 1


def _merged(nodes: Any, one: int, other: int) -> int:
    """Merge two heaps, and return the root. Equal times go by their numbers."""
    root = parent = -1
    while True:
        if one < 0 or (other >= 0 and (nodes[other].time, other) < (nodes[one].time, one)):
            one, other = other, one
        if parent < 0:
            root = one
        else:
            nodes[parent].left = one
        if other < 0:
            return root
        node = nodes[one]
        parent, one = one, node.right
        node.right = node.left
