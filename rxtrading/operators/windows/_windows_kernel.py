"""The kernel of `windows`, which opens and closes each symbol's windows and places its events.

It computes no aggregate. It lists the rows on which the engine then runs them.
"""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.clock import count_through
from rxtrading.core.system.short_runs import record_of
from rxtrading.core.timers import NOT_DUE, first_due, set_timer, wake_by
from rxtrading.core.timetable import CLOSE, OPEN, locate
from rxtrading.operators.event_time._clocks_kernel import (
    BY_EVENT,
    BY_ITS_OWN,
    BY_START,
    CLOCK_FIELDS,
    GONE,
    NO_TIME,
    SHARED_FIELDS,
    is_jump,
    move_clock,
    note_late,
    note_made,
)

# Renews the cache when the imports change: d9dc72218917

BY_CLOCK, WITHIN_SESSIONS, BY_GAP, BY_COUNT = range(4)
KEY = record_of(*CLOCK_FIELDS, "closed", "seen", "pane", "oldest", "newest", "next_start", "until")
"""Its open windows are a list from `oldest`. None that ends by `closed` is opened again.

`pane` is that of its latest event, or 0 since a closing. `next_start` is when a window opens next.
An event from `latest` up to `until` needs nothing but to join that pane.
"""
WINDOW = record_of("start", "end", "next", "slot")
"""For `by_count`, the start and end are numbers of events."""
SHARED = record_of(
    *SHARED_FIELDS,
    *("windows", "open", "panes", "members", "outside", "partly_late"),
    *("kind", "size", "step", "overlap", "has_hours", "known", "unknown", "is_timed", "spreads"),
)
"""How much of each list is in use, two counts to report, and the options."""
CLOSING = -1
DONE, NEEDS_ROOM, BEYOND_THE_CALENDAR = range(3)


class Lists(NamedTuple):
    """The rows for the aggregates that share panes, and for those that run in each window."""

    pane_rows: Any
    pane_slots: Any
    actions: Any
    """`CLOSING` for the oldest window, or an event's pane from 1, or 0 if it is as before."""
    member_rows: Any
    member_windows: Any


def assign(
    state: Any, keys: Any, timers: Any, windows: Any, rows: Any, made: Any, late: Any,
    lists: Any, clock: Any,
) -> int:  # fmt: skip
    """Take rows from `shared.row` on. `clock` has the timetable's changes, offsets and spans."""
    shared = state[0]
    is_counted, room = shared.kind == BY_COUNT, 2 * shared.overlap + 2
    since = until = shared.row - shared.row  # trading is known to go on between these
    is_plain = shared.kind <= WITHIN_SESSIONS and not (shared.spreads or shared.max_jump)
    is_plain &= len(rows.symbols) > 0 and not (len(rows.starts) or len(rows.ends))
    while True:
        if is_plain:
            _add_while_plain(shared, keys, rows, lists)
        if shared.row == len(rows.slots):
            return DONE
        row = shared.row
        slot, time = rows.slots[row], rows.times[row]
        key = keys[slot]
        # Closings alone never call for room, since those of one watermark are sorted together.
        if (
            shared.windows + room > len(windows)
            or shared.panes + room + shared.open > len(lists.actions)
            or shared.members + room > len(lists.member_rows)
        ):
            return NEEDS_ROOM
        if not len(rows.symbols):
            had_windows = key.count > 0
            _close(shared, key, slot, time, shared.cause, windows, made, lists)
            set_timer(timers, slot, windows[key.oldest].end if key.count else NOT_DUE)
            if is_counted and had_windows and not key.count:  # so the next event is never late
                key.seen, key.closed = 0, NO_TIME
        elif is_jump(shared, key, time):
            shared.jumps += 1
        elif len(rows.starts) and timers[1] <= rows.starts[row]:
            slot = first_due(timers)
            key = keys[slot]
            _close(shared, key, slot, rows.starts[row], BY_START, windows, made, lists)
            set_timer(timers, slot, windows[key.oldest].end if key.count else NOT_DUE)
            continue
        else:
            if shared.has_hours and not since <= time < until:
                if not shared.known <= time < shared.unknown:
                    return BEYOND_THE_CALENDAR
                _, _, since, until = locate(time, shared.step, clock[0], clock[1], clock[2])
            place = key.seen if is_counted else time
            if key.count and windows[key.oldest].end <= place:
                cause = BY_ITS_OWN if shared.is_timed else BY_EVENT
                _close(shared, key, slot, place, cause, windows, made, lists)
            if shared.has_hours and time < since:
                shared.outside += 1
            else:
                if shared.kind == BY_GAP:
                    pane = _join_session(shared, key, slot, place, windows, timers)
                else:
                    if not key.count or place >= key.next_start:
                        _open(shared, key, slot, place, windows, timers, clock)
                    pane = _count_containing(shared, key, place, windows)
                if not pane:
                    note_late(shared, key, late)
                    shared.row += 1
                    continue
                _add(shared, key, slot, pane, windows, lists)
                key.until = NO_TIME
                if is_plain and pane == key.count:
                    key.until = min(windows[key.oldest].end, key.next_start)
                    key.until = min(key.until, until) if shared.has_hours else key.until
                if is_counted or len(rows.ends):  # a full count, or a bar that reaches the end
                    reached = key.seen if is_counted else rows.ends[row]
                    _close(shared, key, slot, reached, BY_EVENT, windows, made, lists)
            move_clock(shared, key, time, slot)
        shared.row += 1


def _add_while_plain(shared: Any, keys: Any, rows: Any, lists: Any) -> None:
    """Take the usual events, in a loop that holds its places in registers and checks no sign."""
    first, ahead = shared.row, shared.panes - shared.row
    end = min(len(rows.slots), len(lists.actions) - shared.open - ahead)
    for row in range(np.uint64(first), np.uint64(max(first, end))):
        slot, time = rows.slots[row], rows.times[row]
        key = keys[np.uint32(slot)]
        if not key.latest <= time < key.until:
            end = np.int64(row)
            break
        key.latest, at = time, np.uint64(np.int64(row) + ahead)
        lists.pane_rows[at], lists.pane_slots[at], lists.actions[at] = row, slot, 0
    shared.row = max(first, end)
    shared.panes = shared.row + ahead


def _add(shared: Any, key: Any, slot: int, pane: int, windows: Any, lists: Any) -> None:
    """List the event for its pane and, if need be, for each of the first `pane` windows."""
    _list_pane(shared, lists, slot, shared.row, pane if pane != key.pane else 0)
    key.pane, key.seen, window = pane, key.seen + 1, key.oldest
    for _ in range(pane if shared.spreads else 0):
        lists.member_rows[shared.members], lists.member_windows[shared.members] = shared.row, window
        shared.members += 1
        window = windows[window].next


def _list_pane(shared: Any, lists: Any, slot: int, row: int, action: int) -> None:
    at = shared.panes
    lists.pane_rows[at], lists.pane_slots[at], lists.actions[at] = row, slot, action
    shared.panes = at + 1


def _close(
    shared: Any, key: Any, slot: int, until: int, cause: int, windows: Any, made: Any, lists: Any
) -> None:
    while key.count and windows[key.oldest].end <= until:
        window = windows[key.oldest]
        note_made(shared, made, key.oldest, slot, window.end, cause)
        _list_pane(shared, lists, slot, 0, CLOSING)
        key.oldest, key.closed, key.count, key.pane = window.next, window.end, key.count - 1, 0
        window.next, key.until = GONE, NO_TIME
        shared.open -= 1


def _count_containing(shared: Any, key: Any, place: int, windows: Any) -> int:
    """Return how many of the open windows, from the oldest on, contain an event."""
    count = key.count
    if count and place < max(key.closed, windows[key.newest].start):
        count, window = 0, key.oldest
        while window >= 0 and windows[window].start <= place:
            count, window = count + 1, windows[window].next
        shared.partly_late += count > 0
    return count  # type: ignore[no-any-return]


def _join_session(shared: Any, key: Any, slot: int, time: int, windows: Any, timers: Any) -> int:
    end = time + shared.size
    if time < key.closed or (key.count and end <= windows[key.oldest].start):
        return 0
    if not key.count:
        _append(shared, key, slot, time, end, windows, timers)
    session = windows[key.oldest]
    session.start, session.end = min(session.start, time), max(session.end, end)
    return 1


def _open(
    shared: Any, key: Any, slot: int, place: int, windows: Any, timers: Any, clock: Any
) -> None:
    """Open the windows that contain an event and are not open yet."""
    if key.count:
        start, end = _following(shared, windows[key.newest].start, windows[key.newest].end, clock)
    else:
        start, end = _first(shared, place, clock)
    while start <= place:
        if end > key.closed:
            _append(shared, key, slot, start, end, windows, timers)
        start, end = _following(shared, start, end, clock)
    key.next_start = start


def _append(
    shared: Any, key: Any, slot: int, start: int, end: int, windows: Any, timers: Any
) -> None:
    window = windows[shared.windows]
    window.start, window.end, window.next, window.slot = start, end, -1, slot
    if key.count:
        windows[key.newest].next = shared.windows
    else:
        key.oldest = shared.windows
    key.newest, key.count = shared.windows, key.count + 1
    shared.windows, shared.open = shared.windows + 1, shared.open + 1
    wake_by(timers, slot, end)


def _first(shared: Any, place: int, clock: Any) -> tuple[int, int]:
    """Return the earliest window that contains `place`."""
    if shared.kind == BY_COUNT:
        start = max((place - shared.size) // shared.step + 1, 0) * shared.step
        return start, start + shared.size
    spans = clock[2]
    start, end = _window_of(shared, place, clock)
    if shared.kind == WITHIN_SESSIONS:
        opening = spans[OPEN, count_through(spans[CLOSE], start)]
        return _from(shared, max(start - (shared.overlap - 1) * shared.step, opening), spans)
    for _ in range(shared.overlap - 1):
        if spans.size:
            start = min(start, spans[CLOSE, max(count_through(spans[OPEN], start - 1) - 1, 0)])
        start = _window_of(shared, start - 1, clock)[0]
    return start, end


def _following(shared: Any, start: int, end: int, clock: Any) -> tuple[int, int]:
    """Return the window that starts next after this one."""
    if shared.kind == BY_COUNT:
        return start + shared.step, end + shared.step
    start = _window_of(shared, _window_of(shared, start, clock)[1], clock)[0]
    if shared.kind == WITHIN_SESSIONS:
        return _from(shared, start, clock[2])
    return start, _window_of(shared, end, clock)[1]


def _window_of(shared: Any, time: int, clock: Any) -> tuple[int, int]:
    start, end, _, _ = locate(time, shared.step, clock[0], clock[1], clock[2])
    return start, end


def _from(shared: Any, start: int, spans: Any) -> tuple[int, int]:
    """Return a window that is cut at its session's close, or at a break."""
    close = spans[CLOSE, count_through(spans[CLOSE], start)]
    return start, min(start + shared.overlap * shared.step, close)
