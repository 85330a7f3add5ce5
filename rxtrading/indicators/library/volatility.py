"""Measures of how far the price ranges, and bands drawn at such a distance."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, high, low, open
from rxtrading.indicators.library.averages import ema, rma, sma
from rxtrading.indicators.library.descriptive import stddev
from rxtrading.indicators.library.math_transforms import ln, sqrt
from rxtrading.indicators.library.matypes import MaType, average, kind_of
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import mom, ratio, roc, typprice
from rxtrading.indicators.library.windows import highest, lowest, mean_and_deviation, total

_Ranges = tuple[int, float, float]


@built_in()
def trange() -> Indicator:
    """True range.

    The bar's range, stretched to reach the close before it.

    Inputs: high, low, close. Output: a number.
    """
    return _atr(1)


@built_in()
def atr(timeperiod: int = 14) -> Indicator:
    """Average true range.

    Wilder's average of `trange`: how far the price usually ranges in a bar.

    Inputs: high, low, close. Output: a number.
    """
    return _atr(check_period(timeperiod))


@indicator(start=(0, 0.0, 0.0), inputs=(high, low, close))
def _atr(
    state: _Ranges, high: float, low: float, close: float, period: int
) -> tuple[_Ranges, float | None]:
    count, before, mean = state
    if count:
        # A plain mean while the count rises to the period, and Wilder's average from then on.
        reach = (high if high > before else before) - (low if low < before else before)
        mean = mean * ((count - 1) / count) + reach * (1 / count)
    if count < period:
        return (count + 1, close, mean), None
    return (count, close, mean), mean


@built_in()
def natr(timeperiod: int = 14) -> Indicator:
    """Average true range, in percent of the close.

    As in TA-Lib, a period of 1 gives the true range itself.

    Inputs: high, low, close. Output: a number.
    """
    reach = atr(timeperiod)
    return reach if timeperiod == 1 else 100 * ratio(reach, close)


@built_in(price=True)
def bbands(
    timeperiod: int = 20, nbdevup: float = 2.0, nbdevdn: float = 2.0, matype: MaType = 0
) -> Indicator:
    """Bollinger Bands.

    An average, and lines so many standard deviations above and below it.

    Input: close. Outputs: upper, middle, lower.
    """
    up, down = check_number("nbdevup", nbdevup), check_number("nbdevdn", nbdevdn)
    middle, deviation = average(check_period(timeperiod, 2), matype), stddev(timeperiod)
    if kind_of(matype) == "sma":
        middle, deviation = mean_and_deviation(check_period(timeperiod))
    return outputs(upper=middle + up * deviation, middle=middle, lower=middle - down * deviation)


@built_in(price=True)
def kc(timeperiod: int = 20, atrperiod: int = 10, nbdev: float = 2.0) -> Indicator:
    """Keltner Channels.

    An EMA of the typical price, and lines `nbdev` average true ranges above and below it.

    Inputs: high, low, close. Outputs: upper, middle, lower.
    """
    period, span = check_period(timeperiod, 2), check_period(atrperiod, 1, "atrperiod")
    # Whichever is ready sooner starts late, so that both have their first value on one bar.
    first = max(period - 1, span)
    middle = ema(period).of(typprice().skip(first - (period - 1)))
    width = check_number("nbdev", nbdev) * rma(span).of(trange().skip(first - span))
    return outputs(upper=middle + width, middle=middle, lower=middle - width)


@built_in(price=True)
def donchian(timeperiod: int = 20) -> Indicator:
    """Donchian Channels.

    The period's highest high and lowest low, and the line between them.

    Inputs: high, low. Outputs: upper, middle, lower.
    """
    period = check_period(timeperiod, 2)
    upper, lower = highest(high, period), lowest(low, period)
    return outputs(upper=upper, middle=(upper + lower) / 2, lower=lower)


@built_in()
def adr(timeperiod: int = 14) -> Indicator:
    """Average day range: the mean of high less low.

    Inputs: high, low. Output: a number.
    """
    return sma(timeperiod).of(high - low)


@built_in()
def bbw(
    timeperiod: int = 20, nbdevup: float = 2.0, nbdevdn: float = 2.0, matype: MaType = 0
) -> Indicator:
    """Bollinger bandwidth: the distance between the bands, in percent of their middle.

    Input: close. Output: a number.
    """
    bands = bbands(timeperiod, nbdevup, nbdevdn, matype)
    return 100 * ratio(bands.upper - bands.lower, bands.middle)


@built_in()
def percentb(
    timeperiod: int = 20, nbdevup: float = 2.0, nbdevdn: float = 2.0, matype: MaType = 0
) -> Indicator:
    """Bollinger's %B: 0 at the lower band, and 1 at the upper.

    Input: close. Output: a number.
    """
    bands = bbands(timeperiod, nbdevup, nbdevdn, matype)
    width = bands.upper - bands.lower
    return where(width != 0, (close - bands.lower) / width, 0.5)


@built_in()
def cvi(timeperiod: int = 10, rocperiod: int = 10) -> Indicator:
    """Chaikin's volatility: the change in the smoothed range, in percent.

    Inputs: high, low. Output: a number.
    """
    reach = ema(check_period(timeperiod, 2)).of(high - low)
    return roc(check_period(rocperiod, 1, "rocperiod")).of(reach)


@built_in()
def massi(fastperiod: int = 9, slowperiod: int = 25) -> Indicator:
    """Dorsey's mass index: the sum of the smoothed range over its own average.

    Inputs: high, low. Output: a number.
    """
    check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod)
    once = ema(fastperiod).of(high - low)
    twice = ema(fastperiod).of(once)
    return total(where(twice != 0, once / twice, 1.0), slowperiod)


@built_in()
def rogerssatchell(timeperiod: int = 10, annualization: float = 252.0) -> Indicator:
    """Rogers and Satchell's volatility, which a drift does not inflate.

    `annualization` is the number of bars in a year, or 1 for the volatility of one bar.

    Inputs: open, high, low, close. Output: a number.
    """
    up, down = (ln().of(end / close) * ln().of(end / open) for end in (high, low))
    positive = (open > 0) & (high > 0) & (low > 0) & (close > 0)
    variance = sma(timeperiod).of(where(positive, up + down, 0.0))
    scale = math.sqrt(check_number("annualization", annualization, 0))
    return scale * where(variance > 0, sqrt().of(variance), 0.0)


@built_in()
def rvi(timeperiod: int = 14, stddevperiod: int = 10) -> Indicator:
    """Dorsey's relative volatility index, 0 to 100: the share of the deviation on rising bars.

    Input: close. Output: a number.
    """
    deviation = stddev(check_period(stddevperiod, 2, "stddevperiod"))
    up = rma(timeperiod).of(deviation * (mom(1) > 0))
    down = rma(timeperiod).of(deviation * (mom(1) < 0))
    return where(up + down > 0, 100 * (up / (up + down)), 50.0)


@built_in()
def rvir(timeperiod: int = 14, stddevperiod: int = 10) -> Indicator:
    """Refined relative volatility index, 0 to 100: the mean of the highs' and the lows'.

    Inputs: high, low. Output: a number.
    """
    index = rvi(timeperiod, stddevperiod)
    return (index.of(high) + index.of(low)) / 2
