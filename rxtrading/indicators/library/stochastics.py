"""Oscillators of where the price stands in its recent range."""

import math

from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, high, low
from rxtrading.indicators.library.averages import ema, rma
from rxtrading.indicators.library.math_transforms import tanh
from rxtrading.indicators.library.matypes import MaType, average
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import gap, medprice, ratio
from rxtrading.indicators.library.strength import rsi
from rxtrading.indicators.library.windows import highest, lowest

_Pair = tuple[float, float]
_Cycle = tuple[bool, float, float]


@built_in()
def stoch(
    fastk_period: int = 5,
    slowk_period: int = 3,
    slowk_matype: MaType = 0,
    slowd_period: int = 3,
    slowd_matype: MaType = 0,
) -> Indicator:
    """Slow stochastic, 0 to 100.

    Where the close is in the recent range, smoothed once and then again.

    Inputs: high, low, close. Outputs: slowk, slowd.
    """
    slowk = _smoothed(_fastk(fastk_period), "slowk", slowk_period, slowk_matype)
    return outputs(slowk=slowk, slowd=_smoothed(slowk, "slowd", slowd_period, slowd_matype))


@built_in()
def stochrsi(
    timeperiod: int = 14, fastk_period: int = 5, fastd_period: int = 3, fastd_matype: MaType = 0
) -> Indicator:
    """Stochastic of the RSI, 0 to 100.

    Where the RSI is in its own recent range, and an average of that.

    Input: close. Outputs: fastk, fastd.
    """
    strength = rsi(timeperiod)
    fastk = _fastk(fastk_period).of(high=strength, low=strength, close=strength)
    return outputs(fastk=fastk, fastd=_smoothed(fastk, "fastd", fastd_period, fastd_matype))


def _fastk(fastk_period: int) -> Indicator:
    period = check_period(fastk_period, 1, "fastk_period")
    top, bottom = highest(high, period), lowest(low, period)
    return 100 * ratio(close - bottom, gap(top, bottom))


def _smoothed(line: Indicator, name: str, period: int, matype: MaType) -> Indicator:
    return average(check_period(period, 1, f"{name}_period"), matype, f"{name}_matype").of(line)


@built_in()
def willr(timeperiod: int = 14) -> Indicator:
    """Williams' %R, -100 to 0.

    How far the close is under the period's highest high, as a share of the range.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    top, bottom = highest(high, period), lowest(low, period)
    return 100 * ratio(close - top, gap(top, bottom))


@built_in()
def stochf(fastk_period: int = 5, fastd_period: int = 3, fastd_matype: MaType = 0) -> Indicator:
    """Fast stochastic, 0 to 100.

    Inputs: high, low, close. Outputs: fastk, fastd.
    """
    check_periods(1, fastk_period=fastk_period, fastd_period=fastd_period)
    fastk = 100 * _place(fastk_period, if_flat=0.0)
    return outputs(fastk=fastk, fastd=average(fastd_period, fastd_matype, "fastd_matype").of(fastk))


@built_in()
def kdj(
    fastk_period: int = 9,
    slowk_period: int = 3,
    slowk_matype: MaType = 13,
    slowd_period: int = 3,
    slowd_matype: MaType = 13,
) -> Indicator:
    """KDJ: the slow stochastic's two lines, and a third that runs ahead of them.

    Inputs: high, low, close. Outputs: k, d, j.
    """
    check_periods(
        1, fastk_period=fastk_period, slowk_period=slowk_period, slowd_period=slowd_period
    )
    fastk = 100 * _place(fastk_period, if_flat=0.0)
    k = average(slowk_period, slowk_matype, "slowk_matype", default=rma).of(fastk)
    d = average(slowd_period, slowd_matype, "slowd_matype", default=rma).of(k)
    return outputs(k=k, d=d, j=3 * k - 2 * d)


@built_in()
def pso(fastk_period: int = 8, emaperiod: int = 5) -> Indicator:
    """Premier stochastic oscillator, -1 to 1: twice smoothed, then squashed.

    Inputs: high, low, close. Output: a number.
    """
    check_periods(1, fastk_period=fastk_period, emaperiod=emaperiod)
    centred = 10 * _place(fastk_period, if_flat=0.5) - 5
    return tanh().of(ema(emaperiod).of(ema(emaperiod).of(centred)) / 2)


@built_in()
def ibs() -> Indicator:
    """Internal bar strength, 0 to 1: where the close is in the bar's own range.

    Inputs: high, low, close. Output: a number.
    """
    return where(high > low, (close - low) / (high - low), 0.5)


def _place(period: int, if_flat: float) -> Indicator:
    """Return where the close is in the period's range, from 0 to 1."""
    bottom = lowest(low, period)
    reach = gap(highest(high, period), bottom)
    return where(reach != 0, (close - bottom) / reach, if_flat)


@built_in()
def smi(
    timeperiod: int = 13, fastperiod: int = 2, slowperiod: int = 25, signalperiod: int = 9
) -> Indicator:
    """Blau's stochastic momentum index, -100 to 100.

    Inputs: high, low, close. Outputs: smi, signal.
    """
    period = check_period(timeperiod, 2)
    check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod, signalperiod=signalperiod)
    top, bottom = highest(high, period), lowest(low, period)
    twice = ema(fastperiod).of(ema(slowperiod))
    line = 200 * ratio(twice.of(close - (top + bottom) / 2), twice.of(top - bottom))
    return outputs(smi=line, signal=ema(signalperiod).of(line))


@built_in()
def fisher(timeperiod: int = 10) -> Indicator:
    """Ehlers' Fisher transform of the bar's middle in its range, and its value a bar ago.

    Inputs: high, low. Outputs: fisher, trigger.
    """
    middle = medprice()
    return _fisher().of(_place(check_period(timeperiod, 2), if_flat=0.5).of(middle, middle, middle))


@indicator(start=(0.0, 0.0), outputs=("fisher", "trigger"))
def _fisher(state: _Pair, place: float) -> tuple[_Pair, _Pair]:
    level, trigger = state
    level = 0.66 * (place - 0.5) + 0.67 * level
    level = 0.999 if level > 0.99 else -0.999 if level < -0.99 else level
    line = 0.5 * math.log((1 + level) / (1 - level)) + 0.5 * trigger
    return (level, line), (line, trigger)


@built_in()
def stc(fastperiod: int = 23, slowperiod: int = 50, cycleperiod: int = 10) -> Indicator:
    """Schaff's trend cycle, 0 to 100: a MACD line, twice through a smoothed stochastic.

    Input: close. Output: a number.
    """
    fast, slow = sorted(check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod))
    period = check_period(cycleperiod, 2, "cycleperiod")
    cycle = _cycle().of(top=highest(close, period), bottom=lowest(close, period))
    return cycle.of(cycle.of(ema(fast).of(close.skip(slow - fast)) - ema(slow)))


@indicator(start=(False, 0.0, 0.0), inputs=(close, "top", "bottom"))
def _cycle(state: _Cycle, value: float, top: float, bottom: float) -> tuple[_Cycle, float]:
    started, place, smooth = state
    if top > bottom:
        place = 100 * ((value - bottom) / (top - bottom))
    smooth = smooth + 0.5 * (place - smooth) if started else place
    return (True, place, smooth), smooth
