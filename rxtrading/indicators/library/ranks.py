"""Statistics of how the latest values are spread, and of the newest one's rank among them."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.define import built_in, formerly, indicator
from rxtrading.engine.expression import Indicator, combine
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.windows import windowed


@built_in()
def percentrank(timeperiod: int = 100) -> Indicator:
    """Percent rank, 0 to 100: the share of the period before that is below this value.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    counting = sliding.BELOW_OF_FEW if period <= sliding.FEW else sliding.BELOW
    below = windowed("_percentrank", counting, period + 1, was=f"_percentrank({{0}}, {period})")
    return formerly(combine(_percent, below, period), was="{0}")


def _percent(count: int, total: int) -> float:
    return 100 * count / total


@built_in(price=True)
def percentile(timeperiod: int = 100, percentile: float = 50.0) -> Indicator:
    """The period's value at that percentile, by nearest rank.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    rank = math.ceil(check_number("percentile", percentile, 0, 100) * period / 100)
    place = max(rank - 1, 0)
    was = f"_ranked({{0}}, {period}, {place})"
    return windowed("_ranked", sliding.AT_PLACE, period, option=place, was=was)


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
