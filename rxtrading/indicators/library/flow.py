"""Indicators that weigh the price by volume."""

from rxtrading.core.text import describe
from rxtrading.core.time import parse_zone
from rxtrading.engine.define import formerly
from rxtrading.engine.periods import own_day
from rxtrading.indicators.library.averages import _ema
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import gap, ratio, typprice
from rxtrading.indicators.library.windows import total
from rxtrading.indicators.primitives import (
    Indicator,
    built_in,
    close,
    combine,
    high,
    indicator,
    low,
    volume,
)

_Balance = tuple[bool, float, float]
_Day = tuple[int, float, float]


@built_in()
def obv() -> Indicator:
    """On-balance volume.

    The running total of volume, added where the close rose and taken off where it fell.

    Inputs: close, volume. Output: a number.
    """
    return _obv()


@indicator(start=(False, 0.0, 0.0), inputs=(close, volume))
def _obv(state: _Balance, price: float, volume: float) -> tuple[_Balance, float]:
    known, before, balance = state
    if not known or price > before:
        balance += volume
    elif price < before:
        balance -= volume
    return (True, price, balance), balance


@built_in()
def ad() -> Indicator:
    """Chaikin's accumulation and distribution line.

    The running total of volume, weighed from -1 to 1 by where the bar closes in its range.

    Inputs: high, low, close, volume. Output: a number.
    """
    return _running_total().of(ratio((close - low) - (high - close), high - low) * volume)


@indicator(start=0.0)
def _running_total(total: float, value: float) -> tuple[float, float]:
    return total + value, total + value


@built_in()
def adosc(fastperiod: int = 3, slowperiod: int = 10) -> Indicator:
    """Chaikin's oscillator of the ad line.

    A fast EMA of `ad`, less a slow one.

    Inputs: high, low, close, volume. Output: a number.
    """
    fast = check_period(fastperiod, 2, "fastperiod")
    slow = check_period(slowperiod, 2, "slowperiod")
    return (_ema_from_first(fast) - _ema_from_first(slow)).of(ad()).skip(max(fast, slow) - 1)


def _ema_from_first(period: int) -> Indicator:
    return formerly(_ema(period, 1), was=f"_fused_ema({{0}}, {period})")


@built_in()
def mfi(timeperiod: int = 14) -> Indicator:
    """Money flow index, 0 to 100.

    The share of the period's turnover on bars whose typical price rose.

    Inputs: high, low, close, volume. Output: a number.
    """
    period, price = check_period(timeperiod, 2), typprice()
    move, turnover = gap(price, price.lag()), price * volume
    inflow = total(combine(_if_positive, move, turnover), period)
    outflow = total(combine(_if_positive, -move, turnover), period)
    return 100 * ratio(inflow, inflow + outflow)


def _if_positive(move: float, turnover: float) -> float:
    return turnover if move > 0 else 0.0


@built_in(price=True)
def vwap(*, timezone: str | None = None) -> Indicator:
    """Volume-weighted average price of the day.

    A bar counts at its typical price. It belongs to the day of its start, and a tick to that of
    its time: by the stream's zone and hours, or else on the clock of `timezone`. `restart`
    replaces the day. The value is `None` until the day has had some volume.

    Inputs: high, low, close, volume. Output: a number.
    """
    parse_zone(timezone)
    daily = formerly(_vwap(), was=f"_vwap({{0}}, {{1}}, {{2}}, {describe(timezone)})")
    return daily.of(close=typprice(), day=Indicator(own_day(timezone)))


@indicator(start=(0, 0.0, 0.0), inputs=(close, volume, "day"))
def _vwap(state: _Day, price: float, volume: float, day: int) -> tuple[_Day, float | None]:
    traded, average = state[1:] if day == state[0] else (0.0, 0.0)
    if volume > 0:
        traded += volume
        average += volume / traded * (price - average)
    return (day, traded, average), average if traded else None
