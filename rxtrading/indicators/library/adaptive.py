"""Moving averages whose speed follows the market."""

from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import mom, ratio
from rxtrading.indicators.library.windows import total
from rxtrading.indicators.primitives import Indicator, built_in, close, combine, indicator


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
    """An exponential average that starts from `seed`, with a weight for each value."""
    average = state[1] if state[0] else seed
    average = average + weight * (price - average)
    return (True, average), average
