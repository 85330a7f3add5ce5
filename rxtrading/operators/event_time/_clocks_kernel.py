"""What the kernels of `windows` and `reorder` share: each key's clock, and what they report."""

from typing import Any, NamedTuple

from rxtrading.core.system.short_runs import record_of

NO_TIME = -(2**63)
GONE = -2
"""The link of an item that is no longer held. A list ends with -1."""
CLOCK_FIELDS = ("latest", "mover", "rank", "count")
"""A key's latest time, the symbol that moved it there, its place from 1, and what it holds."""
SHARED_FIELDS = ("row", "cause", "made", "late", "jumps", "ranks", "max_jump")
MADE = record_of("item", "slot", "due", "row", "cause")
"""An item that has left, and the row that let it."""
BY_WATERMARK, BY_START, BY_EVENT, BY_ITS_OWN = range(4)
"""The causes: all keys' clocks, the same by a bar's start, the key's event, and anything else."""
LATE = record_of("row", "latest", "mover")


class Rows(NamedTuple):
    """A burst's events or, if there are no `symbols`, keys that are to emit up to these times."""

    slots: Any
    symbols: Any
    times: Any
    starts: Any
    """The bars' starts, if those serve as watermarks."""
    ends: Any
    """The bars' ends, if a bar closes the windows that it completes."""


def is_jump(shared: Any, key: Any, time: int) -> bool:
    return bool(shared.max_jump and key.latest != NO_TIME and time > key.latest + shared.max_jump)


def note_late(shared: Any, key: Any, late: Any) -> None:
    each = late[shared.late]
    each.row, each.latest, each.mover = shared.row, key.latest, key.mover
    shared.late += 1


def move_clock(shared: Any, key: Any, time: int, symbol: int) -> None:
    if time > key.latest:
        key.latest, key.mover = time, symbol
        if not key.rank:
            key.rank = shared.ranks = shared.ranks + 1


def note_made(shared: Any, made: Any, item: int, slot: int, due: int, cause: int) -> None:
    each = made[shared.made]
    each.item, each.slot, each.due, each.row, each.cause = item, slot, due, shared.row, cause
    shared.made += 1
