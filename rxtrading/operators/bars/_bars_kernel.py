"""The kernel of `bars`, which groups and windows ticks or shorter bars in one pass.

A short input runs it as plain Python, and a long one runs the copy in `_compiled_kernel`. Rows of
the arrays `bars` and `windows` are indexed by a symbol's code, here called its slot.
"""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.clock import count_through, window_bounds
from rxtrading.core.time import DAY
from rxtrading.core.timetable import CLOSE, SESSION_END, locate

# Renews the cache when the imports change: 434df74d3629

# Each symbol has a BAR and a WINDOW. A tick from `since` up to `until` touches only the BAR, which
# fills one cache line.
BAR = np.dtype(
    [(name, np.int64) for name in ("since", "until", "latest")]
    + [(name, np.float64) for name in ("open", "high", "low", "close", "volume")]
)
WINDOW = np.dtype(
    [(name, np.int64) for name in ("start", "end", "opened", "known", "outside")]
    + [("rank", np.int32), ("status", np.int16), ("queued", np.int16)]
)
NEVER_TRADED, OPEN, CLOSED = 0, 1, 2

# Indices into `shared`, the state that is common to all symbols. The second line counts drops.
TRADED, NEWEST, NEWEST_SLOT, CLOSED_BEFORE, NEXT_BOUNDARY, REPORTED, QUEUED = range(7)
BAD_PRICE, BAD_SIZE, LATE, JUMP, OUTSIDE, BEYOND, STRADDLES = range(7, 14)
NO_TIME = np.iinfo(np.int64).min
NO_WATERMARK = -1
_CACHED_SYMBOLS = 512  # the bars of more symbols than this do not stay in the processor's cache
_PREFETCH_DISTANCE = 16  # so a tick's bar is then fetched this many ticks ahead


class Rules(NamedTuple):
    """The kernel's options.

    It takes them as a plain tuple of integers, which is cheaper, followed by the two ends of the
    calendar and `max_bars`.
    """

    step: int
    grace: int
    max_jump: int
    carry: bool
    allow_nonpositive: bool
    by_arrival: bool
    """Whether a bar's open and close go by the order of arrival, and not by time."""
    forming: bool
    """Whether to emit the open bar after each event, under the bitwise complement of its slot."""
    stepwise: bool
    """Whether to return each time that the watermark moves."""


def fold_ticks(
    first: int, slots: Any, times: Any, prices: Any, volumes: Any,
    bars: Any, windows: Any, queue: Any, shared: Any,
    rules: Any, changes: Any, offsets: Any, spans: Any,
    out_ints: Any, out_floats: Any, late: Any, grace: int | None, carry: bool | None,
) -> tuple[Any, int, int]:  # fmt: skip
    """Fold ticks into bars, until they end, `max_bars` are made or one is beyond the calendar.

    Return the next row, the number of bars made and the number of ticks dropped.

    Each bar is a column of `out_ints` (slot, start, end, time, sort key) and of `out_floats`
    (OHLCV). Each row of `late` has a late tick's row, then the window start, tick time and slot
    that made it late. `grace` and `carry` are `None` where they are off, so that numba leaves
    their code out, and compiles the rest in two thirds of the time.
    """
    step, _, max_jump, _, nonpositive, by_arrival, forming, stepwise = rules[:8]
    known, unknown, max_bars = rules[8:]
    lowest = -np.inf if nonpositive else 0.0
    fetch_until = np.uint64(
        max(len(slots) - _PREFETCH_DISTANCE, 0) if shared[TRADED] > _CACHED_SYMBOLS else 0
    )
    checks_each_tick = grace is not None or forming
    # From a plain 0, numba would compile each helper once more, for that very number.
    count = drops = located_from = start = end = since = until = first - first
    # The indices are unsigned, so that numba need not check their sign.
    for row in range(np.uint64(first), np.uint64(len(slots))):
        slot, time, price, volume = np.uint32(slots[row]), times[row], prices[row], volumes[row]
        bar, inside = bars[slot], True
        if row < fetch_until:
            ahead = np.uint32(slots[row + np.uint64(_PREFETCH_DISTANCE)])
            _prefetch(bars[ahead])
            _prefetch(windows[ahead])
        if not lowest < price < np.inf:
            shared[BAD_PRICE] += 1
            drops += 1
            continue
        if volume < 0:
            shared[BAD_SIZE] += 1
            drops += 1
            continue
        if max_jump and _is_jump(bar, windows[slot], shared, time, max_jump):
            drops += 1
            continue
        # The watermark goes first, so that bars leave in the same order if a heartbeat moved it.
        if grace is not None and shared[NEWEST] < time < unknown:
            shared[NEWEST] = time
            if time - grace >= shared[NEXT_BOUNDARY]:
                mark = advance_watermark(shared, slot, time - grace, step, changes, offsets, spans)
                count = close_due(mark, bars, windows, queue, shared, out_ints, out_floats, count)
                if stepwise:
                    return np.int64(row), count, drops
        if not bar.since <= time < bar.until:
            if count >= max_bars:
                return np.int64(row), count, drops
            if not located_from <= time < until:  # symbols mostly enter the same window
                start, end, since, until = locate(time, step, changes, offsets, spans)
                located_from = min(time, since)
            window = windows[slot]
            # Under a watermark, what closes a bar depends on how the symbols' ticks interleave.
            closed_at = time if grace is None else window.end
            if time < since:
                inside = False
                drops += 1
                if not known <= time < unknown:
                    shared[BEYOND] += 1
                    return np.int64(row), count, drops
                shared[OUTSIDE] += 1
                window.outside = max(window.outside, time)
                if window.status == OPEN and window.end <= time:
                    count = _close(bar, window, slot, closed_at, out_ints, out_floats, count)
            elif window.status == OPEN and window.start == start:  # trading resumes after a break
                bar.since, bar.until = since, until
            elif _is_late(window, shared, time):
                _record_late(late, row, window, slot, shared)
                drops += 1
                continue
            else:
                if window.status == OPEN:
                    count = _emit(bar, window, slot, closed_at, out_ints, out_floats, count)
                if carry is not None:
                    count = _carry(
                        bar, window, slot, start, time, time,
                        step, changes, offsets, spans, out_ints, out_floats, count,
                    )  # fmt: skip
                _open(bar, window, shared, start, end, time, price)
                bar.since, bar.until = since, until
                if grace is not None and not window.queued:
                    _enqueue(window, slot, queue, shared)

        if inside:
            bar.high, bar.low = max(bar.high, price), min(bar.low, price)
            _add_volume(bar, volume)
            if time >= bar.latest:
                bar.latest, bar.close = time, price
            elif by_arrival:
                bar.close = price
            elif time < windows[slot].opened:
                windows[slot].opened, bar.open = time, price
        if checks_each_tick:
            if forming and inside:
                count = _emit(
                    bar, windows[slot], ~np.int64(slot), time, out_ints, out_floats, count
                )
            if count >= max_bars:
                return np.int64(row) + 1, count, drops
    return len(slots), count, drops


def fold_bars(
    first: int, slots: Any, moments: Any, values: Any, in_order: bool,
    bars: Any, windows: Any, queue: Any, shared: Any,
    rules: Any, changes: Any, offsets: Any, spans: Any,
    out_ints: Any, out_floats: Any, late: Any,
) -> tuple[int, int, int]:  # fmt: skip
    """Fold shorter bars as `fold_ticks` does, and also stop at one that straddles two windows.

    `moments` are the columns of their starts, ends and times, and `values` those of their OHLCV.
    """
    step, grace, max_jump, carry, nonpositive, _, forming, stepwise, known, unknown, max_bars = (
        rules
    )
    lowest = -np.inf if nonpositive else 0.0
    count = drops = located_from = start = end = since = until = first - first
    for row in range(first, len(slots)):
        if count >= max_bars:
            return row, count, drops
        slot, begins, ends, time = slots[row], moments[0][row], moments[1][row], moments[2][row]
        opening, high, low, close = values[0][row], values[1][row], values[2][row], values[3][row]
        bar, window = bars[slot], windows[slot]
        drops += 1  # undone below if the bar is accepted
        if not lowest < opening < np.inf:
            opening = np.nan
        if not lowest < close < np.inf or high <= lowest or low <= lowest or high == np.inf:
            shared[BAD_PRICE] += 1
            continue
        if max_jump and _is_jump(bar, window, shared, begins, max_jump):
            continue
        if not known <= begins < unknown:
            shared[BEYOND] += 1
            return row, count, drops
        if not located_from <= begins < until:
            start, end, since, until = locate(begins, step, changes, offsets, spans)
            located_from = min(begins, since)
        if begins < since < ends or (
            ends > end and ends > locate(end, step, changes, offsets, spans)[2]
        ):
            shared[STRADDLES] += 1
            return row, count, drops
        if ends > end:  # it runs past the close
            ends, time = end, end if time == ends else time
        if in_order and min(begins, start) > shared[REPORTED]:
            mark = min(begins, start)
            count = close_due(mark, bars, windows, queue, shared, out_ints, out_floats, count)
        if window.status == OPEN and window.end <= begins:
            count = _close(
                bar, window, slot, max(window.known, window.end), out_ints, out_floats, count
            )

        continues = window.status == OPEN and window.start == start
        if begins < since:
            shared[OUTSIDE] += 1
        elif (begins < bar.latest >= ends) if continues else _is_late(window, shared, begins):
            _record_late(late, row, window, slot, shared)
            continue
        else:
            drops -= 1
            if not continues:
                if carry:
                    count = _carry(
                        bar, window, slot, start, begins, time,
                        step, changes, offsets, spans, out_ints, out_floats, count,
                    )  # fmt: skip
                _open(bar, window, shared, start, end, begins, opening)
                bar.high, bar.low = high, low
                if not window.queued:
                    _enqueue(window, slot, queue, shared)
            # One high or low that is not known leaves the longer bar's unknown too.
            bar.high, bar.low = np.maximum(bar.high, high), np.minimum(bar.low, low)
            bar.close = close
            _add_volume(bar, values[4][row])
            window.known = time
            if ends == end:
                count = _close(bar, window, slot, max(time, end), out_ints, out_floats, count)
            elif forming:
                count = _emit(bar, window, ~np.int64(slot), time, out_ints, out_floats, count)
        bar.latest = max(bar.latest, ends)
        if grace != NO_WATERMARK and begins > shared[NEWEST]:
            shared[NEWEST] = begins
            if begins - grace >= shared[NEXT_BOUNDARY]:
                mark = advance_watermark(
                    shared, slot, begins - grace, step, changes, offsets, spans
                )
                count = close_due(mark, bars, windows, queue, shared, out_ints, out_floats, count)
                if stepwise:
                    return row + 1, count, drops
    return len(slots), count, drops


def close_due(
    mark: int, bars: Any, windows: Any, queue: Any, shared: Any,
    out_ints: Any, out_floats: Any, count: int,
) -> int:  # fmt: skip
    """Close the windows that end by `mark`, and return the new `count` of bars.

    Their sort keys put them in the order of their ends, and then of their symbols' first trades.
    `queue` is a heap of window ends and slots. An entry whose symbol has since moved on is
    corrected when it reaches the top.
    """
    shared[REPORTED] = max(shared[REPORTED], mark)
    group = count
    while shared[QUEUED] and queue[0, 0] <= mark:
        end, slot = queue[0, 0], queue[0, 1]
        window = windows[slot]
        if window.status == OPEN and window.end > end:
            end = window.end
        else:
            if window.status == OPEN:
                if count > group and end > out_ints[2, group]:
                    group = count
                count = _close(
                    bars[slot], window, slot, max(window.known, end), out_ints, out_floats, count
                )
                out_ints[4, count - 1] = (group << 32) + np.int64(window.rank)
            window.queued = False
            shared[QUEUED] -= 1
            end, slot = queue[shared[QUEUED], 0], queue[shared[QUEUED], 1]
        at, size = 0, shared[QUEUED]
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += child + 1 < size and queue[child + 1, 0] < queue[child, 0]
            if queue[child, 0] >= end:
                break
            queue[at, 0], queue[at, 1], at = queue[child, 0], queue[child, 1], child
        queue[at, 0], queue[at, 1] = end, slot
    return count


def _enqueue(window: Any, slot: Any, queue: Any, shared: Any) -> None:
    at = shared[QUEUED]
    while at and queue[(at - 1) // 2, 0] > window.end:
        parent = (at - 1) // 2
        queue[at, 0], queue[at, 1], at = queue[parent, 0], queue[parent, 1], parent
    queue[at, 0], queue[at, 1], window.queued = window.end, slot, True
    shared[QUEUED] += 1


def advance_watermark(
    shared: Any, slot: Any, to: int, step: int, changes: Any, offsets: Any, spans: Any
) -> Any:
    """Make everything before the window of the time `to` late, and return the watermark."""
    start, shared[NEXT_BOUNDARY], _, _ = locate(to, step, changes, offsets, spans)
    shared[CLOSED_BEFORE], shared[NEWEST_SLOT] = start, slot
    return min(start, to)


def _carry(
    bar: Any, window: Any, slot: Any, start: int, now: int, time: int,
    step: int, changes: Any, offsets: Any, spans: Any, out_ints: Any, out_floats: Any, count: int,
) -> int:  # fmt: skip
    """Emit flat bars from the last window up to `start`, if `now` is still on the same day."""
    if spans.size:
        day_end = spans[SESSION_END, count_through(spans[CLOSE], window.start)]
    else:
        day_end = window_bounds(window.start, np.int64(DAY), changes, offsets)[1]
    bar.open = bar.high = bar.low = bar.close
    bar.volume *= 0.0  # an unknown volume stays NaN
    while window.status != NEVER_TRADED and now < day_end and count < out_ints.shape[1] - 2:
        window.start, window.end, _, _ = locate(window.end, step, changes, offsets, spans)
        if window.start >= start:
            break
        count = _emit(bar, window, slot, time, out_ints, out_floats, count)
    return count


def _open(
    bar: Any, window: Any, shared: Any, start: int, end: int, time: int, price: float
) -> None:
    if window.status == NEVER_TRADED:
        window.rank = shared[TRADED]
        shared[TRADED] += 1
    window.status, window.start, window.end, window.known = OPEN, start, end, NO_TIME
    window.opened = window.outside = bar.latest = time
    bar.open = bar.high = bar.low = price
    bar.volume = np.nan


def _add_volume(bar: Any, volume: float) -> None:
    if 0 <= volume < np.inf:
        bar.volume = volume + (bar.volume if bar.volume > 0 else 0.0)


def _close(
    bar: Any, window: Any, slot: Any, time: int, out_ints: Any, out_floats: Any, at: int
) -> int:
    window.status, bar.since, bar.until = CLOSED, 0, 0
    return _emit(bar, window, slot, time, out_ints, out_floats, at)


def _emit(
    bar: Any, window: Any, slot: Any, time: int, out_ints: Any, out_floats: Any, at: int
) -> int:
    out_ints[0, at], out_ints[1, at], out_ints[2, at] = slot, window.start, window.end
    out_ints[3, at], out_ints[4, at] = time, at << 32
    out_floats[0, at], out_floats[1, at], out_floats[2, at] = bar.open, bar.high, bar.low
    out_floats[3, at], out_floats[4, at] = bar.close, bar.volume
    return at + 1


def _is_jump(bar: Any, window: Any, shared: Any, time: int, max_jump: int) -> bool:
    # Under a watermark one symbol's jump would make all late, so measure from the newest of all.
    if shared[NEWEST] != NO_TIME:
        jumps = time > shared[NEWEST] + max_jump
    else:
        jumps = window.status != NEVER_TRADED and time > max(bar.latest, window.outside) + max_jump
    shared[JUMP] += jumps
    return bool(jumps)


def _is_late(window: Any, shared: Any, time: int) -> Any:
    return time < shared[CLOSED_BEFORE] or (window.status != NEVER_TRADED and time < window.end)


def _record_late(late: Any, row: Any, window: Any, slot: Any, shared: Any) -> None:
    at = shared[LATE]
    shared[LATE] += 1
    late[at, 0] = row
    if window.status != NEVER_TRADED and window.start >= shared[CLOSED_BEFORE]:
        late[at, 1], late[at, 2], late[at, 3] = window.start, window.opened, slot
    else:
        late[at, 1], late[at, 2] = shared[CLOSED_BEFORE], shared[NEWEST]
        late[at, 3] = shared[NEWEST_SLOT]


def _prefetch(record: Any) -> None:
    """Ask the processor to fetch the record. It does nothing unless it is compiled."""
