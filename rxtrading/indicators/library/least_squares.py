"""The straight line that best fits the last so many values."""

import math

from rxtrading.engine.define import built_in
from rxtrading.engine.expression import Indicator, close, combine
from rxtrading.indicators.library.averages import sma, wma
from rxtrading.indicators.library.descriptive import correl, linearreg
from rxtrading.indicators.library.math_operators import bar_number
from rxtrading.indicators.library.math_transforms import atan
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import ratio


@built_in()
def linearreg_slope(timeperiod: int = 14) -> Indicator:
    """Slope of the period's least-squares line, for each bar.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return (linearreg(period) - sma(period)) * (2 / (period - 1))


@built_in()
def linearreg_angle(timeperiod: int = 14) -> Indicator:
    """Angle of the period's least-squares line, in degrees.

    Input: close. Output: a number.
    """
    return combine(math.degrees, atan().of(linearreg_slope(timeperiod)))


@built_in(price=True)
def linearreg_intercept(timeperiod: int = 14) -> Indicator:
    """Start of the period's least-squares line.

    Input: close. Output: a number.
    """
    return 2 * sma(check_period(timeperiod, 2)) - linearreg(timeperiod)


@built_in(price=True)
def tsf(timeperiod: int = 14) -> Indicator:
    """Time series forecast: the period's least-squares line, one bar on.

    Input: close. Output: a number.
    """
    return linearreg(timeperiod) + linearreg_slope(timeperiod)


@built_in()
def cti(timeperiod: int = 20) -> Indicator:
    """Ehlers' correlation trend indicator, -1 to 1: how like a rising line the period is.

    Input: close. Output: a number.
    """
    return correl(check_period(timeperiod, 2)).of(bar_number(), close)


@built_in()
def cg(timeperiod: int = 10) -> Indicator:
    """Ehlers' centre of gravity: minus the age at which the period's values would balance.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return (period + 1) / 2 * (ratio(wma(period) - sma(period), sma(period)) - 1)
