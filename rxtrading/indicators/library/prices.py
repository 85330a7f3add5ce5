"""A bar's representative prices, and changes in price."""

from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, combine, high, low, open
from rxtrading.indicators.library.parameters import check_period

_ROUNDING = 1e-14


@built_in(price=True)
def typprice() -> Indicator:
    """Typical price: mean of high, low and close.

    Inputs: high, low, close. Output: a number.
    """
    return (high + low + close) / 3


@built_in(price=True)
def medprice() -> Indicator:
    """Mean of high and low.

    Inputs: high, low. Output: a number.
    """
    return (high + low) / 2


@built_in()
def mom(timeperiod: int = 10) -> Indicator:
    """Momentum: the change over the period.

    Input: close. Output: a number.
    """
    return close - close.lag(check_period(timeperiod))


@built_in()
def roc(timeperiod: int = 10) -> Indicator:
    """Rate of change over the period, in percent.

    Input: close. Output: a number.
    """
    return 100 * growth(close, check_period(timeperiod))


def growth(source: Indicator, period: int) -> Indicator:
    """Return the change over the period, as a fraction."""
    earlier = source.lag(period)
    return ratio(source - earlier, earlier)


def ratio(part: Indicator, whole: Indicator) -> Indicator:
    """Return `part / whole`, or 0 where there is nothing to divide by, as in TA-Lib."""
    return combine(_ratio, part, whole)


def gap(upper: Indicator, lower: Indicator) -> Indicator:
    """Return `upper - lower`, or 0 where they differ only by rounding, which is no move."""
    return combine(_gap, upper, lower)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole != 0 else 0.0


def _gap(upper: float, lower: float) -> float:
    difference = upper - lower
    return difference if abs(difference) > _ROUNDING * (abs(upper) + abs(lower)) else 0.0


@built_in(price=True)
def avgprice() -> Indicator:
    """Average price: mean of open, high, low and close.

    Inputs: open, high, low, close. Output: a number.
    """
    return (open + high + low + close) / 4


@built_in(price=True)
def wclprice() -> Indicator:
    """Weighted close: mean of high, low and twice the close.

    Inputs: high, low, close. Output: a number.
    """
    return (high + low + 2 * close) / 4


@built_in(price=True)
def ha() -> Indicator:
    """Heikin-Ashi candles, which each open in the middle of the body before.

    Inputs: open, high, low, close. Outputs: open, high, low, close.
    """
    closing = avgprice()
    opening = _middle_of_the_last().of(first=(open + close) / 2, closing=closing)
    return outputs(
        open=opening,
        high=combine(max, high, opening, closing),
        low=combine(min, low, opening, closing),
        close=closing,
    )


@indicator(start=(False, 0.0), inputs=("first", "closing"))
def _middle_of_the_last(
    state: tuple[bool, float], first: float, closing: float
) -> tuple[tuple[bool, float], float]:
    opening = state[1] if state[0] else first
    return (True, (opening + closing) / 2), opening
