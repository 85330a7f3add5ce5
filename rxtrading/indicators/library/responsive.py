"""Moving averages whose weights or period come from the bars."""

import math

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.indicators.library.adaptive import _follow
from rxtrading.indicators.library.cycles import mean_of_newest
from rxtrading.indicators.library.matypes import MaType, average, kind_of, together, warmup
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import medprice
from rxtrading.indicators.library.windows import highest, lowest, total
from rxtrading.indicators.primitives import (
    Indicator,
    Ring,
    built_in,
    close,
    combine,
    field,
    high,
    indicator,
    low,
    volume,
    where,
)

_MOST_AVERAGES = 200


@built_in(price=True)
def vwma(timeperiod: int = 30) -> Indicator:
    """Volume-weighted moving average. A period with no volume gives `None`.

    Inputs: close, volume. Output: a number.
    """
    period = check_period(timeperiod)
    if period == 1:
        return close
    return total(close * volume, period) / total(volume, period)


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


@built_in(price=True)
def mavp(minperiod: int = 2, maxperiod: int = 30, matype: MaType = 0) -> Indicator:
    """Moving average with a variable period, which is the field `periods`, kept within the limits.

    Give it as in `mavp().of(periods=ht_dcperiod())`.

    Inputs: close, periods. Output: a number.
    """
    most = check_period(maxperiod, 1, "maxperiod")
    least = check_period(minperiod, 1, "minperiod")
    if least > most:
        raise ParameterError(f"minperiod, {least}, must not be more than maxperiod, {most}")
    chosen = combine(_whole_within, field("periods"), least, most)
    if kind_of(matype) in ("sma", "default"):
        return _mean_of_the_last(most).of(count=chosen)
    # Any other kind has a memory, so each period's average runs all the time.
    check_count("maxperiod, with that matype,", most, least, least + _MOST_AVERAGES - 1)
    periods = range(least, most + 1)
    averages = together(*((average(each, matype), warmup(each, matype)) for each in periods))
    return _choose(chosen, least, averages)


def _whole_within(value: float, least: int, most: int) -> int:
    return least if value < least else most if value > most else int(value)


def _choose(number: Indicator, first: int, choices: list[Indicator]) -> Indicator:
    half = len(choices) // 2
    if not half:
        return choices[0]
    lower, upper = (
        _choose(number, first, choices[:half]),
        _choose(number, first + half, choices[half:]),
    )
    return where(number < first + half, lower, upper)


@indicator(start=lambda most: Ring(most), inputs=(close, "count"))
def _mean_of_the_last(
    recent: Ring, price: float, count: int, most: int
) -> tuple[Ring, float | None]:
    recent.push(price)
    if not recent.full:
        return recent, None
    return recent, mean_of_newest(recent, count)
