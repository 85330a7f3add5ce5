"""Moving averages whose kind is chosen by TA-Lib's `matype` number, or by name."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rxtrading.core.errors import ParameterError, check_count
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator, close, combine, field
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library import averages
from rxtrading.indicators.library.adaptive import kama, vidya
from rxtrading.indicators.library.cycles import mama, mean_of_newest
from rxtrading.indicators.library.parameters import check_period

MaType = int | str
_Average = Callable[[int], Indicator]

_MOST_AVERAGES = 200


class _Kind(NamedTuple):
    name: str
    make: _Average | None
    warmup: Callable[[int], int] = lambda period: period - 1


# In the order of TA-Lib's numbers.
_KINDS = [
    _Kind("sma", averages.sma),
    _Kind("ema", averages.ema),
    _Kind("wma", averages.wma),
    _Kind("dema", averages.dema, lambda period: 2 * (period - 1)),
    _Kind("tema", averages.tema, lambda period: 3 * (period - 1)),
    _Kind("trima", averages.trima),
    _Kind("kama", kama, lambda period: period),
    _Kind("mama", lambda _: mama().mama, lambda _: 32),
    _Kind("t3", averages.t3, lambda period: 6 * (period - 1)),
    _Kind("hma", averages.hma, lambda period: period + math.isqrt(period) - 2),
    _Kind("disabled", lambda _: close, lambda _: 0),
    _Kind("default", None),
    _Kind("zlema", averages.zlema, lambda period: period - 1 + (period - 1) // 2),
    _Kind("rma", averages.rma),
    _Kind("vidya", lambda period: vidya(period, _span(period)), lambda period: _span(period)),
    _Kind("alma", averages.alma),
]


@built_in(price=True)
def ma(timeperiod: int = 30, matype: MaType = 0) -> Indicator:
    """Moving average of any kind.

    Input: close. Output: a number.
    """
    return average(check_period(timeperiod), matype)


def average(
    period: int, matype: MaType, name: str = "matype", default: _Average = averages.sma
) -> Indicator:
    """Return the average of that kind. `name` is the parameter that an error names."""
    make = _kind(matype, name).make or default
    return close if period == 1 else make(period)


def kind_of(matype: MaType) -> str:
    return _kind(matype).name


def warmup(period: int, matype: MaType) -> int:
    """Return how many values that average takes before its first output."""
    return 0 if period == 1 else _kind(matype).warmup(period)


def together(*lines: tuple[Indicator, int]) -> list[Indicator]:
    """Delay indicators of the close, each given with its warm-up, so that all begin on one bar."""
    longest = max(wait for _, wait in lines)
    return [line.of(close.skip(longest - wait)) for line, wait in lines]


def _kind(matype: MaType, name: str = "matype") -> _Kind:
    for number, kind in enumerate(_KINDS):
        if str(matype) in (str(number), kind.name):
            return kind
    known = ", ".join(f"{number} {kind.name}" for number, kind in enumerate(_KINDS))
    raise ParameterError(f"{name} must be one of these numbers or names, not {matype!r}: {known}")


def _span(period: int) -> int:
    """Return the period of VIDYA's oscillator, which is 9 for an average of 12."""
    return (3 * period + 2) // 4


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
    lines = together(*((average(each, matype), warmup(each, matype)) for each in periods))
    return _choose(chosen, least, lines)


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
