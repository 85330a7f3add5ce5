"""How far the price ranges, and bands drawn at such a distance."""

from rxtrading.core.errors import check_number
from rxtrading.indicators.library.averages import ema, rma
from rxtrading.indicators.library.descriptive import stddev
from rxtrading.indicators.library.matypes import MaType, average, kind_of
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import ratio, typprice
from rxtrading.indicators.library.windows import highest, lowest, mean_and_deviation
from rxtrading.indicators.primitives import (
    Indicator,
    built_in,
    close,
    high,
    indicator,
    low,
    outputs,
)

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
