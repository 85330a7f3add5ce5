"""Wilder's directional movement, and what is made of it."""

from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.trend import (
    _movement,
    adx,
    aroon,
    minus_di,
    moves,
    plus_di,
)
from rxtrading.indicators.primitives import Indicator, built_in, combine, high, indicator, low

_Running = tuple[int, float]


@built_in()
def plus_dm(timeperiod: int = 14) -> Indicator:
    """Plus directional movement: Wilder's running sum of the rises in the high.

    Inputs: high, low. Output: a number.
    """
    return _summed(check_period(timeperiod)).of(combine(_movement, *moves(high, low)))


@built_in()
def minus_dm(timeperiod: int = 14) -> Indicator:
    """Minus directional movement: Wilder's running sum of the falls in the low.

    Inputs: high, low. Output: a number.
    """
    return _summed(check_period(timeperiod)).of(combine(_movement, *moves(high, low)[::-1]))


@indicator(start=(1, 0.0), warmup=lambda period: max(period - 2, 0))
def _summed(state: _Running, value: float, period: int) -> tuple[_Running, float]:
    count, total = state
    total = total + value if count < period else total - total / period + value
    return (min(count + 1, period), total), total


@built_in()
def dx(timeperiod: int = 14) -> Indicator:
    """Directional movement index, 0 to 100: what `adx` averages.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return _dx().of(plus=plus_di(period), minus=minus_di(period))


@indicator(start=0.0, inputs=("plus", "minus"))
def _dx(index: float, plus: float, minus: float) -> tuple[float, float]:
    if plus + minus > 0:
        index = 100 * abs(plus - minus) / (plus + minus)
    return index, index


@built_in()
def adxr(timeperiod: int = 14) -> Indicator:
    """Average directional index rating, 0 to 100: the mean of `adx` now and a period ago.

    Inputs: high, low, close. Output: a number.
    """
    index = adx(timeperiod)
    return (index + index.lag(timeperiod - 1)) / 2


@built_in()
def aroonosc(timeperiod: int = 14) -> Indicator:
    """Aroon oscillator, -100 to 100: how much more recent the high is than the low.

    Inputs: high, low. Output: a number.
    """
    lines = aroon(timeperiod)
    return lines.up - lines.down
