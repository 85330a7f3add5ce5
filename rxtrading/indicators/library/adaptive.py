"""Moving averages whose speed follows the market."""

import math

from rxtrading.core.errors import ParameterError
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator, close, combine, high, low
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import medprice, mom, ratio
from rxtrading.indicators.library.windows import highest, lowest, total


@built_in(price=True)
def kama(timeperiod: int = 30) -> Indicator:
    """Kaufman's adaptive moving average.

    It is quick where the price runs straight, and slow where it goes to and fro.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod)
    if period == 1:
        return close
    weight = combine(_kaufman_weight, abs(mom(period)), total(abs(mom(1)), period))
    return _follow().of(weight=weight, seed=close.lag())


def _kaufman_weight(progress: float, path: float) -> float:
    efficiency = progress / path if progress < path else 1.0
    root = efficiency * (2 / 3 - 2 / 31) + 2 / 31
    return root * root


@built_in(price=True)
def vidya(timeperiod: int = 12, cmoperiod: int = 9) -> Indicator:
    """Chande's variable index dynamic average.

    An EMA that slows down as the rises and falls of `cmoperiod` cancel out.

    Input: close. Output: a number.
    """
    period, span = check_period(timeperiod), check_period(cmoperiod, 2, "cmoperiod")
    if period == 1:
        return close
    change = mom(1)
    efficiency = ratio(abs(total(change, span, early=True)), total(abs(change), span, early=True))
    return _follow().of(weight=2 / (period + 1) * efficiency, seed=close.lag()).skip(span - 1)


@indicator(start=(False, 0.0), inputs=(close, "weight", "seed"))
def _follow(
    state: tuple[bool, float], price: float, weight: float, seed: float
) -> tuple[tuple[bool, float], float]:
    """Keep an exponential average that starts from `seed`, with a weight for each value."""
    average = state[1] if state[0] else seed
    average = average + weight * (price - average)
    return (True, average), average


@built_in(price=True)
def mcgd(timeperiod: int = 14) -> Indicator:
    """McGinley dynamic: an average that is quicker to follow a fall than a rise.

    Input: close. Output: a number.
    """
    return _mcgd(check_period(timeperiod, 2))


@indicator(start=0.0, warmup=lambda period: period - 1)
def _mcgd(line: float, price: float, period: int) -> tuple[float, float]:
    if line == 0:
        return price, price
    square = (price / line) * (price / line)
    pull = period * square * square
    moved = line + (price - line) / pull if pull > 0 else line
    return (moved, moved) if math.isfinite(moved) else (line, line)


@built_in(price=True)
def frama(timeperiod: int = 16) -> Indicator:
    """Ehlers' fractal adaptive moving average of the bars' middles: slow where they are ragged.

    Inputs: high, low. Output: a number.
    """
    half, odd = divmod(check_period(timeperiod, 2), 2)
    if odd:
        raise ParameterError(f"timeperiod must be even, not {timeperiod}")
    top, bottom = highest(high, half), lowest(low, half)
    whole = combine(max, top, top.lag(half)) - combine(min, bottom, bottom.lag(half))
    weight = combine(_fractal_weight, top - bottom, top.lag(half) - bottom.lag(half), whole)
    return _follow().of(close=medprice(), weight=weight.skip(1), seed=medprice().lag())


def _fractal_weight(newer: float, older: float, whole: float) -> float:
    if newer <= 0 or older <= 0 or newer + older <= whole:
        return 1.0
    return math.exp(-4.6 * math.log2((newer + older) / whole))
