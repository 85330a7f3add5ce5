"""Measures of a trend's strength and direction, and stops that mark its end."""

from rxtrading.core.errors import check_number
from rxtrading.engine.define import built_in, in_phase, indicator, outputs
from rxtrading.engine.expression import Indicator, close, combine, high, low
from rxtrading.indicators.library import sliding
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.prices import medprice, mom, ratio
from rxtrading.indicators.library.volatility import atr, trange
from rxtrading.indicators.library.windows import windowed

_Running = tuple[int, float]
_Stop = tuple[int, float, float, float, float, float]
_Bands = tuple[int, float, float, float]


def _moves(high: Indicator, low: Indicator) -> tuple[Indicator, Indicator]:
    """Return how far the high has risen, and how far the low has fallen."""
    return mom(1).of(high), -mom(1).of(low)


# State of version 1 has these once for both directions, so no built-in may have to copy them.
_rise, _fall = _moves(*in_phase(high, low, close)[:2])


@built_in()
def plus_di(timeperiod: int = 14) -> Indicator:
    """Plus directional indicator, 0 to 100.

    As in TA-Lib, a period of 1 gives a fraction, not a percentage.

    Inputs: high, low, close. Output: a number.
    """
    return _directional(_rise, _fall, check_period(timeperiod))


@built_in()
def minus_di(timeperiod: int = 14) -> Indicator:
    """Minus directional indicator, 0 to 100.

    As in TA-Lib, a period of 1 gives a fraction, not a percentage.

    Inputs: high, low, close. Output: a number.
    """
    return _directional(_fall, _rise, check_period(timeperiod))


@built_in()
def adx(timeperiod: int = 14) -> Indicator:
    """Average directional index, 0 to 100.

    How strong the trend is, whichever way it runs.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return _adx(period).of(plus_di(period), minus_di(period))


def _directional(move: Indicator, opposite: Indicator, period: int) -> Indicator:
    movement, smooth = combine(_movement, move, opposite), _wilder_sum(period)
    return (100 if period > 1 else 1) * ratio(smooth.of(movement), smooth.of(trange()))


def _movement(move: float, opposite: float) -> float:
    return move if move > 0 and move > opposite else 0.0


@indicator(start=(1, 0.0))
def _wilder_sum(state: _Running, value: float, period: int) -> tuple[_Running, float | None]:
    count, total = state
    if count < period:
        return (count + 1, total + value), None
    total = total - total / period + value
    return (count, total), total


@indicator(start=(0, 0.0), inputs=("plus", "minus"))
def _adx(state: _Running, plus: float, minus: float, period: int) -> tuple[_Running, float | None]:
    seen, average = state
    count = min(seen + 1, period)
    if plus + minus > 0:
        average += (100 * abs(plus - minus) / (plus + minus) - average) / count
    elif seen < period:  # no direction counts as 0 in the first mean, and is passed over later
        average -= average / count
    return (count, average), average if count == period else None


@built_in()
def aroon(timeperiod: int = 14) -> Indicator:
    """How recent the low and high are, 0 to 100.

    Inputs: high, low. Outputs: down, up.
    """
    period, place = check_period(timeperiod, 2), _place().of(high)

    def recency(line: Indicator) -> Indicator:
        placed = combine(_pair, line, place)  # so that of equal peaks, the latest counts
        peak = windowed("max", sliding.MAX_OF_PAIRS, period + 1, placed)
        return combine(_recency, peak, place, period)

    return outputs(down=recency(-low), up=recency(high))


@indicator(start=0)
def _place(seen: int, _: float) -> tuple[int, int]:
    return seen + 1, seen


def _pair(value: float, place: int) -> tuple[float, int]:
    return value, place


def _recency(peak: tuple[float, int], place: int, period: int) -> float:
    return 100 * (period - (place - peak[1])) / period


@built_in(price=True)
def sar(acceleration: float = 0.02, maximum: float = 0.2) -> Indicator:
    """Parabolic stop and reverse.

    A stop that trails the price, faster with each new extreme, and changes side when hit.

    Inputs: high, low. Output: a number.
    """
    most = check_number("maximum", maximum, 0)
    return _sar(min(check_number("acceleration", acceleration, 0), most), most)


@indicator(start=(0, 0.0, 0.0, 0.0, 0.0, 0.0), inputs=(high, low))
def _sar(
    state: _Stop, high: float, low: float, step: float, most: float
) -> tuple[_Stop, float | None]:
    side, stop, extreme, speed, last_high, last_low = state  # side: 1 long, -1 short
    if side == 0:
        return (2, stop, extreme, step, high, low), None
    if side == 2:  # the second bar chooses the first side
        if last_low - low > max(high - last_high, 0.0):
            side, stop, extreme = -1, last_high, low
        else:
            side, stop, extreme = 1, last_low, high
        last_high, last_low = high, low

    top, bottom = max(high, last_high), min(low, last_low)
    if side == 1 and low <= stop:
        side, stop, extreme, speed = -1, max(extreme, top), low, step
    elif side == -1 and high >= stop:
        side, stop, extreme, speed = 1, min(extreme, bottom), high, step
    elif high > extreme if side == 1 else low < extreme:
        extreme, speed = high if side == 1 else low, min(speed + step, most)
    following = stop + speed * (extreme - stop)
    following = min(following, bottom) if side == 1 else max(following, top)
    return (side, following, extreme, speed, high, low), stop


@built_in(price=["supertrend"])
def supertrend(timeperiod: int = 10, multiplier: float = 3.0) -> Indicator:
    """Trailing stop, and the trend: 1 or -1.

    The stop is `multiplier` average true ranges from the bar's middle.

    Inputs: high, low, close. Outputs: supertrend, trend.
    """
    width = check_number("multiplier", multiplier, 0) * atr(check_period(timeperiod, 2))
    middle = medprice()
    return _supertrend().of(upper=middle + width, lower=middle - width)


@indicator(
    start=(0, 0.0, 0.0, 0.0), inputs=(close, "upper", "lower"), outputs=("supertrend", "trend")
)
def _supertrend(
    state: _Bands, close: float, upper: float, lower: float
) -> tuple[_Bands, tuple[float, float]]:
    trend, before, last_upper, last_lower = state
    if trend == 0:
        trend = 1
    else:
        # A band only tightens, until a close beyond it lets it go.
        upper = upper if before > last_upper else min(upper, last_upper)
        lower = lower if before < last_lower else max(lower, last_lower)
        if close < lower if trend == 1 else close > upper:
            trend = -trend
    return (trend, close, upper, lower), (lower if trend == 1 else upper, float(trend))


@built_in()
def plus_dm(timeperiod: int = 14) -> Indicator:
    """Plus directional movement: Wilder's running sum of the rises in the high.

    Inputs: high, low. Output: a number.
    """
    return _summed(check_period(timeperiod)).of(combine(_movement, *_moves(high, low)))


@built_in()
def minus_dm(timeperiod: int = 14) -> Indicator:
    """Minus directional movement: Wilder's running sum of the falls in the low.

    Inputs: high, low. Output: a number.
    """
    return _summed(check_period(timeperiod)).of(combine(_movement, *_moves(high, low)[::-1]))


@indicator(start=(1, 0.0), warmup=lambda period: max(period - 2, 0))
def _summed(state: _Running, value: float, period: int) -> tuple[_Running, float]:
    count, total = state
    total = total + value if count < period else total - total / period + value
    return (min(count + 1, period), total), total


@built_in()
def dx(timeperiod: int = 14) -> Indicator:
    """Directional movement index, 0 to 100: what `adx` averages.

    Inputs: high, low, close. Output: a number.
    """
    period = check_period(timeperiod, 2)
    return _dx().of(plus=plus_di(period), minus=minus_di(period))


@indicator(start=0.0, inputs=("plus", "minus"))
def _dx(index: float, plus: float, minus: float) -> tuple[float, float]:
    if plus + minus > 0:
        index = 100 * abs(plus - minus) / (plus + minus)
    return index, index


@built_in()
def adxr(timeperiod: int = 14) -> Indicator:
    """Average directional index rating, 0 to 100: the mean of `adx` now and a period ago.

    Inputs: high, low, close. Output: a number.
    """
    index = adx(timeperiod)
    return (index + index.lag(timeperiod - 1)) / 2


@built_in()
def aroonosc(timeperiod: int = 14) -> Indicator:
    """Aroon oscillator, -100 to 100: how much more recent the high is than the low.

    Inputs: high, low. Output: a number.
    """
    lines = aroon(timeperiod)
    return lines.up - lines.down
