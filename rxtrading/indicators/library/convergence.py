"""Oscillators of the distance between two averages, or between the price and one."""

from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, high, low
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.averages import _ema, ema, sma
from rxtrading.indicators.library.least_squares import tsf
from rxtrading.indicators.library.matypes import MaType, average, together, warmup
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import gap, medprice, ratio, typprice
from rxtrading.indicators.library.windows import windowed


@built_in()
def macd(fastperiod: int = 12, slowperiod: int = 26, signalperiod: int = 9) -> Indicator:
    """Moving average convergence and divergence.

    A fast EMA less a slow one, an EMA of that, and the distance between those two.

    Input: close. Outputs: macd, signal, hist.
    """
    fast, slow = _fast_and_slow(fastperiod, slowperiod)
    # The fast average starts late, so that both have their first value on one bar.
    line = ema(fast).of(close.skip(slow - fast)) - ema(slow)
    return _with_signal(line, ema(check_period(signalperiod, 1, "signalperiod")))


@built_in()
def ppo(fastperiod: int = 12, slowperiod: int = 26, matype: MaType = 1) -> Indicator:
    """Percentage price oscillator.

    A fast average less a slow one, in percent of the slow.

    Input: close. Output: a number.
    """
    periods = _fast_and_slow(fastperiod, slowperiod)
    fast, slow = (average(period, matype, default=ema) for period in periods)
    return 100 * ratio(fast - slow, slow)


def _fast_and_slow(fastperiod: int, slowperiod: int) -> list[int]:
    """Return the two periods, the shorter first. TA-Lib takes them in either order."""
    return sorted(check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod))


@built_in()
def apo(fastperiod: int = 12, slowperiod: int = 26, matype: MaType = 1) -> Indicator:
    """Absolute price oscillator: a fast average less a slow one.

    Input: close. Output: a number.
    """
    periods = _fast_and_slow(fastperiod, slowperiod)
    fast, slow = (average(period, matype, default=ema) for period in periods)
    return fast - slow


@built_in()
def macdext(
    fastperiod: int = 12,
    fastmatype: MaType = 0,
    slowperiod: int = 26,
    slowmatype: MaType = 0,
    signalperiod: int = 9,
    signalmatype: MaType = 0,
) -> Indicator:
    """MACD with any kinds of average.

    Input: close. Outputs: macd, signal, hist.
    """
    check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod)
    fast, slow = together(
        (average(fastperiod, fastmatype, "fastmatype"), warmup(fastperiod, fastmatype)),
        (average(slowperiod, slowmatype, "slowmatype"), warmup(slowperiod, slowmatype)),
    )
    line = fast - slow if fastperiod <= slowperiod else slow - fast
    signal = average(check_period(signalperiod, 1, "signalperiod"), signalmatype, "signalmatype")
    return _with_signal(line, signal)


@built_in()
def macdfix(signalperiod: int = 9) -> Indicator:
    """MACD with Appel's fixed weights, 0.15 and 0.075, for about 12 and 26 bars.

    Input: close. Outputs: macd, signal, hist.
    """
    fast, slow = _ema(2 / 0.15 - 1, 12).of(close.skip(26 - 12)), _ema(2 / 0.075 - 1, 26)
    return _with_signal(fast - slow, ema(check_period(signalperiod, 1, "signalperiod")))


def _with_signal(line: Indicator, smooth: Indicator) -> Indicator:
    signal = smooth.of(line)
    return outputs(macd=line, signal=signal, hist=line - signal)


@built_in()
def ao(fastperiod: int = 5, slowperiod: int = 34) -> Indicator:
    """Williams' awesome oscillator: a fast average of the bars' middles, less a slow one.

    Inputs: high, low. Output: a number.
    """
    check_periods(2, fastperiod=fastperiod, slowperiod=slowperiod)
    return (sma(fastperiod) - sma(slowperiod)).of(medprice())


@built_in()
def ac(fastperiod: int = 5, slowperiod: int = 34, signalperiod: int = 5) -> Indicator:
    """Williams' accelerator: the awesome oscillator less its own average.

    Inputs: high, low. Output: a number.
    """
    line = ao(fastperiod, slowperiod)
    return line - sma(check_period(signalperiod, 2, "signalperiod")).of(line)


@built_in()
def dpo(timeperiod: int = 20) -> Indicator:
    """Detrended price oscillator: the value of half a period ago, less the average.

    It is given on the bar where it becomes known. Charts draw it `timeperiod // 2 + 1` bars back.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return close.lag(period // 2 + 1) - sma(period)


@built_in()
def eri(timeperiod: int = 13) -> Indicator:
    """Elder ray: how far the high and the low are above an EMA.

    Inputs: high, low, close. Outputs: bullpower, bearpower.
    """
    return outputs(bullpower=high - ema(timeperiod), bearpower=low - ema(timeperiod))


@built_in()
def fosc(timeperiod: int = 5) -> Indicator:
    """Forecast oscillator: the value less its least-squares forecast, in percent.

    Input: close. Output: a number.
    """
    return 100 * ratio(close - tsf(timeperiod).lag(), close)


@built_in()
def wavetrend(channelperiod: int = 10, averageperiod: int = 21, signalperiod: int = 4) -> Indicator:
    """WaveTrend: the typical price's distance from its EMA, beside the usual distance.

    Inputs: high, low, close. Outputs: wt1, wt2.
    """
    smooth = ema(check_period(channelperiod, 2, "channelperiod"))
    check_periods(1, averageperiod=averageperiod, signalperiod=signalperiod)
    distance = gap(typprice(), smooth.of(typprice()))
    line = ema(averageperiod).of(ratio(distance, 0.015 * smooth.of(abs(distance))))
    return outputs(wt1=line, wt2=sma(signalperiod).of(line))


@built_in()
def cci(timeperiod: int = 14) -> Indicator:
    """Commodity channel index.

    The typical price's distance from its mean, over 0.015 of the usual distance.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    middle = windowed("mean", sliding.MEAN, period, early=True)
    deviation = _mean_distance(period)
    return ratio(gap(close, middle), 0.015 * deviation.of(mean=middle)).of(typprice())


@indicator(start=lambda period: Ring(period), inputs=(close, "mean"))
def _mean_distance(
    recent: Ring, price: float, mean: float, period: int
) -> tuple[Ring, float | None]:
    recent.push(price)
    if not recent.full:
        return recent, None
    distance = 0.0
    for value in recent:
        distance += abs(value - mean)
    return recent, distance / period
