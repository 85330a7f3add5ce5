"""A short bar ends where the next starts, so bars wait until those after them have been read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.io.market.order import by_symbol

_T = TypeVar("_T")
_ROWS_AHEAD = 1 << 16


def looking_ahead(
    items: Iterable[_T], bars_of: Callable[[_T], Columns | None], *, is_live: bool = False
) -> Iterator[tuple[_T, list[Columns]]]:
    """Each item with the bars that follow it, as far as they may start before its own end.

    Where the input `is_live`, an item with no bars says that it is quiet, and nothing waits.
    """
    waiting: deque[tuple[_T, Columns | None]] = deque()

    def first() -> tuple[_T, list[Columns]]:
        item, _ = waiting.popleft()
        return item, [bars for _, bars in waiting if bars]

    def is_settled() -> bool:
        oldest, newest = waiting[0][1], waiting[-1][1]
        if not oldest or not newest:
            return is_live or not oldest
        if newest.arrays["start"][-1] >= oldest.arrays["end"].max():
            return True
        return sum(len(bars or ()) for _, bars in waiting) - len(oldest) >= _ROWS_AHEAD

    try:
        for item in items:
            waiting.append((item, bars_of(item)))
            while waiting and is_settled():
                yield first()
    except InputError:  # the rows above an unreadable one are passed on
        while waiting:
            yield first()
        raise
    while waiting:
        yield first()


def cut_short(bars: Columns, ahead: Sequence[Columns]) -> Columns:
    """The bars, with none that runs past the start of its symbol's next, here or `ahead`."""
    ends, parts = bars.arrays["end"], (bars, *ahead)
    own = bars.arrays["start"]
    within = ((it.arrays["start"] < ends[-1]) & (it.arrays["start"] != own[-1]) for it in ahead)
    is_apart = (own[1:] >= ends[:-1]) | (own[1:] == own[:-1])
    if is_apart.all() and not any(map(np.any, within)):  # the usual order needs no sort
        return bars
    starts = np.concatenate([part.arrays["start"] for part in parts])
    order, firsts = by_symbol(np.concatenate([part.codes for part in parts]))
    following = np.empty_like(order)
    following[order] = np.roll(order, -1)
    lasts = order[firsts - 1]
    following[lasts] = lasts
    next_starts = starts[following[: len(bars)]]
    ends = np.where(next_starts > bars.arrays["start"], np.minimum(ends, next_starts), ends)
    return Columns(bars.record, bars.symbols, bars.codes, bars.arrays | {"end": ends, "time": ends})
