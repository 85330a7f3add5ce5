"""Lines drawn through the middle of the price's range, or around it."""

from rxtrading.engine.define import built_in, outputs
from rxtrading.engine.expression import Indicator, close, high, low
from rxtrading.indicators.library.averages import sma
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import ratio
from rxtrading.indicators.library.windows import highest, lowest


@built_in(price=True)
def midprice(timeperiod: int = 14) -> Indicator:
    """Halfway between the period's highest high and lowest low.

    Inputs: high, low. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return (highest(high, period) + lowest(low, period)) / 2


@built_in(price=True)
def midpoint(timeperiod: int = 14) -> Indicator:
    """Halfway between the period's highest and lowest values.

    Input: close. Output: a number.
    """
    return midprice(timeperiod).of(close, close)


@built_in(price=True)
def ichimoku(tenkanperiod: int = 9, kijunperiod: int = 26, senkoubperiod: int = 52) -> Indicator:
    """Ichimoku's conversion and base lines, and the two spans of its cloud.

    The spans are given as they become known. Charts draw them `kijunperiod` bars ahead, so the
    cloud over this bar is `ichimoku().senkouspana.lag(26)`.

    Inputs: high, low. Outputs: tenkansen, kijunsen, senkouspana, senkouspanb.
    """
    periods = check_periods(
        2, tenkanperiod=tenkanperiod, kijunperiod=kijunperiod, senkoubperiod=senkoubperiod
    )
    tenkan, kijun, span_b = map(midprice, periods)
    return outputs(
        tenkansen=tenkan, kijunsen=kijun, senkouspana=(tenkan + kijun) / 2, senkouspanb=span_b
    )


@built_in(price=True)
def accbands(timeperiod: int = 20) -> Indicator:
    """Headley's acceleration bands: averages of highs and lows, each widened by its bar's range.

    Inputs: high, low, close. Outputs: upper, middle, lower.
    """
    mean, width = sma(check_period(timeperiod, 2)), 4 * ratio(high - low, high + low)
    return outputs(upper=mean.of(high * (1 + width)), middle=mean, lower=mean.of(low * (1 - width)))
