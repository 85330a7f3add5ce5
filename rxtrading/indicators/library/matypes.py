"""A moving average chosen by TA-Lib's `matype` number, or by name."""

import math
from collections.abc import Callable
from typing import NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.indicators.library.adaptive import kama, vidya
from rxtrading.indicators.library.averages import (
    alma,
    dema,
    ema,
    hma,
    rma,
    sma,
    t3,
    tema,
    trima,
    wma,
    zlema,
)
from rxtrading.indicators.library.cycles import mama
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.primitives import Indicator, built_in, close

MaType = int | str
_Average = Callable[[int], Indicator]


class _Kind(NamedTuple):
    name: str
    make: _Average | None
    warmup: Callable[[int], int] = lambda period: period - 1


# In the order of TA-Lib's numbers.
_KINDS = [
    _Kind("sma", sma),
    _Kind("ema", ema),
    _Kind("wma", wma),
    _Kind("dema", dema, lambda period: 2 * (period - 1)),
    _Kind("tema", tema, lambda period: 3 * (period - 1)),
    _Kind("trima", trima),
    _Kind("kama", kama, lambda period: period),
    _Kind("mama", lambda _: mama().mama, lambda _: 32),
    _Kind("t3", t3, lambda period: 6 * (period - 1)),
    _Kind("hma", hma, lambda period: period + math.isqrt(period) - 2),
    _Kind("disabled", lambda _: close, lambda _: 0),
    _Kind("default", None),
    _Kind("zlema", zlema, lambda period: period - 1 + (period - 1) // 2),
    _Kind("rma", rma),
    _Kind("vidya", lambda period: vidya(period, _span(period)), lambda period: _span(period)),
    _Kind("alma", alma),
]


@built_in(price=True)
def ma(timeperiod: int = 30, matype: MaType = 0) -> Indicator:
    """Moving average of any kind.

    Input: close. Output: a number.
    """
    return average(check_period(timeperiod), matype)


def average(
    period: int, matype: MaType, name: str = "matype", default: _Average = sma
) -> Indicator:
    """The average of that kind. `name` is the parameter that an error blames."""
    make = _kind(matype, name).make or default
    return close if period == 1 else make(period)


def kind_of(matype: MaType) -> str:
    return _kind(matype).name


def warmup(period: int, matype: MaType) -> int:
    """How many values that average takes in before its first."""
    return 0 if period == 1 else _kind(matype).warmup(period)


def together(*lines: tuple[Indicator, int]) -> list[Indicator]:
    """Indicators of the close, each with its warm-up, started so that all begin on one bar."""
    longest = max(wait for _, wait in lines)
    return [line.of(close.skip(longest - wait)) for line, wait in lines]


def _kind(matype: MaType, name: str = "matype") -> _Kind:
    for number, kind in enumerate(_KINDS):
        if str(matype) in (str(number), kind.name):
            return kind
    known = ", ".join(f"{number} {kind.name}" for number, kind in enumerate(_KINDS))
    raise ParameterError(f"{name} must be one of these numbers or names, not {matype!r}: {known}")


def _span(period: int) -> int:
    """The period of VIDYA's oscillator, as 9 goes with 12."""
    return (3 * period + 2) // 4
