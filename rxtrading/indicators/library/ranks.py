"""Statistics of how the latest values are spread, and of the newest one's rank among them."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library.parameters import check_period

_Sorted = tuple[Ring, list[float]]


@built_in()
def percentrank(timeperiod: int = 100) -> Indicator:
    """Percent rank, 0 to 100: the share of the period before that is below this value.

    Input: close. Output: a number.
    """
    return _percentrank(check_period(timeperiod, 2))


@indicator(start=lambda period: Ring(period))
def _percentrank(recent: Ring, value: float, period: int) -> tuple[Ring, float | None]:
    rank = 100 * _count_below(value, recent) / period if recent.full else None
    recent.push(value)
    return recent, rank


def _count_below(limit: float, values: Ring | list[float]) -> int:
    """Count in a loop, since a compiled generator has too little room for a long period."""
    count = 0
    for each in values:
        count += each < limit
    return count


@built_in(price=True)
def percentile(timeperiod: int = 100, percentile: float = 50.0) -> Indicator:
    """The period's value at that percentile, by nearest rank.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    rank = math.ceil(check_number("percentile", percentile, 0, 100) * period / 100)
    return _ranked(period, max(rank - 1, 0))


@indicator(start=lambda period: (Ring(period), [0.0] * period))
def _ranked(state: _Sorted, value: float, period: int, place: int) -> tuple[_Sorted, float | None]:
    recent, ordered = state
    hole = len(recent)
    if recent.full:
        hole = _count_below(recent[0], ordered)
    recent.push(value)
    while hole > 0 and ordered[hole - 1] > value:
        ordered[hole], hole = ordered[hole - 1], hole - 1
    while hole + 1 < len(recent) and ordered[hole + 1] < value:
        ordered[hole], hole = ordered[hole + 1], hole + 1
    ordered[hole] = value
    return (recent, ordered), ordered[place] if recent.full else None


@built_in()
def avgdev(timeperiod: int = 14) -> Indicator:
    """Average deviation: the mean distance of the period's values from their mean.

    Input: close. Output: a number.
    """
    return _avgdev(check_period(timeperiod, 2))


@indicator(start=lambda period: Ring(period))
def _avgdev(recent: Ring, value: float, period: int) -> tuple[Ring, float | None]:
    recent.push(value)
    if not recent.full:
        return recent, None
    centre, distance = 0.0, 0.0  # not by `sum`, which rounds otherwise from Python 3.12 on
    for each in recent:
        centre += each - value
    centre /= period
    for each in recent:
        distance += abs(each - value - centre)
    return recent, distance / period


@built_in()
def kurtosis(timeperiod: int = 30) -> Indicator:
    """The sample's excess kurtosis: how heavy its tails are. A flat period gives `None`.

    Input: close. Output: a number.
    """
    return _kurtosis(check_period(timeperiod, 4))


@indicator(start=lambda n: Ring(n))
def _kurtosis(recent: Ring, value: float, n: int) -> tuple[Ring, float | None]:
    recent.push(value)
    if not recent.full:
        return recent, None
    # Distances from the newest value, in units of their total, so that no power leaves a float.
    centre, unit = 0.0, 0.0
    for each in recent:
        centre, unit = centre + (each - value), unit + abs(each - value)
    if not 1e-300 < unit < math.inf:
        return recent, None
    centre, scale, squares, fourths = centre / n, 1 / unit, 0.0, 0.0
    for each in recent:
        distance = (each - value - centre) * scale
        square = distance * distance
        squares, fourths = squares + square, fourths + square * square
    shape = n * (n + 1) * fourths / (squares * squares) - 3 * (n - 1)
    return recent, shape * (n - 1) / ((n - 2) * (n - 3))
