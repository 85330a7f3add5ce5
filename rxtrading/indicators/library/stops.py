"""Lines that trail the price, and the turns at which it breaks them."""

from rxtrading.core.errors import check_number
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, high, low
from rxtrading.indicators.library.parameters import check_period
from rxtrading.indicators.library.volatility import atr
from rxtrading.indicators.library.windows import highest, lowest

_Stop = tuple[int, float, float, float, float, float]
_Leg = tuple[int, int, float, int]


@built_in(price=True)
def cksp(timeperiod: int = 10, multiplier: float = 1.0, stopperiod: int = 9) -> Indicator:
    """Chande and Kroll's stops: some true ranges under the highest high and over the lowest low.

    Inputs: high, low, close. Outputs: highstop, lowstop.
    """
    period, span = check_period(timeperiod, 2), check_period(stopperiod, 1, "stopperiod")
    distance = check_number("multiplier", multiplier, 0) * atr(period)
    return outputs(
        highstop=highest(highest(high, period) - distance, span),
        lowstop=lowest(lowest(low, period) + distance, span),
    )


@built_in()
def sarext(
    startvalue: float = 0.0,
    offsetonreverse: float = 0.0,
    accelerationinitlong: float = 0.02,
    accelerationlong: float = 0.02,
    accelerationmaxlong: float = 0.2,
    accelerationinitshort: float = 0.02,
    accelerationshort: float = 0.02,
    accelerationmaxshort: float = 0.2,
) -> Indicator:
    """Parabolic stop and reverse, with settings for each side. It is negative while short.

    `startvalue` is the first stop, negative to start short, or 0 to let the first bars choose.
    `offsetonreverse` moves a new stop further away, by that share of itself.

    Inputs: high, low. Output: a number.
    """
    return _sarext(
        check_number("startvalue", startvalue),
        check_number("offsetonreverse", offsetonreverse, 0),
        check_number("accelerationinitlong", accelerationinitlong, 0),
        check_number("accelerationlong", accelerationlong, 0),
        check_number("accelerationmaxlong", accelerationmaxlong, 0),
        check_number("accelerationinitshort", accelerationinitshort, 0),
        check_number("accelerationshort", accelerationshort, 0),
        check_number("accelerationmaxshort", accelerationmaxshort, 0),
    )


@indicator(start=(0, 0.0, 0.0, 0.0, 0.0, 0.0), inputs=(high, low))
def _sarext(
    state: _Stop,
    high: float,
    low: float,
    start: float,
    offset: float,
    long_first: float,
    long_step: float,
    long_most: float,
    short_first: float,
    short_step: float,
    short_most: float,
) -> tuple[_Stop, float | None]:
    side, stop, extreme, speed, last_high, last_low = state  # side: 1 long, -1 short
    if side == 0:
        return (2, stop, extreme, speed, high, low), None
    if side == 2:  # the second bar chooses the first side
        falls = last_low - low > max(high - last_high, 0.0)
        if start < 0 or (start == 0 and falls):
            side, stop, extreme, speed = -1, last_high, low, short_first
        else:
            side, stop, extreme, speed = 1, last_low, high, long_first
        stop = abs(start) if start != 0 else stop
        last_high, last_low = high, low

    top, bottom = max(high, last_high), min(low, last_low)
    if side == 1 and low <= stop:
        side, stop, extreme, speed = -1, max(extreme, top) * (1 + offset), low, short_first
    elif side == -1 and high >= stop:
        side, stop, extreme, speed = 1, min(extreme, bottom) * (1 - offset), high, long_first
    elif side == 1 and high > extreme:
        extreme, speed = high, speed + long_step
    elif side == -1 and low < extreme:
        extreme, speed = low, speed + short_step
    speed = min(speed, long_most if side == 1 else short_most)
    following = stop + speed * (extreme - stop)
    following = min(following, bottom) if side == 1 else max(following, top)
    return (side, following, extreme, speed, high, low), side * stop


@built_in(price=("zigzag",))
def zigzag(sensitivity: float = 5.0, mintrendlength: int = 1) -> Indicator:
    """Zig zag: the extreme of the present swing, its direction, and that extreme's bar from 0.

    A swing ends with a move of `sensitivity` percent against it. These are the values as they
    stood on each bar, not the line that charts redraw with hindsight.

    Inputs: high, low. Outputs: zigzag, trend, pivotidx.
    """
    share = check_number("sensitivity", sensitivity, 0, 100) / 100
    return _zigzag(share, check_period(mintrendlength, 1, "mintrendlength"))


@indicator(
    start=(0, -1, 0.0, 0),
    inputs=(high, low),
    warmup=lambda length: length,
    outputs=("zigzag", "trend", "pivotidx"),
)
def _zigzag(
    state: _Leg, high: float, low: float, share: float, length: int
) -> tuple[_Leg, tuple[float, int, int]]:
    place, trend, extreme, pivot = state
    may_turn = place - pivot >= length
    if trend < 0 and may_turn and high >= extreme * (1 + share):
        trend, extreme, pivot = 1, high, place
    elif trend > 0 and may_turn and low <= extreme * (1 - share):
        trend, extreme, pivot = -1, low, place
    elif trend > 0 and high >= extreme:
        extreme, pivot = high, place
    elif place == 0 or (trend < 0 and low <= extreme):
        extreme, pivot = low, place
    return (place + 1, trend, extreme, pivot), (extreme, trend, pivot)
