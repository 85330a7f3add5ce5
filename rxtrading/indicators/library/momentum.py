"""Oscillators: how hard, and which way, the price has been moving."""

from rxtrading.indicators.library.averages import ema
from rxtrading.indicators.library.matypes import MaType, average
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import gap, ratio, roc, typprice
from rxtrading.indicators.library.volatility import trange
from rxtrading.indicators.library.windows import highest, lowest, mean, total
from rxtrading.indicators.primitives import (
    Indicator,
    Ring,
    built_in,
    close,
    combine,
    high,
    indicator,
    low,
    outputs,
)

_Moves = tuple[int, float, float, float]


@built_in()
def macd(fastperiod: int = 12, slowperiod: int = 26, signalperiod: int = 9) -> Indicator:
    """Moving average convergence and divergence.

    A fast EMA less a slow one, an EMA of that, and the distance between those two.

    Input: close. Outputs: macd, signal, hist.
    """
    fast, slow = _fast_and_slow(fastperiod, slowperiod)
    # The fast average starts late, so that both have their first value on one bar.
    line = ema(fast).of(close.skip(slow - fast)) - ema(slow)
    signal = ema(check_period(signalperiod, 1, "signalperiod")).of(line)
    return outputs(macd=line, signal=signal, hist=line - signal)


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
    """TA-Lib takes the two in either order."""
    return sorted(
        [check_period(fastperiod, 2, "fastperiod"), check_period(slowperiod, 2, "slowperiod")]
    )


@built_in()
def trix(timeperiod: int = 30) -> Indicator:
    """Rate of change of a triple EMA, in percent.

    Input: close. Output: a number.
    """
    smooth = ema(timeperiod)
    return roc(1).of(smooth.of(smooth.of(smooth)))


@built_in()
def rsi(timeperiod: int = 14) -> Indicator:
    """Relative strength index, 0 to 100.

    The rises' share of all recent moves, by Wilder's averages.

    Input: close. Output: a number.
    """
    return _rsi(check_period(timeperiod, 2))


@indicator(start=(0, 0.0, 0.0, 0.0))
def _rsi(state: _Moves, price: float, period: int) -> tuple[_Moves, float | None]:
    count, before, gain, loss = state
    if count == 0:
        return (1, price, gain, loss), None
    rise, fall = (price - before, 0.0) if price > before else (0.0, before - price)
    if count < period:
        return (count + 1, price, gain + rise, loss + fall), None
    # Sums become means, then Wilder's averages. They round as TA-Lib's do, which stochrsi needs.
    kept, share = period - 1 if count > period else 1, 1 / period
    gain, loss = (gain * kept + rise) * share, (loss * kept + fall) * share
    strength = 100 * (gain / (gain + loss)) if gain + loss > 0 else 50.0
    return (period + 1, price, gain, loss), strength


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
def cci(timeperiod: int = 14) -> Indicator:
    """Commodity channel index.

    The typical price's distance from its mean, over 0.015 of the usual distance.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    middle = mean(close, period, early=True)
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


@built_in()
def ultosc(timeperiod1: int = 7, timeperiod2: int = 14, timeperiod3: int = 28) -> Indicator:
    """Ultimate oscillator, 0 to 100.

    The close's rise from the true low as a share of the true range, over three periods.

    Inputs: high, low, close. Output: a number.
    """
    given = enumerate([timeperiod1, timeperiod2, timeperiod3], 1)
    periods = sorted(check_period(period, 1, f"timeperiod{place}") for place, period in given)
    pressure, reach = close - combine(min, low, close.lag()), trange()
    short, medium, long = (ratio(total(pressure, n), total(reach, n)) for n in periods)
    return 100 * (4 * short + 2 * medium + long) / 7
