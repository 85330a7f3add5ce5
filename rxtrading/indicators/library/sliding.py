"""Statistics of the values in a window, in constant amortised time.

Nothing is ever subtracted, so a statistic depends on its window alone: it cannot drift, and a
wild value leaves no trace. Each time the window fills or turns over, its values are summed once
from the newest back, and every running total is kept. Until the next turn, a window's sum is one
of those totals plus the sum of what has come since.

Sums are of distances from an anchor, the newest value at the turn. It stays in the window until
the next, so prices keep their digits, and equal values have a variance of exactly 0.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import ranking

_TINY, _HUGE, _SHIFT = 1e-280, 1e280, 2.0**600

# The running totals left from the last turn, the anchor, and the total of the values since.
_Kept = tuple[list[Any], Any, Any]
_Read = Callable[[Ring, Any, Any], Any]


class Statistic(NamedTuple):
    """The functions that keep a statistic's state beside a window, and read it."""

    start: Callable[[], Any]
    add: Callable[[Ring, Any, Any, bool], Any]
    """`(window, kept, value, filled) -> kept`, once the window has a value that may fill it."""
    drop: Callable[[Ring, Any], None]
    """`(window, kept)`, before the window loses its oldest."""
    read: _Read
    """`(window, kept, option) -> output`."""
    admit: Callable[[Any], Any] = float
    repeatable: bool = True
    """Whether a row overwrites only what it would not read again."""

    def __reduce__(self) -> str:
        """Pickle it by its name in this module, since its functions have none."""
        return next(name for name, value in globals().items() if value is self)


def folded(
    read: Callable[..., Any],
    lift: Callable[[Any, Any], Any],
    merge: Callable[[Any, Any], Any],
    empty: Callable[[Any], Any],
    anchor: Any = 0.0,
) -> Statistic:
    """Return a statistic of totals. `lift` makes one value's; `merge` joins an older to a newer."""

    def add(window: Ring, kept: _Kept, value: Any, filled: bool) -> _Kept:
        older, anchor, newer = kept
        if older and not filled:
            return older, anchor, merge(newer, lift(value, anchor))
        older.clear()
        total = newer = empty(value)
        for each in reversed(window):
            total = merge(lift(each, value), total)
            older.append(total)
        return older, value, newer

    def read_total(window: Ring, kept: _Kept, option: Any) -> Any:
        older, anchor, newer = kept
        return read(window, anchor, merge(older[-1], newer), option)

    return Statistic(lambda: ([], anchor, empty(anchor)), add, _drop_total, read_total)


def _drop_total(_: Ring, kept: _Kept) -> None:
    if kept[0]:  # a window by time can lose them all before its next turn
        kept[0].pop()


def _itself(value: Any, _: Any = None) -> Any:
    return value


def _total(window: Ring, anchor: Any, total: Any, _: Any) -> Any:
    return total


def offset_from(anchor: float, rest: float, divisor: float) -> float:
    """Return `anchor + rest / divisor`, in whichever form rounds less."""
    if 64 * abs(rest) <= abs(anchor) * divisor:
        return anchor + rest / divisor
    return (anchor * divisor + rest) / divisor


SUM = folded(_total, _itself, lambda a, b: a + b, lambda _: 0.0)
MEAN = folded(
    lambda window, anchor, total, _: offset_from(anchor, total, float(len(window))),
    lambda value, anchor: value - anchor,
    lambda a, b: a + b,
    lambda _: 0.0,
)
COUNT = Statistic(lambda: None, lambda *_: None, lambda *_: None, lambda window, *_: len(window))


def _extreme(choose: Callable[..., Any], start: Any = 0.0) -> Statistic:
    return folded(_total, _itself, choose, _itself, start)._replace(admit=_itself)


MIN, MAX, MAX_OF_PAIRS = _extreme(min), _extreme(max), _extreme(max, (0.0, 0))


def _place_of_extreme(beats: Callable[[Any, Any], bool]) -> Statistic:
    """Return how many values ago the extreme was. A total is the extreme, that age, and a count."""

    def merge(a: Any, b: Any) -> tuple[Any, int, int]:
        return (a[0], a[1] + b[2], a[2] + b[2]) if beats(a[0], b[0]) else (b[0], b[1], a[2] + b[2])

    made = folded(
        lambda _, __, total, ___: total[1],
        lambda value, _: (value, 0, 1),
        merge,
        lambda anchor: (anchor, 0, 0),
    )
    return made._replace(admit=_itself)


ARGMIN, ARGMAX = _place_of_extreme(operator.lt), _place_of_extreme(operator.gt)


def _ramp(read: Callable[[float, float, float, float], float]) -> Statistic:
    """Return a statistic of the count, the sum, and the sum weighted by place from 1."""
    return folded(
        lambda _, anchor, total, __: read(anchor, total[0], total[1], total[2]),
        lambda value, anchor: (1.0, value - anchor, value - anchor),
        lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2] + a[0] * b[1]),
        lambda _: (0.0, 0.0, 0.0),
    )


WEIGHTED_MEAN = _ramp(lambda anchor, n, _, weighted: offset_from(anchor, 2 * weighted, n * (n + 1)))
LINE_END = _ramp(
    lambda anchor, n, total, weighted: offset_from(
        anchor, 6 * weighted - 2 * (n + 1) * total, n * (n + 1)
    )
)


def _square(distance: float) -> float:
    """Return the square, which is 0 only for a distance of 0, and never by underflow."""
    return distance * distance + min(abs(distance), 1e-300)


def _unit_for(squares: float) -> float:
    """Return a power of two, in units of which the distances' squares fit in a float."""
    if squares == 0 or _TINY < squares < _HUGE:
        return 1.0
    return 1 / _SHIFT if squares < 1 else _SHIFT


def _moments(read: Callable[..., float | None], *, with_mean: bool = False) -> Statistic:
    """Return a statistic of the first two moments.

    `read` takes the count, the newest value's distance from the mean times the count, the sum of
    squared distances from the mean times the count, the unit of those two, and `ddof`.
    """

    def read_moments(window: Ring, anchor: float, sums: Any, ddof: int) -> float | None:
        total, squares = sums
        count, unit, newest = float(len(window)), _unit_for(squares), window[-1] - anchor
        if unit != 1:
            total = squares = 0.0
            for value in window:
                newest = value / unit - anchor / unit
                total, squares = total + newest, squares + newest * newest
        if count <= ddof:
            return None
        return read(count, count * newest - total, count * squares - total * total, unit, ddof)

    def read_both(window: Ring, anchor: float, sums: Any, ddof: int) -> tuple[float, Any]:
        return offset_from(anchor, sums[0], float(len(window))), read_moments(
            window, anchor, sums, ddof
        )

    return folded(
        read_both if with_mean else read_moments,
        lambda value, anchor: (value - anchor, _square(value - anchor)),
        lambda a, b: (a[0] + b[0], a[1] + b[1]),
        lambda _: (0.0, 0.0),
    )


def _deviation(n: float, _: float, scatter: float, unit: float, ddof: int) -> float:
    return math.sqrt(scatter / (n * (n - ddof))) * unit


VARIANCE = _moments(lambda n, _, scatter, unit, ddof: scatter / (n * (n - ddof)) * unit * unit)
DEVIATION, MEAN_AND_DEVIATION = _moments(_deviation), _moments(_deviation, with_mean=True)
ZSCORE = _moments(
    lambda n, distance, scatter, _, ddof: (
        distance / math.sqrt(scatter * n / (n - ddof)) if scatter else None
    )
)


def _paired(read: Callable[..., float | None]) -> Statistic:
    """Return a statistic of pairs.

    `read` takes the count, the scatter of x, of y and of both, their units, and an option.
    """

    def lift(pair: Any, anchor: Any) -> tuple[float, ...]:
        x, y = pair[0] - anchor[0], pair[1] - anchor[1]
        return x, y, _square(x), _square(y), x * y

    def merge(a: Any, b: Any) -> tuple[float, ...]:
        return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]

    def read_pairs(window: Ring, anchor: Any, sums: Any, option: Any) -> float | None:
        n, x_unit, y_unit = float(len(window)), _unit_for(sums[2]), _unit_for(sums[3])
        if x_unit != 1 or y_unit != 1:
            sums, shifted = (0.0, 0.0, 0.0, 0.0, 0.0), (anchor[0] / x_unit, anchor[1] / y_unit)
            for x, y in window:
                sums = merge(sums, lift((x / x_unit, y / y_unit), shifted))
        x, y, xx, yy, xy = sums
        return read(n, n * xx - x * x, n * yy - y * y, n * xy - x * y, x_unit, y_unit, option)

    made = folded(read_pairs, lift, merge, lambda _: (0.0, 0.0, 0.0, 0.0, 0.0), (0.0, 0.0))
    return made._replace(admit=lambda pair: (float(pair[0]), float(pair[1])))


def _correlation(n: float, xx: float, yy: float, xy: float, *_: Any) -> float:
    if not (xx and yy):
        return 0.0
    apart = math.sqrt(xx * yy) if _TINY < xx * yy < _HUGE else math.sqrt(xx) * math.sqrt(yy)
    return max(-1.0, min(xy / apart, 1.0))


CORRELATION = _paired(_correlation)
SLOPE = _paired(lambda n, xx, yy, xy, x_unit, y_unit, _: xy / xx * (y_unit / x_unit) if xx else 0.0)
COVARIANCE = _paired(
    lambda n, xx, yy, xy, x_unit, y_unit, ddof: (
        xy / (n * (n - ddof)) * x_unit * y_unit if n > ddof else None
    )
)


MEDIAN, QUANTILE, RANK, _AT_PLACE, _BELOW = (
    Statistic(ranking.start, ranking.add, ranking.drop, read, repeatable=False)
    for read in (
        ranking.median,
        ranking.quantile,
        ranking.rank,
        ranking.at_place,
        ranking.below_newest,
    )
)
AT_PLACE, BELOW = _AT_PLACE._replace(admit=_itself), _BELOW._replace(admit=_itself)
FEW = 128  # values, among which it is quicker to count than to keep them sorted
RANK_OF_FEW = COUNT._replace(read=ranking.rank_by_counting)
BELOW_OF_FEW = COUNT._replace(read=ranking.below_by_counting, admit=_itself)
FUNCTION = COUNT._replace(
    read=lambda window, _, function: function(np.fromiter(window, np.float64, len(window)))
)
