"""The matcher's kernel, which starts, extends, expires, completes and evicts partial matches.

It knows nothing of a pattern's forms: `transitions` tells it where each partial match goes. A pass
over one key's partial matches changes nothing until it has all that it needs, so the kernel can
return for more room or a new transition, and then begin that pass again.
"""

from typing import Any, NamedTuple

from rxtrading.core.system.callbacks import call
from rxtrading.core.system.short_runs import record_of
from rxtrading.core.timers import NOT_DUE, first_due, set_timer, wake_by
from rxtrading.patterns._taken_kernel import EACH, FAILED, NO, YES, test_all
from rxtrading.patterns.transitions import (
    ANY_EVENT,
    CLOCK,
    COMPLETE,
    CONDITION,
    EVENT,
    LESS,
    SAME,
    STAYS,
    TIME,
    UNEXPLORED,
    ZERO,
)

# Renews the cache when the imports change: 39f5fdb483d6

KEY = record_of("head", "tail", "limit", "awaits", "base")
"""Its partial matches are from `head` to `tail`, oldest first, in room from `base` to `limit`."""
PARTIAL = record_of("state", "due", "awaits", "mark", "twin")
"""`awaits` has a bit for each condition that may move it. `twin` has the same mark."""
MARK = record_of("parent", "event", "step", "first", "length", "child", "sibling", "stamp", "twin")
"""A step's taking of an event, after those of `parent`. Mark 0 is the root: nothing is taken."""
FOUND = record_of("mark", "end", "known", "row", "phase", "slot")
SHARED = record_of(
    *("row", "slot", "held_row", "work", "passes", "evicted"),  # where the kernel is
    *("stamp", "moved", "complete", "due", "awaits", "length"),  # of the pass under way
    *("unexplored", "condition", "answer"),  # what it asks of Python, and is told
    *("partials", "marks", "events", "found"),  # how much of each table is in use
    *("filled", "gathered", "tested"),  # how far the compiled loop's arrays are ready
    *("starts", "starts_await", "conditions", "skip", "skip_to", "most", "longest", "may_evict"),
)

DONE, PAUSED, NEEDS_ROOM, NEEDS_TRANSITION, CONDITION_FAILED, OVER_THE_LIMIT = range(6)
SKIPS = ("none", "to_next", "past_last", "to_first", "to_last")
_SKIP_NONE, _TO_NEXT, _PAST_LAST, _TO_FIRST, _ = range(5)
# Within a row: a bar's start and then the watermark move all keys' clocks, and the event its own.
BY_START, BY_WATERMARK, BY_OWN_CLOCK, BY_EVENT = range(4)


class Tables(NamedTuple):
    """The matcher's state. The first partial matches are the pattern's starts, of no key."""

    shared: Any
    keys: Any
    timers: Any
    """None of a key's partial matches falls due before its timer."""
    partials: Any
    numbers: Any
    """Each partial match's times and counts, in a row of `width` cells."""
    moved: Any
    moved_numbers: Any
    width: int
    marks: Any
    event_rows: Any
    """The row in its burst of each event that has been taken."""
    found: Any


class Rows(NamedTuple):
    """A burst's events or, unless `kind` is `EVENT`, keys whose clocks move."""

    kind: int
    slots: Any
    times: Any
    starts: Any
    watermarks: Any
    """Like `starts`, it is empty if it moves no clock."""
    answers: Any
    """For each row, each condition's answer as far as it is known."""
    cells: Any


def run(tables: Any, transitions: Any, tests: Any, rows: Any, ask: Any, most_work: int) -> int:
    """Take rows from `shared.row` on, and return why it stopped. `ask` tests a mark in Python."""
    shared, timers, count = tables.shared[0], tables.timers, tables.shared[0].conditions
    shared.work = 0
    while shared.row < len(rows.slots):
        row = shared.row
        if shared.work > most_work:
            return PAUSED
        shared.work += 1
        # From a plain number, numba would compile each helper once more, for that very number.
        live = row - row
        slot, time, kind, phase = (
            rows.slots[row],
            rows.times[row],
            live + CLOCK,
            live + BY_OWN_CLOCK,
        )
        if rows.kind != EVENT:
            kind, phase = rows.kind, BY_WATERMARK
        elif len(rows.starts) and timers[1] <= rows.starts[row]:
            slot, time, phase = first_due(timers), rows.starts[row] + 1, BY_START
        elif len(rows.watermarks) and timers[1] < rows.watermarks[row]:
            slot, time, phase = first_due(timers), rows.watermarks[row], BY_WATERMARK
        elif timers[len(timers) // 2 + slot] >= time:
            kind, phase = EVENT, BY_EVENT
            key, shared.slot, shared.tested = tables.keys[slot], slot, 0
            if (key.awaits | shared.starts_await) & tests.awaited:
                test_all(shared, key, tables.partials, tables.marks, tests, rows)
            live = _possible(rows.answers, row * count, count)
            if not (key.awaits | shared.starts_await) & live:
                shared.row += 1
                continue
        shared.slot = slot
        status = _make_pass(tables, transitions, tests, rows, ask, kind, phase, time, live)
        if status != DONE:
            return status
        shared.passes += 1
        if shared.evicted and not shared.may_evict:
            return OVER_THE_LIMIT
        shared.row += kind == rows.kind
    return DONE


def _make_pass(
    tables: Any, transitions: Any, tests: Any, rows: Any, ask: Any,
    kind: int, phase: int, time: int, live: int,
) -> int:  # fmt: skip
    """Offer an event, or a time, to one key's partial matches. An event may also start some.

    The successors of those from `start` to `stop` gather in `moved`, and then take their place.
    """
    shared, partials, marks = tables.shared[0], tables.partials, tables.marks
    key, branches = tables.keys[shared.slot], transitions.branches
    shared.stamp, shared.moved, shared.complete, shared.length = shared.stamp + 1, 0, 0, 0
    stop, shared.due, shared.awaits = key.tail, NOT_DUE, 0
    if kind == CLOCK:
        stop = _after_last_due(shared, key, partials, marks, time)
    start, place, end = key.head - key.head - 1, key.head, stop + shared.starts * (kind == EVENT)
    shared.work += (key.tail - stop) // 16
    while place < end:
        if kind == EVENT and start < 0 and place < stop and not key.awaits & live:
            place, shared.awaits = stop, key.awaits
            continue
        at = place if place < stop else place - stop
        partial, leaf = partials[at], 0  # where it stays
        shared.work += 1
        if (partial.awaits & live) if kind == EVENT else (kind != CLOCK or partial.due < time):
            column = min(place, stop) - key.head
            leaf, live = _follow(tables, branches, tests, rows, ask, at, column, kind, time, live)
            if leaf < 0:
                return CONDITION_FAILED
        branch = branches[leaf]
        if branch.kind == UNEXPLORED:
            shared.unexplored = leaf
            return NEEDS_TRANSITION
        if branch.kind != STAYS or (start >= 0 and place < stop):
            if start < 0:  # a successor may equal an older one with the same first event
                start = _first_of_its_event(key, partials, marks, place) if place < stop else stop
                for older in range(start, min(place, stop)):
                    _copy_to_moved(tables, older)
                    _keep_if_new(tables)
            if not _add_successors(tables, transitions, tests, rows, at, branch, time):
                return NEEDS_ROOM
        elif place < stop:
            _note_waiting(shared, partial)
        place += 1

    if start >= 0 and not _commit(tables, key, start, stop, phase):
        return NEEDS_ROOM
    key.awaits = shared.awaits if key.tail > key.head else 0
    if kind != EVENT:
        set_timer(
            tables.timers, shared.slot, max(shared.due, time) if kind == CLOCK else shared.due
        )
    else:
        wake_by(tables.timers, shared.slot, shared.due)
    return DONE


def _follow(
    tables: Any, branches: Any, tests: Any, rows: Any, ask: Any,
    at: int, column: int, kind: int, time: int, live: int,
) -> tuple[int, int]:  # fmt: skip
    """Return the leaf that a partial match's tree leads to, or -1, and what the event may meet.

    The compiled loop has its answers for this partial match in that `column`.
    """
    shared, partial, first = tables.shared[0], tables.partials[at], at * tables.width
    leaf = partial.state + kind
    branch = branches[leaf]
    while branch.kind >= CONDITION:
        if branch.kind == CONDITION:
            cell = shared.row * shared.conditions + branch.left
            answer = rows.answers[cell]
            if answer == EACH and column < shared.tested and branch.left < len(tests.outputs):
                answer = int(tests.outputs[branch.left, column] > 0)
            if answer > YES:
                shared.condition, shared.answer = branch.left, FAILED
                call(ask, partial.mark)
                answer = shared.answer
                if answer == FAILED:
                    return -1, live
                if rows.answers[cell] == NO:  # for all of them
                    live &= ~(1 << min(branch.left, 62)) | ANY_EVENT
            holds = answer != NO
        else:
            left = _value(tables.numbers, first, time, branch.left) + branch.offset
            right = _value(tables.numbers, first, time, branch.right)
            holds = left < right if branch.kind == LESS else left == right
        leaf = branch.first + holds
        branch = branches[leaf]
    return leaf, live


def _add_successors(
    tables: Any, transitions: Any, tests: Any, rows: Any, at: int, leaf: Any, time: int
) -> bool:
    """Add what a leaf makes of a partial match to `moved`. Return whether there was room."""
    shared, marks, terms, width = tables.shared[0], tables.marks, transitions.terms, tables.width
    if shared.moved + leaf.right > len(tables.moved):
        return False
    for each in range(leaf.first, leaf.first + leaf.right):
        move, mark = transitions.moves[each], tables.partials[at].mark
        for step in range(move.steps, move.numbers):
            if shared.marks == len(marks) or shared.events == len(tables.event_rows):
                return False
            if shared.held_row != shared.row:
                _hold_event(shared, tables.event_rows, tests.cells, rows.cells)
            mark = _mark_after(shared, marks, mark, terms[step].source)
        if not mark:
            continue
        if move.state == SAME:
            _copy_to_moved(tables, at)
        else:
            successor = tables.moved[shared.moved]
            successor.state, successor.awaits, successor.mark = move.state, move.awaits, mark
            successor.due = _value(tables.numbers, at * width, time, move.source) + move.offset
            for cell in range(width):
                number = 0
                if move.numbers + cell < move.end:
                    term = terms[move.numbers + cell]
                    number = _value(tables.numbers, at * width, time, term.source) + term.offset
                tables.moved_numbers[shared.moved * width + cell] = number
        _keep_if_new(tables)
    return True


def _commit(tables: Any, key: Any, start: int, stop: int, phase: int) -> bool:
    """Replace those from `start` to `stop`, report, and evict. Return whether there was room."""
    shared = tables.shared[0]
    first_found, shared.gathered = shared.found, -1
    size = key.tail - key.head - (stop - start) + shared.moved - shared.complete
    must_move = size > key.limit - key.head
    if must_move and shared.partials + 2 * size > len(tables.partials):
        return False
    if first_found + shared.complete > len(tables.found):
        return False
    if shared.complete:
        _set_aside_complete(tables)
    _replace(tables, key, start, stop)
    if shared.complete:
        _report(tables, key, first_found, phase)
    alive = key.tail - key.head
    if shared.length > shared.longest:
        _remove(tables, key, start, start, shared.longest)
    key.head = max(key.head, key.tail - shared.most)
    shared.evicted += alive - (key.tail - key.head)
    return True


def _note_waiting(shared: Any, partial: Any) -> None:
    shared.due, shared.awaits = min(shared.due, partial.due), shared.awaits | partial.awaits


def _possible(answers: Any, first: int, count: int) -> int:
    """Return a bit for each condition that an event may meet."""
    live = ANY_EVENT
    for condition in range(min(count, 62)):
        live |= (answers[first + condition] != NO) << condition
    return live


def _value(numbers: Any, first: int, time: int, source: int) -> Any:
    return time if source == TIME else 0 if source == ZERO else numbers[first + source]


def _after_last_due(shared: Any, key: Any, partials: Any, marks: Any, time: int) -> Any:
    """Return the end of those that the clock may change. The others go on waiting."""
    stop = key.tail
    while stop > key.head and partials[stop - 1].due >= time:
        stop -= 1
        _note_waiting(shared, partials[stop])
    while key.head < stop < key.tail and (
        marks[partials[stop].mark].first == marks[partials[stop - 1].mark].first
    ):
        stop += 1
    return stop


def _first_of_its_event(key: Any, partials: Any, marks: Any, at: int) -> int:
    first = marks[partials[at].mark].first
    while at > key.head and marks[partials[at - 1].mark].first == first:
        at -= 1
    return at


def _hold_event(shared: Any, event_rows: Any, held_cells: Any, cells: Any) -> None:
    event_rows[shared.events] = shared.held_row = shared.row
    for value in range(held_cells.shape[1]):
        held_cells[shared.events, value] = cells[value, shared.row]
    shared.events += 1


def _mark_after(shared: Any, marks: Any, parent: int, step: int) -> Any:
    """Return the mark for a step's taking of this event. Equal takings share one."""
    before, event = marks[parent], shared.events - 1
    newest = before.child if before.child and marks[before.child].event == event else 0
    mark = newest
    while mark and marks[mark].step != step:
        mark = marks[mark].sibling
    if not mark:
        mark = before.child = shared.marks
        shared.marks += 1
        made = marks[mark]
        made.parent, made.event, made.step, made.sibling = parent, event, step, newest
        made.first, made.length = before.first if parent else event, before.length + 1
        made.child = made.stamp = 0
    return mark


def _copy(
    partials: Any, numbers: Any, at: int, into: Any, its_numbers: Any, to: int, width: int
) -> None:
    into[to] = partials[at]
    for cell in range(width):
        its_numbers[to * width + cell] = numbers[at * width + cell]


def _copy_to_moved(tables: Any, at: int) -> None:
    to = tables.shared[0].moved
    _copy(tables.partials, tables.numbers, at, tables.moved, tables.moved_numbers, to, tables.width)


def _keep_if_new(tables: Any) -> None:
    """Count in the successor just written, unless an earlier one of this pass is equal."""
    shared, moved, numbers = tables.shared[0], tables.moved, tables.moved_numbers
    at, width = shared.moved, tables.width
    partial = moved[at]
    mark = tables.marks[partial.mark]
    twin = partial.twin = mark.twin if mark.stamp == shared.stamp else -1
    while twin >= 0:
        is_equal = moved[twin].state == partial.state
        for cell in range(width):
            is_equal &= numbers[twin * width + cell] == numbers[at * width + cell]
        if is_equal:
            return
        twin = moved[twin].twin
    mark.stamp, mark.twin, shared.moved = shared.stamp, at, at + 1
    if partial.state == COMPLETE:
        shared.complete += 1
    else:
        _note_waiting(shared, partial)
        shared.length = max(shared.length, mark.length)


def _set_aside_complete(tables: Any) -> None:
    """Take the complete matches out of `moved`, and put them in `found`."""
    shared, moved, numbers = tables.shared[0], tables.moved, tables.moved_numbers
    count, shared.moved = shared.moved, 0
    for at in range(count):
        if moved[at].state == COMPLETE:
            each = tables.found[shared.found]
            each.mark, each.known = moved[at].mark, moved[at].due
            each.end = numbers[at * tables.width]
            shared.found += 1
        else:
            _copy(moved, numbers, at, moved, numbers, shared.moved, tables.width)
            shared.moved += 1


def _replace(tables: Any, key: Any, start: int, stop: int) -> None:
    """Put `moved` in place of those from `start` to `stop`, and move few others."""
    shared, partials, numbers, width = (
        tables.shared[0],
        tables.partials,
        tables.numbers,
        tables.width,
    )
    count = shared.moved
    head, tail = key.head, key.tail
    before, after = start - head, tail - stop
    if count <= stop - start and before < after:
        key.head = stop - count - before
    elif not (before or after) and count <= key.limit - key.base:
        key.head = key.base
    elif before + count + after > key.limit - head:
        key.head = key.base = shared.partials
        key.limit = shared.partials = key.head + 2 * (before + count + after)
    middle = key.head + before
    key.tail = middle + count + after
    for at in range(before - 1 if key.head != head else -1, -1, -1):
        _copy(partials, numbers, head + at, partials, numbers, key.head + at, width)
    for step in range(after if key.tail != tail else 0):
        at = step if key.tail < tail else after - 1 - step
        _copy(partials, numbers, stop + at, partials, numbers, middle + count + at, width)
    for at in range(count):
        _copy(tables.moved, tables.moved_numbers, at, partials, numbers, middle + at, width)


def _report(tables: Any, key: Any, first: int, phase: int) -> None:
    """Put this pass's matches in order, and leave out whatever an earlier one rules out."""
    shared, found, marks = tables.shared[0], tables.found, tables.marks
    end, shared.found = shared.found, first
    _sort(found, first, end, marks)
    for at in range(first, end):
        each = found[at]
        if not each.mark or marks[each.mark].stamp == -shared.stamp:
            continue
        marks[each.mark].stamp = -shared.stamp
        each.row, each.phase, each.slot = shared.row, phase, shared.slot
        if shared.skip != _SKIP_NONE:
            low, high = _skipped_by(shared, marks, each.mark)
            _remove(tables, key, low, high, len(marks))
            for later in range(at + 1, end):
                if low <= marks[found[later].mark].first < high:
                    found[later].mark = 0
        found[shared.found] = each
        shared.found += 1


def _skipped_by(shared: Any, marks: Any, mark: int) -> tuple[int, int]:
    """Return the range of events at which no further match may begin."""
    if shared.skip == _TO_NEXT:
        return marks[mark].first, marks[mark].first + 1
    if shared.skip == _PAST_LAST:
        return 0, marks[mark].event + 1
    event = -1
    while mark and (event < 0 or shared.skip == _TO_FIRST):
        if marks[mark].step == shared.skip_to:
            event = marks[mark].event
        mark = marks[mark].parent
    return 0, event


def _remove(tables: Any, key: Any, low: int, high: int, longest: int) -> None:
    """Remove the partial matches that begin in a range of events, or are too long."""
    partials, numbers, width, marks = tables.partials, tables.numbers, tables.width, tables.marks
    tail, key.tail = key.tail, key.head
    for at in range(key.head, tail):
        mark = marks[partials[at].mark]
        if not low <= mark.first < high and mark.length <= longest:
            _copy(partials, numbers, at, partials, numbers, key.tail, width)
            key.tail += 1


def _sort(found: Any, first: int, end: int, marks: Any) -> None:
    """Sort by Shell's method, which needs no memory and is quick where most are in order."""
    gap = end - first
    while gap > 1:
        gap = gap // 3 + 1
        for last in range(first + gap, end):
            at = last
            while at - gap >= first and _precedes(found[at], found[at - gap], marks):
                one, other = found[at], found[at - gap]
                one.mark, other.mark = other.mark, one.mark
                one.end, other.end, one.known, other.known = (
                    other.end, one.end, other.known, one.known,
                )  # fmt: skip
                at -= gap


def _precedes(one: Any, other: Any, marks: Any) -> bool:
    """Order matches by the earliest end, then the earliest start, then the greatest length."""
    this, that = marks[one.mark], marks[other.mark]
    order = one.end - other.end or this.event - that.event or this.first - that.first
    order = order or that.length - this.length
    if not order:  # the first taking in which they differ decides
        while this.parent != that.parent:
            this, that = marks[this.parent], marks[that.parent]
        order = this.event - that.event or this.step - that.step
    return bool(order < 0)
