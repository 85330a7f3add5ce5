"""Measures of whether the price is trending, or only going to and fro."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, outputs
from rxtrading.engine.expression import Indicator, close, combine, high, low
from rxtrading.indicators.library.averages import sma
from rxtrading.indicators.library.channels import midprice
from rxtrading.indicators.library.descriptive import linearreg, stddev
from rxtrading.indicators.library.math_transforms import log10
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import gap, mom, ratio
from rxtrading.indicators.library.volatility import trange
from rxtrading.indicators.library.windows import highest, lowest, total


@built_in()
def er(timeperiod: int = 10) -> Indicator:
    """Kaufman's efficiency ratio, 0 to 1: the net move over the path that it took.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    progress, path = abs(mom(period)), total(abs(mom(1)), period)
    return where(progress < path, progress / path, 1.0)


@built_in()
def vhf(timeperiod: int = 28) -> Indicator:
    """Vertical horizontal filter: the period's range over the path that it took.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return ratio(highest(close, period) - lowest(close, period), total(abs(mom(1)), period))


@built_in()
def chop(timeperiod: int = 14) -> Indicator:
    """Choppiness index: 0 for a straight run, 100 for bars that each fill the period's range.

    Inputs: high, low, close. Output: a number.
    """
    return _choppiness(check_period(timeperiod, 2), high, low)


@built_in()
def choptr(timeperiod: int = 14) -> Indicator:
    """Choppiness index, with a range that reaches the close before the period.

    Inputs: high, low, close. Output: a number.
    """
    true_high, true_low = combine(max, high, close.lag()), combine(min, low, close.lag())
    return _choppiness(check_period(timeperiod, 2), true_high, true_low)


def _choppiness(period: int, top: Indicator, bottom: Indicator) -> Indicator:
    path, box = total(trange(), period), highest(top, period) - lowest(bottom, period)
    return where((box > 0) & (path > 0), log10().of(path / box) * (100 / math.log10(period)), 100.0)


@built_in()
def vortex(timeperiod: int = 14) -> Indicator:
    """Vortex: the reaches up from the last low and down from the last high, over the true range.

    Inputs: high, low, close. Outputs: plus, minus.
    """
    period = check_period(timeperiod)
    up, down, path = abs(high - low.lag()), abs(low - high.lag()), total(trange(), period)
    return outputs(plus=ratio(total(up, period), path), minus=ratio(total(down, period), path))


@built_in()
def fractal(leftbars: int = 2, rightbars: int = 2) -> Indicator:
    """Williams' fractal: 100 where the bar `rightbars` ago proves a swing high or low, else 0.

    Inputs: high, low. Outputs: swinghigh, swinglow.
    """
    check_periods(1, leftbars=leftbars, rightbars=rightbars)

    def peak(line: Indicator) -> Indicator:
        tops_the_left = (line > highest(line, leftbars).lag()).lag(rightbars)
        return where(tops_the_left & (line.lag(rightbars) > highest(line, rightbars)), 100, 0)

    return outputs(swinghigh=peak(high), swinglow=peak(-low))


@built_in()
def sqzmom(
    bbperiod: int = 20,
    nbdev: float = 2.0,
    kcperiod: int = 20,
    factorwide: float = 2.0,
    factornormal: float = 1.5,
    factornarrow: float = 1.0,
) -> Indicator:
    """Carter's squeeze: momentum, and how tightly Bollinger's bands lie in Keltner's channels.

    `squeeze` is 3, 2 or 1 inside the narrow, normal or wide channel, -1 outside all, and else 0.

    Inputs: high, low, close. Outputs: momentum, squeeze.
    """
    check_periods(2, bbperiod=bbperiod, kcperiod=kcperiod)
    wide = check_number("factorwide", factorwide, 0)
    normal = check_number("factornormal", factornormal, 0, wide)
    narrow = check_number("factornarrow", factornarrow, 0, normal)
    width = check_number("nbdev", nbdev, 0) * stddev(bbperiod)
    upper, lower = sma(bbperiod) + width, sma(bbperiod) - width
    centre, reach = sma(kcperiod), sma(kcperiod).of(trange())

    def inside(factor: float) -> Indicator:
        return (gap(lower, centre - factor * reach) > 0) & (gap(centre + factor * reach, upper) > 0)

    released = (gap(centre - wide * reach, lower) > 0) & (gap(upper, centre + wide * reach) > 0)
    loose = where(inside(wide), 1, where(released, -1, 0))
    return outputs(
        momentum=linearreg(kcperiod).of(close - (midprice(kcperiod) + centre) / 2),
        squeeze=where(inside(narrow), 3, where(inside(normal), 2, loose)),
    )
