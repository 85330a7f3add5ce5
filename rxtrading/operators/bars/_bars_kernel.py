"""Flatten, group and window in one pass, for ticks and for shorter bars.

It runs as it stands on a short input, and as `_compiled_kernel` on a long one.
"""

from typing import Any, NamedTuple

import numpy as np

from rxtrading.core.clock import window_bounds
from rxtrading.core.time import DAY
from rxtrading.core.timetable import CLOSE, SESSION_END, locate

# Renews the cache when the imports change: 993f8bb8fc0d

# Each symbol has one of each. A tick from `since` up to `until` needs only the first, which is
# one cache line.
BAR = np.dtype(
    [(name, np.int64) for name in ("since", "until", "latest")]
    + [(name, np.float64) for name in ("open", "high", "low", "close", "volume")]
)
WINDOW = np.dtype(
    [(name, np.int64) for name in ("start", "end", "opened", "known", "outside")]
    + [("rank", np.int32), ("status", np.int16), ("queued", np.int16)]
)
NEVER_TRADED, OPEN, CLOSED = 0, 1, 2

# Places in `market`, which holds what is common to all symbols. The last are counts of drops.
TRADED, NEWEST, NEWEST_SLOT, CLOSED_BEFORE, NEXT_BOUNDARY, REPORTED, QUEUED = range(7)
BAD_PRICE, BAD_SIZE, LATE, JUMP, OUTSIDE, BEYOND, STRADDLES = range(7, 14)
NO_TIME = np.iinfo(np.int64).min
NO_WATERMARK = -1
_CACHED, _AHEAD = 512, 16  # with more symbols, a tick's bar is fetched so many ticks before


class Rules(NamedTuple):
    """Whole numbers all, and passed as a plain tuple, which costs less."""

    step: int
    grace: int
    max_jump: int
    carry: int
    allow_nonpositive: int
    by_arrival: int
    """Whether a bar's open and close go by the order of arrival, and not by time."""
    forming: int
    """Whether to note the open bar after each event, under the complement of its slot."""
    stepwise: int
    """Whether to return each time that the watermark moves."""
    known_from: int
    known_until: int
    enough: int


def fold_ticks(
    first: int, slots: Any, times: Any, prices: Any, volumes: Any,
    bars: Any, windows: Any, queue: Any, market: Any,
    rules: Any, changes: Any, offsets: Any, spans: Any,
    whole: Any, real: Any, late: Any,
) -> tuple[Any, int, int]:  # fmt: skip
    """Apply ticks until they end or `enough` bars are made: the next row, bars, and drops.

    A bar is a column of `whole` (slot, start, end, time, place in the output) and of `real`
    (OHLCV). A row of `late` has a tick's place, and the window start, tick time and slot that
    made it late. It stops at a tick that is beyond the calendar.
    """
    step, grace, max_jump, carry, nonpositive, by_arrival, forming, stepwise = rules[:8]
    known, unknown, enough = rules[8:]
    lowest = -np.inf if nonpositive else 0.0
    fetch_until = np.uint64(max(len(slots) - _AHEAD, 0) if market[TRADED] > _CACHED else 0)
    watched = grace != NO_WATERMARK or forming
    made = drops = asked = start = end = since = until = 0
    for row in range(np.uint64(first), np.uint64(len(slots))):  # unsigned, so that numba need
        slot, time, price = np.uint32(slots[row]), times[row], prices[row]  # not check the sign
        bar, inside = bars[slot], True
        if row < fetch_until:
            ahead = np.uint32(slots[row + np.uint64(_AHEAD)])
            _prefetch(bars[ahead])
            _prefetch(windows[ahead])
        if not lowest < price < np.inf:
            market[BAD_PRICE] += 1
            drops += 1
            continue
        if volumes[row] < 0:
            market[BAD_SIZE] += 1
            drops += 1
            continue
        if max_jump and _jumps(bar, windows[slot], market, time, max_jump):
            drops += 1
            continue
        if not bar.since <= time < bar.until:
            if made >= enough:
                return np.int64(row), made, drops
            if not asked <= time < until:  # symbols mostly enter the same window
                start, end, since, until = locate(time, step, changes, offsets, spans)
                asked = min(time, since)
            window = windows[slot]
            if time < since:
                inside = False
                drops += 1
                if not known <= time < unknown:
                    market[BEYOND] += 1
                    return np.int64(row), made, drops
                market[OUTSIDE] += 1
                window.outside = max(window.outside, time)
                if window.status == OPEN and window.end <= time:
                    made = _close(bar, window, slot, time, whole, real, made)
            elif window.status == OPEN and window.start == start:  # after a break
                bar.since, bar.until = since, until
            elif _is_late(window, market, time):
                _note_late(late, row, window, slot, market)
                drops += 1
                continue
            else:
                if window.status == OPEN:
                    made = _emit(bar, window, slot, time, whole, real, made)
                if carry:
                    made = _carry(
                        bar, window, slot, start, time, time,
                        step, changes, offsets, spans, whole, real, made,
                    )  # fmt: skip
                _open(bar, window, market, start, end, time, price)
                bar.since, bar.until = since, until
                if grace != NO_WATERMARK and not window.queued:
                    _enqueue(window, slot, queue, market)

        if inside:
            bar.high, bar.low = max(bar.high, price), min(bar.low, price)
            _add_volume(bar, volumes[row])
            if time >= bar.latest:
                bar.latest, bar.close = time, price
            elif by_arrival:
                bar.close = price
            elif time < windows[slot].opened:
                windows[slot].opened, bar.open = time, price
        if watched:
            if forming and inside:
                made = _emit(bar, windows[slot], ~np.int64(slot), time, whole, real, made)
            if grace != NO_WATERMARK and time > market[NEWEST]:
                market[NEWEST] = time
                if time - grace >= market[NEXT_BOUNDARY]:
                    mark = _move(market, slot, time - grace, step, changes, offsets, spans)
                    made = close_due(mark, False, bars, windows, queue, market, whole, real, made)
                    if stepwise:
                        return np.int64(row) + 1, made, drops
            if made >= enough:
                return np.int64(row) + 1, made, drops
    return len(slots), made, drops


def fold_bars(
    first: int, slots: Any, moments: Any, values: Any, in_order: bool,
    bars: Any, windows: Any, queue: Any, market: Any,
    rules: Any, changes: Any, offsets: Any, spans: Any,
    whole: Any, real: Any, late: Any,
) -> tuple[int, int, int]:  # fmt: skip
    """As `fold_ticks`, for bars: the columns of their `moments` and `values` (OHLCV).

    It also stops at one that does not fit in a window.
    """
    step, grace, max_jump, carry, nonpositive, _, forming, stepwise, known, unknown, enough = rules
    lowest = -np.inf if nonpositive else 0.0
    made = drops = asked = start = end = since = until = 0
    for row in range(first, len(slots)):
        if made >= enough:
            return row, made, drops
        slot, begins, ends, time = slots[row], moments[0][row], moments[1][row], moments[2][row]
        opening, high, low, close = values[0][row], values[1][row], values[2][row], values[3][row]
        bar, window = bars[slot], windows[slot]
        drops += 1  # until it is taken
        if not lowest < opening < np.inf:
            opening = np.nan
        if not lowest < close < np.inf or high <= lowest or low <= lowest or high == np.inf:
            market[BAD_PRICE] += 1
            continue
        if max_jump and _jumps(bar, window, market, begins, max_jump):
            continue
        if not known <= begins < unknown:
            market[BEYOND] += 1
            return row, made, drops
        if not asked <= begins < until:
            start, end, since, until = locate(begins, step, changes, offsets, spans)
            asked = min(begins, since)
        if begins < since < ends or (
            ends > end and ends > locate(end, step, changes, offsets, spans)[2]
        ):
            market[STRADDLES] += 1
            return row, made, drops
        if ends > end:  # it runs past the close
            ends, time = end, end if time == ends else time
        if in_order and min(begins, start) > market[REPORTED]:
            mark = min(begins, start)
            made = close_due(mark, True, bars, windows, queue, market, whole, real, made)
        if window.status == OPEN and window.end <= begins:
            made = _close(bar, window, slot, max(window.known, window.end), whole, real, made)

        goes_on = window.status == OPEN and window.start == start
        if begins < since:
            market[OUTSIDE] += 1
        elif (begins < bar.latest >= ends) if goes_on else _is_late(window, market, begins):
            _note_late(late, row, window, slot, market)
            continue
        else:
            drops -= 1
            if not goes_on:
                if carry:
                    made = _carry(
                        bar, window, slot, start, begins, time,
                        step, changes, offsets, spans, whole, real, made,
                    )  # fmt: skip
                _open(bar, window, market, start, end, begins, opening)
                bar.high, bar.low = high, low
                if not window.queued:
                    _enqueue(window, slot, queue, market)
            # One high or low that is not known leaves the longer bar's unknown too.
            bar.high, bar.low = np.maximum(bar.high, high), np.minimum(bar.low, low)
            bar.close = close
            _add_volume(bar, values[4][row])
            window.known = time
            if ends == end:
                made = _close(bar, window, slot, max(time, end), whole, real, made)
            elif forming:
                made = _emit(bar, window, ~np.int64(slot), time, whole, real, made)
        bar.latest = max(bar.latest, ends)
        if grace != NO_WATERMARK and begins > market[NEWEST]:
            market[NEWEST] = begins
            if begins - grace >= market[NEXT_BOUNDARY]:
                mark = _move(market, slot, begins - grace, step, changes, offsets, spans)
                made = close_due(mark, False, bars, windows, queue, market, whole, real, made)
                if stepwise:
                    return row + 1, made, drops
    return len(slots), made, drops


def close_due(
    mark: int, by_end: bool, bars: Any, windows: Any, queue: Any, market: Any,
    whole: Any, real: Any, made: int,
) -> int:  # fmt: skip
    """Close the windows that end by `mark`, placed in the order that their symbols first traded.

    `queue` is a heap of ends and slots. A symbol that has moved on is found out at the top.
    """
    market[REPORTED] = max(market[REPORTED], mark)
    group = made
    while market[QUEUED] and queue[0, 0] <= mark:
        end, slot = queue[0, 0], queue[0, 1]
        window = windows[slot]
        if window.status == OPEN and window.end > end:
            end = window.end
        else:
            if window.status == OPEN:
                if by_end and made > group and end > whole[2, group]:
                    group = made
                made = _close(bars[slot], window, slot, max(window.known, end), whole, real, made)
                whole[4, made - 1] = (group << 32) + np.int64(window.rank)
            window.queued = False
            market[QUEUED] -= 1
            end, slot = queue[market[QUEUED], 0], queue[market[QUEUED], 1]
        at, size = 0, market[QUEUED]
        while 2 * at + 1 < size:
            child = 2 * at + 1
            child += child + 1 < size and queue[child + 1, 0] < queue[child, 0]
            if queue[child, 0] >= end:
                break
            queue[at, 0], queue[at, 1], at = queue[child, 0], queue[child, 1], child
        queue[at, 0], queue[at, 1] = end, slot
    return made


def _enqueue(window: Any, slot: Any, queue: Any, market: Any) -> None:
    at = market[QUEUED]
    while at and queue[(at - 1) // 2, 0] > window.end:
        parent = (at - 1) // 2
        queue[at, 0], queue[at, 1], at = queue[parent, 0], queue[parent, 1], parent
    queue[at, 0], queue[at, 1], window.queued = window.end, slot, True
    market[QUEUED] += 1


def _move(
    market: Any, slot: Any, to: int, step: int, changes: Any, offsets: Any, spans: Any
) -> Any:
    """Make late all that comes before the window of the time `to`. Gives the watermark."""
    start, market[NEXT_BOUNDARY], _, _ = locate(to, step, changes, offsets, spans)
    market[CLOSED_BEFORE], market[NEWEST_SLOT] = start, slot
    return min(start, to)


def _carry(
    bar: Any, window: Any, slot: Any, start: int, now: int, time: int,
    step: int, changes: Any, offsets: Any, spans: Any, whole: Any, real: Any, made: int,
) -> int:  # fmt: skip
    """Flat bars from the last window up to `start`, if it is `now` still the same day."""
    if spans.size:
        day_end = spans[SESSION_END, np.searchsorted(spans[CLOSE], window.start, side="right")]
    else:
        day_end = window_bounds(window.start, DAY, changes, offsets)[1]
    bar.open = bar.high = bar.low = bar.close
    bar.volume *= 0.0  # where volumes are not known, it stays so
    while window.status != NEVER_TRADED and now < day_end and made < whole.shape[1] - 2:
        window.start, window.end, _, _ = locate(window.end, step, changes, offsets, spans)
        if window.start >= start:
            break
        made = _emit(bar, window, slot, time, whole, real, made)
    return made


def _open(
    bar: Any, window: Any, market: Any, start: int, end: int, time: int, price: float
) -> None:
    if window.status == NEVER_TRADED:
        window.rank = market[TRADED]
        market[TRADED] += 1
    window.status, window.start, window.end, window.known = OPEN, start, end, NO_TIME
    window.opened = window.outside = bar.latest = time
    bar.open = bar.high = bar.low = price
    bar.volume = np.nan


def _add_volume(bar: Any, volume: float) -> None:
    if 0 <= volume < np.inf:
        bar.volume = volume + (bar.volume if bar.volume > 0 else 0.0)


def _close(bar: Any, window: Any, slot: Any, time: int, whole: Any, real: Any, at: int) -> int:
    window.status, bar.since, bar.until = CLOSED, 0, 0
    return _emit(bar, window, slot, time, whole, real, at)


def _emit(bar: Any, window: Any, slot: Any, time: int, whole: Any, real: Any, at: int) -> int:
    whole[0, at], whole[1, at], whole[2, at] = slot, window.start, window.end
    whole[3, at], whole[4, at] = time, at << 32
    real[0, at], real[1, at], real[2, at] = bar.open, bar.high, bar.low
    real[3, at], real[4, at] = bar.close, bar.volume
    return at + 1


def _jumps(bar: Any, window: Any, market: Any, time: int, max_jump: int) -> bool:
    # Under a watermark one symbol's jump would make every symbol late, so the market is the mark.
    if market[NEWEST] != NO_TIME:
        jumps = time > market[NEWEST] + max_jump
    else:
        jumps = window.status != NEVER_TRADED and time > max(bar.latest, window.outside) + max_jump
    market[JUMP] += jumps
    return bool(jumps)


def _is_late(window: Any, market: Any, time: int) -> Any:
    return time < market[CLOSED_BEFORE] or (window.status != NEVER_TRADED and time < window.end)


def _note_late(late: Any, row: Any, window: Any, slot: Any, market: Any) -> None:
    at = market[LATE]
    market[LATE] += 1
    late[at, 0] = row
    if window.status != NEVER_TRADED and window.start >= market[CLOSED_BEFORE]:
        late[at, 1], late[at, 2], late[at, 3] = window.start, window.opened, slot
    else:
        late[at, 1], late[at, 2] = market[CLOSED_BEFORE], market[NEWEST]
        late[at, 3] = market[NEWEST_SLOT]


def _prefetch(record: Any) -> None:
    """Only where it is compiled, have the processor fetch the record."""
