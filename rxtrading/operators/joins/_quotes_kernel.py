"""The compiled kernels of `with_quotes`, which add, look up and forget recent quotes.

Quotes are stored in order of arrival, and each symbol's are linked into a chain by time.
"""

from typing import Any

import numpy as np

from rxtrading.core.system.compiled import kernel

NONE, NEVER = -1, np.iinfo(np.int64).max
_BID, _ASK = 1, 2

# A quote is valid from `time` up to `until`, the time of the next one, which may be forgotten.
QUOTE = np.dtype(
    [
        *[(name, np.int64) for name in ("time", "until")],
        *[(name, np.float64) for name in ("bid", "ask")],
        *[(name, np.int32) for name in ("slot", "before", "after", "lacks")],
    ]
)
# `first` is the time of a symbol's first quote, and `asked` the latest time looked up.
CHAIN = np.dtype([("first", "i8"), ("asked", "i8"), ("last", "i4"), ("cursor", "i4")])


@kernel
def add(
    slots: Any, times: Any, bids: Any, asks: Any, carries: bool,
    quotes: Any, size: int, chains: Any,
) -> int:  # fmt: skip
    """Store quotes from index `size` on. Return how many came too late for an earlier look-up."""
    late = 0
    for row in range(len(slots)):
        chain, time, at = chains[slots[row]], times[row], size + row
        quote = quotes[at]
        quote.slot, quote.time, quote.bid, quote.ask = slots[row], time, bids[row], asks[row]
        quote.lacks = carries * (_BID * np.isnan(bids[row]) + _ASK * np.isnan(asks[row]))
        before, after = chain.last, NONE
        while before != NONE and quotes[before].time > time:
            before, after = quotes[before].before, before
        quote.before, quote.after = before, after
        late += time <= chain.asked
        if before == NONE:  # it is valid up to the symbol's first quote, which may be forgotten
            quote.until, chain.first, chain.cursor = chain.first, min(chain.first, time), at
        else:
            earlier = quotes[before]
            quote.until, earlier.until, earlier.after = earlier.until, min(earlier.until, time), at
        if after == NONE:
            chain.last = at
            if not quote.lacks:
                continue
        else:
            quotes[after].before = at
        while at != NONE and (at == size + row or quotes[at].lacks):  # fill in missing sides
            quote = quotes[at]
            if before != NONE and quote.lacks & _BID:
                quote.bid = quotes[before].bid
            if before != NONE and quote.lacks & _ASK:
                quote.ask = quotes[before].ask
            before, at = at, quote.after
    return late


@kernel
def look_up(
    first: int, slots: Any, times: Any, complete_before: int, waits_for_late: bool, max_age: int,
    quotes: Any, swept: int, chains: Any, bids: Any, asks: Any,
) -> tuple[int, int, int]:  # fmt: skip
    """Write the quote at each time, if at most `max_age` old, until a row needs more quotes.

    A later quote of the symbol settles a look-up, unless it `waits_for_late` quotes. Return that
    row, the new value of `swept`, and the number of look-ups whose quote was forgotten.
    """
    forgotten = 0
    for row in range(first, len(slots)):
        chain, time = chains[slots[row]], times[row]
        if waits_for_late and time >= complete_before:
            return row, swept, forgotten
        # A sequential sweep is quicker than following a chain, which waits on memory at each link.
        while swept < len(quotes) and quotes[swept].time <= time:
            chains[quotes[swept].slot].cursor = swept
            swept += 1
        at, bid, ask = chain.cursor, np.nan, np.nan
        if at == NONE:
            if time >= complete_before:
                return row, swept, forgotten
        else:
            while quotes[at].until <= time and quotes[at].after != NONE:
                at = quotes[at].after
            while quotes[at].time > time and quotes[at].before != NONE:
                at = quotes[at].before
            chain.cursor, quote = at, quotes[at]
            if time >= complete_before and quote.after == NONE and quote.time <= time:
                return row, swept, forgotten
            if not quote.time <= time < quote.until:
                forgotten += time >= chain.first
            elif time - quote.time <= max_age:
                bid, ask = quote.bid, quote.ask
        bids[row], asks[row], chain.asked = bid, ask, max(chain.asked, time)
    return len(slots), swept, forgotten


@kernel
def forget(quotes: Any, chains: Any, now: int, grid: int, floor: int) -> int:
    """Move the quotes that may still be looked up to the front, and return their number.

    A quote is kept if it is valid after `now`. It is also kept if it is valid after `floor`, and at
    a multiple of `grid` that its symbol's look-ups have not reached.
    """
    rows, places = np.empty(len(quotes), np.int32), np.full(len(quotes) + 1, NONE, np.int32)
    kept = 0
    for at in range(len(quotes)):
        quote = quotes[at]
        if quote.until > now or (
            grid
            and quote.until > max(floor, chains[quote.slot].asked)
            and quote.time // grid != quote.until // grid
        ):
            rows[kept], places[at] = at, kept
            kept += 1
    for at in rows[:kept]:
        before = quotes[at].before
        while grid and before != NONE and places[before] == NONE:
            before = quotes[before].before
        quotes[at].before, quotes[at].after = places[before], NONE  # `places[NONE]` is NONE
    for at in range(kept):
        quotes[at] = quotes[rows[at]]
    for at in range(kept):
        quote, chain = quotes[at], chains[quotes[at].slot]
        if quote.before == NONE:
            chain.cursor = at
        else:
            quotes[quote.before].after = at
        if quote.until == NEVER:
            chain.last = at
    return kept
