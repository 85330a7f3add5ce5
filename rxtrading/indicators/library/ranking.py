"""A window's values in sorted order, for its median, its quantiles and its newest value's rank.

They are in short pages, so that a change moves only part of one. A cursor knows how many values
lie before one page, and each answer walks it from where the last one left it.
"""

from bisect import bisect_left, bisect_right
from typing import Any

from rxtrading.engine.ring import Ring

_PAGE, _HALF = 64, 32

# The pages' cells; each page's first cell and size, in sorted order; a value between each two
# pages; the first cells of the pages that are not in use; the cursor's page and count.
Sorted = tuple[list[Any], list[tuple[int, int]], list[Any], list[int], list[int]]


def start() -> Sorted:
    return [], [], [], [], []


def add(_: Ring, kept: Sorted, value: Any, __: bool) -> Sorted:
    cells, pages, bounds, _spare, cursor = kept
    if not pages:
        pages.append((0, 0))
        cursor.append(0)
        cursor.append(0)
    page = bisect_left(bounds, value)
    if pages[page][1] == _PAGE:
        _split(kept, page)
        page += 1 if value > bounds[page] else 0
    first, size = pages[page]
    if (at := first + size) == len(cells):  # the first page grows, so a short window stays small
        cells.append(value)
    while at > first and (lower := cells[at - 1]) > value:
        cells[at], at = lower, at - 1
    cells[at], pages[page] = value, (first, size + 1)
    cursor[1] += page < cursor[0]
    return kept


def _split(kept: Sorted, page: int) -> None:
    cells, pages, bounds, spare, cursor = kept
    first = pages[page][0]
    other = spare.pop() if spare else len(cells)
    while len(cells) < other + _PAGE:
        cells.append(cells[first])
    for at in range(_HALF):
        cells[other + at] = cells[first + _HALF + at]
    pages[page] = first, _HALF
    pages.insert(page + 1, (other, _HALF))
    bounds.insert(page, cells[first + _HALF - 1])
    cursor[0] += page < cursor[0]


def drop(window: Ring, kept: Sorted) -> None:
    (cells, pages, bounds, spare, cursor), value = kept, window[0]
    page = bisect_left(bounds, value)
    while cells[pages[page][0] + pages[page][1] - 1] < value:  # a bound may outlast its value
        page += 1
    first, size = pages[page]
    at = first + size - 1
    higher = cells[at]
    while higher > value:
        at -= 1
        cells[at], higher = higher, cells[at]
    pages[page] = first, size - 1
    cursor[1] -= page < cursor[0]
    if size == 1 and bounds:
        spare.append(first)
        del pages[page]
        del bounds[min(page, len(pages) - 1)]
        cursor[0] -= page < cursor[0]


def _count_before(kept: Sorted, page: int) -> int:
    pages, cursor = kept[1], kept[4]
    reached, count = cursor
    for each in range(reached, page):
        count += pages[each][1]
    for each in range(page, reached):
        count -= pages[each][1]
    cursor[0], cursor[1] = page, count
    return count


def at_place(_: Ring, kept: Sorted, place: int) -> Any:
    """Return the value that has `place` others before it."""
    cells, pages, _bounds, _spare, cursor = kept
    page, count = cursor
    while count > place:
        page, count = page - 1, count - pages[page - 1][1]
    while count + pages[page][1] <= place:
        page, count = page + 1, count + pages[page][1]
    cursor[0], cursor[1] = page, count
    return cells[pages[page][0] + place - count]


def median(window: Ring, kept: Sorted, _: Any) -> Any:
    upper = at_place(window, kept, half := len(window) // 2)
    return upper if len(window) % 2 else at_place(window, kept, half - 1) / 2 + upper / 2


def quantile(window: Ring, kept: Sorted, q: float) -> Any:
    place = q * (len(window) - 1)
    lower = at_place(window, kept, below := int(place))
    if place == below:
        return lower
    return lower + (at_place(window, kept, below + 1) - lower) * (place - below)


def below_newest(window: Ring, kept: Sorted, _: Any) -> int:
    cells, pages, bounds, _spare, _cursor = kept
    page = bisect_left(bounds, value := window[-1])
    at = first = pages[page][0]
    while at < first + pages[page][1] and cells[at] < value:
        at += 1
    return _count_before(kept, page) + at - first


def rank(window: Ring, kept: Sorted, _: Any) -> float:
    """Return the newest value's place from 1. Equal values share their mean place."""
    cells, pages, bounds, _spare, _cursor = kept
    page = bisect_right(bounds, value := window[-1])
    first, size = pages[page]
    while size and cells[first + size - 1] > value:
        size -= 1
    not_above = _count_before(kept, page) + size
    is_alone = size > 1 and cells[first + size - 2] < value
    below = not_above - 1 if is_alone else below_newest(window, kept, None)
    return (below + not_above + 1) / 2


def below_by_counting(window: Ring, *_: Any) -> int:
    newest, count = window[-1], 0
    for value in window:
        count += value < newest
    return count


def rank_by_counting(window: Ring, *_: Any) -> float:
    newest, twice = window[-1], 0
    for value in window:
        twice += (value < newest) + (value <= newest)
    return (twice + 1) / 2
