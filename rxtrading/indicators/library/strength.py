"""Oscillators that weigh rises against falls."""

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator, close, combine, high, low, open
from rxtrading.indicators.library.averages import ema, sma
from rxtrading.indicators.library.math_operators import accumulated
from rxtrading.indicators.library.parameters import check_period, check_periods
from rxtrading.indicators.library.prices import growth, mom, ratio
from rxtrading.indicators.library.ranks import percentrank
from rxtrading.indicators.library.volatility import trange
from rxtrading.indicators.library.windows import total

_Moves = tuple[int, float, float, float]


@built_in()
def rsi(timeperiod: int = 14) -> Indicator:
    """Relative strength index, 0 to 100.

    The rises' share of all recent moves, by Wilder's averages.

    Input: close. Output: a number.
    """
    return _rsi(check_period(timeperiod, 2))


@indicator(start=(0, 0.0, 0.0, 0.0))
def _rsi(state: _Moves, price: float, period: int) -> tuple[_Moves, float | None]:
    count, before, gain, loss = state
    if count == 0:
        return (1, price, gain, loss), None
    rise, fall = (price - before, 0.0) if price > before else (0.0, before - price)
    if count < period:
        return (count + 1, price, gain + rise, loss + fall), None
    # Sums become means, then Wilder's averages. They round as TA-Lib's do, which stochrsi needs.
    kept, share = period - 1 if count > period else 1, 1 / period
    gain, loss = (gain * kept + rise) * share, (loss * kept + fall) * share
    strength = 100 * (gain / (gain + loss)) if gain + loss > 0 else 50.0
    return (period + 1, price, gain, loss), strength


@built_in()
def ultosc(timeperiod1: int = 7, timeperiod2: int = 14, timeperiod3: int = 28) -> Indicator:
    """Ultimate oscillator, 0 to 100.

    The close's rise from the true low as a share of the true range, over three periods.

    Inputs: high, low, close. Output: a number.
    """
    given = enumerate([timeperiod1, timeperiod2, timeperiod3], 1)
    periods = sorted(check_period(period, 1, f"timeperiod{place}") for place, period in given)
    pressure, reach = close - combine(min, low, close.lag()), trange()
    short, medium, long = (ratio(total(pressure, n), total(reach, n)) for n in periods)
    return 100 * (4 * short + 2 * medium + long) / 7


@built_in()
def cmo(timeperiod: int = 14) -> Indicator:
    """Chande's momentum oscillator, -100 to 100, with Wilder's smoothing.

    Input: close. Output: a number.
    """
    return 2 * rsi(timeperiod) - 100


@built_in()
def cmou(timeperiod: int = 14) -> Indicator:
    """Chande's momentum oscillator, -100 to 100, unsmoothed as in his book.

    Input: close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return 100 * ratio(mom(period), total(abs(mom(1)), period))


@built_in()
def crsi(timeperiod: int = 3, streakperiod: int = 2, rankperiod: int = 100) -> Indicator:
    """Connors' RSI, 0 to 100: of the price, of its streak, and the rank of its last return.

    Input: close. Output: a number.
    """
    check_periods(2, streakperiod=streakperiod, rankperiod=rankperiod)
    streak = rsi(streakperiod).of(_streak().of(mom(1)))
    return (rsi(timeperiod) + streak + percentrank(rankperiod).of(growth(close, 1))) / 3


@indicator(start=0.0)
def _streak(run: float, change: float) -> tuple[float, float]:
    run = max(run, 0.0) + 1 if change > 0 else min(run, 0.0) - 1 if change < 0 else 0.0
    return run, run


@built_in()
def dosc(
    timeperiod: int = 14, firstperiod: int = 5, secondperiod: int = 3, signalperiod: int = 9
) -> Indicator:
    """Brown's derivative oscillator: a twice smoothed RSI, less its own average.

    Input: close. Output: a number.
    """
    check_periods(2, firstperiod=firstperiod, secondperiod=secondperiod, signalperiod=signalperiod)
    line = ema(secondperiod).of(ema(firstperiod).of(rsi(timeperiod)))
    return line - sma(signalperiod).of(line)


@built_in()
def tsi(firstperiod: int = 25, secondperiod: int = 13) -> Indicator:
    """Blau's true strength index, -100 to 100.

    Input: close. Output: a number.
    """
    check_periods(2, firstperiod=firstperiod, secondperiod=secondperiod)
    twice = ema(secondperiod).of(ema(firstperiod))
    return 100 * ratio(twice.of(mom(1)), twice.of(abs(mom(1))))


@built_in()
def imi(timeperiod: int = 14) -> Indicator:
    """Intraday momentum index, 0 to 100: the white candles' share of all the bodies.

    Inputs: open, close. Output: a number.
    """
    period, body = check_period(timeperiod, 2), close - open
    gains, moves = total(combine(max, body, 0.0), period), total(abs(body), period)
    return where(moves > 0, 100 * (gains / moves), 50.0)


@built_in()
def qstick(timeperiod: int = 10) -> Indicator:
    """Qstick: the average of close less open.

    Inputs: open, close. Output: a number.
    """
    return sma(timeperiod).of(close - open)


@built_in()
def bop() -> Indicator:
    """Balance of power, -1 to 1: close less open, as a share of the bar's range.

    Inputs: open, high, low, close. Output: a number.
    """
    return ratio(close - open, high - low)


@built_in()
def si(limitmove: float = 3.0) -> Indicator:
    """Wilder's swing index. `limitmove` is the largest move that the market allows in a bar.

    Inputs: open, high, low, close. Output: a number.
    """
    before, last_body = close.lag(), (close - open).lag()
    swing = (close - before) + (close - open) / 2 + last_body / 4
    up, down = abs(high - before), abs(low - before)
    far, near, reach = combine(max, up, down), combine(min, up, down), abs(high - low)
    span = where(far >= reach, far - near / 2, reach) + abs(last_body) / 4
    return 50 * ratio(swing, span) * (far / check_number("limitmove", limitmove, 1e-8))


@built_in()
def asi(limitmove: float = 3.0) -> Indicator:
    """Wilder's accumulative swing index: the running total of `si`.

    Inputs: open, high, low, close. Output: a number.
    """
    return accumulated(si(limitmove))


@built_in()
def wad() -> Indicator:
    """Williams' accumulation and distribution: the close's runs from the true low and high.

    Inputs: high, low, close. Output: a number.
    """
    before = close.lag()
    rise, fall = close - combine(min, low, before), close - combine(max, high, before)
    return accumulated(where(close > before, rise, where(close < before, fall, 0.0)))
