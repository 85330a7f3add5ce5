"""Indicators of how much is traded, and of how far that moves the price."""

from rxtrading.core.errors import check_number
from rxtrading.core.text import describe
from rxtrading.core.time import parse_zone
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, formerly, indicator, outputs
from rxtrading.engine.expression import Indicator, close, combine, high, low, volume
from rxtrading.engine.periods import own_day
from rxtrading.indicators.library.averages import _ema, ema, sma
from rxtrading.indicators.library.convergence import ppo
from rxtrading.indicators.library.math_operators import accumulated, after_the_first
from rxtrading.indicators.library.matypes import MaType
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import gap, growth, medprice, mom, ratio, typprice
from rxtrading.indicators.library.windows import total

_Balance = tuple[bool, float, float]
_Day = tuple[int, float, float]

_Run = tuple[int, float]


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


@built_in()
def cmf(timeperiod: int = 20) -> Indicator:
    """Chaikin's money flow, -1 to 1: where the bars close in their ranges, weighed by volume.

    Inputs: high, low, close, volume. Output: a number.
    """
    period, place = check_period(timeperiod, 2), ratio((close - low) - (high - close), high - low)
    return ratio(total(place * volume, period), total(volume, period))


@built_in()
def efi(timeperiod: int = 13) -> Indicator:
    """Elder's force index: an EMA of the change in price times the volume.

    Inputs: close, volume. Output: a number.
    """
    return ema(timeperiod).of(mom(1) * volume)


@built_in()
def emv(timeperiod: int = 14, volumedivisor: float = 10000.0) -> Indicator:
    """Arms' ease of movement: how far the bar's middle moves for its volume.

    Inputs: high, low, volume. Output: a number.
    """
    lots = volume / check_number("volumedivisor", volumedivisor, 1)
    return sma(timeperiod).of(mom(1).of(medprice()) * ratio(high - low, lots))


@built_in()
def marketfi() -> Indicator:
    """Williams' market facilitation index: the bar's range for each unit of volume.

    Inputs: high, low, volume. Output: a number.
    """
    return ratio(high - low, volume)


@built_in()
def rvol(timeperiod: int = 20) -> Indicator:
    """Relative volume: over the mean of the bars before. It is `None` if they had none.

    Input: volume. Output: a number.
    """
    return volume / sma(timeperiod).of(volume).lag()


@built_in()
def pvo(fastperiod: int = 12, slowperiod: int = 26, matype: MaType = 1) -> Indicator:
    """Percentage volume oscillator: a fast average less a slow one, in percent of the slow.

    Input: volume. Output: a number.
    """
    return ppo(fastperiod, slowperiod, matype).of(volume)


@built_in()
def pvt() -> Indicator:
    """Price and volume trend: the running total of each bar's return times its volume.

    Inputs: close, volume. Output: a number.
    """
    return accumulated(growth(close, 1) * volume)


@built_in()
def nvi() -> Indicator:
    """Negative volume index: 1,000 compounded by the returns of bars whose volume fell.

    Inputs: close, volume. Output: a number.
    """
    return _index_of_bars_with(volume < volume.lag())


@built_in()
def pvi() -> Indicator:
    """Positive volume index: 1,000 compounded by the returns of bars whose volume rose.

    Inputs: close, volume. Output: a number.
    """
    return _index_of_bars_with(volume > volume.lag())


def _index_of_bars_with(condition: Indicator) -> Indicator:
    return _compounded().of(after_the_first(where(condition, growth(close, 1), 0.0)))


@indicator(start=1000.0)
def _compounded(level: float, rate: float) -> tuple[float, float]:
    level += level * rate
    return level, level


@built_in()
def kvo(fastperiod: int = 34, slowperiod: int = 55, signalperiod: int = 13) -> Indicator:
    """Klinger's volume oscillator: a fast average of the volume's force, less a slow one.

    Inputs: high, low, close, volume. Outputs: kvo, signal.
    """
    periods = check_periods(
        2, fastperiod=fastperiod, slowperiod=slowperiod, signalperiod=signalperiod
    )
    fast, slow, signal = (_ema_from_the_first(period) for period in periods)
    level = high + low + close
    weight = _klinger().of(move=mom(1).of(level), reach=high - low, last_reach=(high - low).lag())
    force = 100 * volume * weight
    line = fast.of(force) - slow.of(force)
    return outputs(kvo=line, signal=signal.of(line)).skip(max(periods) - 1)


@indicator(start=(False, 0.0))
def _ema_from_the_first(
    state: tuple[bool, float], value: float, period: int
) -> tuple[tuple[bool, float], float]:
    started, average = state
    average = average + 2 / (period + 1) * (value - average) if started else value
    return (True, average), average


@indicator(start=(0, 0.0), inputs=("move", "reach", "last_reach"))
def _klinger(state: _Run, move: float, reach: float, last_reach: float) -> tuple[_Run, float]:
    """Return the trend's sign, weighed by this bar's share of the ranges since it turned."""
    before, covered = state
    trend = 1 if move > 0 else -1 if move < 0 else before
    covered = (covered if trend == before else last_reach) + reach
    return (trend, covered), trend * abs(2 * (reach / covered) - 1) if covered != 0 else 0.0
