"""Arithmetic on two inputs, running totals, and where a period's extremes are."""

from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library.parameters import check_period, two_series
from rxtrading.indicators.library.windows import highest, lowest

_Peak = tuple[Ring, int, int, float]


@built_in()
def add() -> Indicator:
    """The sum of two inputs, as `a + b`. Give them with `.of(a, b)`.

    Inputs: high, low. Output: a number.
    """
    a, b = two_series("add()")
    return a + b


@built_in()
def sub() -> Indicator:
    """The first input less the second, as `a - b`. Give them with `.of(a, b)`.

    Inputs: high, low. Output: a number.
    """
    a, b = two_series("sub()")
    return a - b


@built_in()
def mult() -> Indicator:
    """The product of two inputs, as `a * b`. Give them with `.of(a, b)`.

    Inputs: high, low. Output: a number.
    """
    a, b = two_series("mult()")
    return a * b


@built_in()
def div() -> Indicator:
    """The first input over the second, as `a / b`. Give them with `.of(a, b)`.

    Inputs: high, low. Output: a number.
    """
    a, b = two_series("div()")
    return a / b


@built_in()
def cumsum() -> Indicator:
    """Cumulative sum: the running total of all the values.

    Input: close. Output: a number.
    """
    return _cumsum()


@indicator(start=0.0)
def _cumsum(total: float, value: float) -> tuple[float, float]:
    return total + value, total + value


def accumulated(change: Indicator) -> Indicator:
    """Return the running total of a change from the bar before. It is 0 on the first bar."""
    return cumsum().of(after_the_first(change))


def after_the_first(change: Indicator) -> Indicator:
    return where(bar_number() > 0, change, 0.0)


@indicator(start=0)
def bar_number(seen: int, price: float) -> tuple[int, int]:
    return seen + 1, seen


@built_in(price=True)
def minmax(timeperiod: int = 30) -> Indicator:
    """Lowest and highest values of the period.

    Input: close. Outputs: min, max.
    """
    period = check_period(timeperiod, 2)
    return outputs(min=lowest(close, period), max=highest(close, period))


@built_in()
def maxindex(timeperiod: int = 30) -> Indicator:
    """Index of the period's highest value, counting the symbol's values from 0.

    Input: close. Output: a whole number.
    """
    return _maxindex(check_period(timeperiod, 2))


@built_in()
def minindex(timeperiod: int = 30) -> Indicator:
    """Index of the period's lowest value, counting the symbol's values from 0.

    Input: close. Output: a whole number.
    """
    return maxindex(timeperiod).of(-close)


@built_in()
def minmaxindex(timeperiod: int = 30) -> Indicator:
    """Indexes of the period's lowest and highest values, counting the symbol's values from 0.

    Input: close. Outputs: minidx, maxidx.
    """
    return outputs(minidx=minindex(timeperiod), maxidx=maxindex(timeperiod))


@indicator(start=lambda period: (Ring(period), 0, -1, 0.0))
def _maxindex(state: _Peak, value: float, period: int) -> tuple[_Peak, int | None]:
    """Find the index of the highest value, or of the latest among equal ones."""
    recent, place, peak_place, peak = state
    recent.push(value)
    if not recent.full:
        return (recent, place + 1, peak_place, peak), None
    oldest = place - period + 1
    if peak_place < oldest:
        peak_place, peak = oldest, recent[0]
        for offset, each in enumerate(recent):
            if each >= peak:
                peak_place, peak = oldest + offset, each
    elif value >= peak:
        peak_place, peak = place, value
    return (recent, place + 1, peak_place, peak), peak_place
