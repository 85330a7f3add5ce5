"""Moving averages whose weights are fixed, or come from the volume."""

import math
from typing import Literal

from rxtrading.core.errors import check_choice, check_number
from rxtrading.engine.define import built_in, formerly, indicator
from rxtrading.engine.expression import Indicator, close, volume
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.windows import total, windowed


@built_in(price=True)
def sma(timeperiod: int = 30) -> Indicator:
    """Simple moving average.

    Input: close. Output: a number.
    """
    return windowed("sma", sliding.MEAN, check_period(timeperiod))


@built_in(price=True)
def wma(timeperiod: int = 30) -> Indicator:
    """Linearly weighted moving average.

    The newest value weighs the most, and each older one a step less.

    Input: close. Output: a number.
    """
    return windowed("wma", sliding.WEIGHTED_MEAN, check_period(timeperiod))


@built_in(price=True)
def trima(timeperiod: int = 30) -> Indicator:
    """Triangular moving average.

    An average of an average: the middle of the period weighs the most.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    return sma(period // 2 + 1).of(sma((period + 1) // 2))


@built_in(price=True)
def hma(timeperiod: int = 20) -> Indicator:
    """Hull moving average.

    Weighted averages, combined so that most of their lag cancels.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    return wma(math.isqrt(period)).of(2 * wma(period // 2 or 1) - wma(period))


@indicator(start=(0, 0.0))
def _ema(
    state: tuple[int, float], price: float, period: float, seed_count: int
) -> tuple[tuple[int, float], float | None]:
    seen, average = state
    if seen >= seed_count:
        # In exactly this form a constant price never makes two averages cross.
        average = average + 2 / (1 + period) * (price - average)
        return (seen, average), average
    seen += 1
    average = average + (price - average) / seen
    return (seen, average), average if seen == seed_count else None


@built_in(price=True)
def ema(timeperiod: int = 30, *, start: Literal["mean", "zero"] = "mean") -> Indicator:
    """Exponential moving average.

    It starts from the mean of its first values or, as in DEBS 2022, from 0.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    check_choice("start", start, ("mean", "zero"))
    return _ema(period, period if start == "mean" else 0)


@built_in(price=True)
def rma(timeperiod: int = 30) -> Indicator:
    """Wilder's moving average.

    An exponential average with a weight of `1 / timeperiod`.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    return _ema(2 * period - 1, period)


@built_in(price=True)
def dema(timeperiod: int = 30) -> Indicator:
    """Double exponential moving average.

    An EMA plus its distance from its own EMA, which makes up for lag.

    Input: close. Output: a number.
    """
    once, twice = _ema_chain(timeperiod, 2)
    return once + (once - twice)


@built_in(price=True)
def tema(timeperiod: int = 30) -> Indicator:
    """Triple exponential moving average.

    Three EMAs, each of the one before, combined to make up for lag.

    Input: close. Output: a number.
    """
    once, twice, thrice = _ema_chain(timeperiod, 3)
    return thrice + 3 * (once - twice)


@built_in(price=True)
def t3(timeperiod: int = 5, vfactor: float = 0.7) -> Indicator:
    """Tillson's T3 moving average.

    Six EMAs in a chain. A higher `vfactor` lags less, and overshoots more.

    Input: close. Output: a number.
    """
    v = check_number("vfactor", vfactor, 0, 1)
    *_, e3, e4, e5, e6 = _ema_chain(timeperiod, 6)
    # Tillson's polynomial, taken about e3 so that a constant price comes out unchanged.
    return e3 + 3 * v * (1 + v) ** 2 * (e3 - e4) - 3 * v**2 * (1 + v) * (e3 - e5) + v**3 * (e3 - e6)


@built_in(price=True)
def zlema(timeperiod: int = 30) -> Indicator:
    """Zero-lag exponential moving average.

    An EMA of the value plus its change over half the period.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    return ema(period).of(2 * close - close.lag((period - 1) // 2))


def _ema_chain(period: int, length: int) -> list[Indicator]:
    """Return an EMA, the EMA of that, and so on."""
    chain = [ema(period)]
    while len(chain) < length:
        chain.append(ema(period).of(chain[-1]))
    return chain


@built_in(price=True)
def alma(timeperiod: int = 9, sigma: float = 6.0, offset: float = 0.85) -> Indicator:
    """Arnaud Legoux moving average.

    Its weights are a bell: `offset` moves it to the newest value, and `sigma` narrows it.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    shape = check_number("sigma", sigma, 0.01, 1e100), check_number("offset", offset, 0, 1)
    return formerly(
        _alma(_bell(period, *shape)), was=f"_alma({{0}}, {period}, {shape[0]}, {shape[1]})"
    )


@indicator(start=lambda weights: Ring(len(weights)))
def _alma(recent: Ring, price: float, weights: tuple[float, ...]) -> tuple[Ring, float | None]:
    recent.push(price)
    if not recent.full:
        return recent, None
    total = 0.0
    for weight, value in zip(weights, recent, strict=True):
        total += weight * value
    return recent, total


def _bell(period: int, sigma: float, offset: float) -> tuple[float, ...]:
    peak = math.floor(offset * (period - 1))
    heights = [math.exp(-(((place - peak) * sigma / period) ** 2) / 2) for place in range(period)]
    area = math.fsum(heights)
    return tuple(height / area for height in heights)


@built_in(price=True)
def vwma(timeperiod: int = 30) -> Indicator:
    """Volume-weighted moving average. A period with no volume gives `None`.

    Inputs: close, volume. Output: a number.
    """
    period = check_period(timeperiod)
    if period == 1:
        return close
    return total(close * volume, period) / total(volume, period)
