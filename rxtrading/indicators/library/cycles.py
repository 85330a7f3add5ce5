"""Ehlers' measures of the dominant cycle, by the Hilbert transform."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.conditions import where
from rxtrading.engine.define import built_in, indicator, outputs
from rxtrading.engine.expression import Indicator, close, combine
from rxtrading.engine.ring import Ring
from rxtrading.indicators.library.math_operators import bar_number
from rxtrading.indicators.library.math_transforms import sin

_LONGEST = 50
_ROUNDING = 1e-14  # of the price: a swing as small as this has no direction
# The bar at which TA-Lib starts the transform, and the bars from there to its first value.
_SHORT_START, _SHORT_WARMUP = 12, 20
_LONG_START, _LONG_WARMUP = 37, 26

_Phasor = tuple[float, float, float, float, float]
_Cycle = tuple[Ring, Ring, Ring, Ring, _Phasor, float, float]
_Mode = tuple[int, float, float, float]


def _smooth(price: Indicator) -> Indicator:
    one = price.lag()
    return (4 * price + 3 * one + 2 * one.lag() + one.lag().lag()) / 10


def _cycle(first: int) -> Indicator:
    return _homodyne().of(_smooth(close).skip(first - 3))


def _shifted(recent: Ring, gain: float) -> float:
    """Return the Hilbert transform of the last seven values: a shift of a quarter of a cycle."""
    return float(0.0962 * (recent[6] - recent[0]) + 0.5769 * (recent[4] - recent[2])) * gain


@indicator(
    start=lambda: (*(Ring(7, [0.0] * 7) for _ in range(4)), (0.0,) * 5, 0.0, 0.0),
    outputs=("inphase", "quadrature", "period"),
)
def _homodyne(state: _Cycle, price: float) -> tuple[_Cycle, tuple[float, float, float]]:
    """Track the cycle as a phasor, and measure its period by how far that turns in a bar."""
    prices, detrended, across, up, phasor, period, smooth_period = state
    gain = 0.075 * period + 0.54
    prices.push(price)
    swing = _shifted(prices, gain)
    detrended.push(swing if abs(swing) > _ROUNDING * abs(price) else 0.0)
    across.push(detrended[3])
    up.push(_shifted(detrended, gain))

    share, last_x, last_y, real, imaginary = phasor
    if share == 0 and price != 0:  # in units of the first price, so that squares fit in a float
        share = 0.2 / abs(price)
    x = share * (across[6] - _shifted(up, gain)) + 0.8 * last_x
    y = share * (up[6] + _shifted(across, gain)) + 0.8 * last_y
    real = 0.2 * (x * last_x + y * last_y) + 0.8 * real
    imaginary = 0.2 * (x * last_y - y * last_x) + 0.8 * imaginary

    turn = math.atan(imaginary / real) if real != 0 else 0.0
    measured = math.tau / turn if turn != 0 else period
    measured = max(min(measured, 1.5 * period), 0.67 * period)
    period = 0.2 * min(max(measured, 6.0), 50.0) + 0.8 * period
    smooth_period = 0.33 * period + 0.67 * smooth_period
    state = (prices, detrended, across, up, (share, x, y, real, imaginary), period, smooth_period)
    return state, (across[6], up[6], smooth_period)


@built_in()
def ht_dcperiod() -> Indicator:
    """Hilbert transform: the dominant cycle's period, in bars.

    Input: close. Output: a number.
    """
    return _cycle(_SHORT_START).period.skip(_SHORT_WARMUP)


@built_in()
def ht_phasor() -> Indicator:
    """Hilbert transform: the cycle's two components, a quarter of a turn apart.

    Input: close. Outputs: inphase, quadrature.
    """
    cycle = _cycle(_SHORT_START)
    return outputs(inphase=cycle.inphase, quadrature=cycle.quadrature).skip(_SHORT_WARMUP)


@built_in(price=True)
def mama(fastlimit: float = 0.5, slowlimit: float = 0.05) -> Indicator:
    """MESA adaptive moving average, and its slower follower: fast where the cycle's phase jumps.

    Input: close. Outputs: mama, fama.
    """
    fast = check_number("fastlimit", fastlimit, 0.01, 0.99)
    slow = check_number("slowlimit", slowlimit, 0.01, 0.99)
    cycle = _cycle(_SHORT_START)
    return _mama(fast, slow).of(x=cycle.inphase, y=cycle.quadrature).skip(_SHORT_WARMUP)


@indicator(start=(0.0, 0.0, 0.0), inputs=(close, "x", "y"), outputs=("mama", "fama"))
def _mama(
    state: tuple[float, float, float], price: float, x: float, y: float, fast: float, slow: float
) -> tuple[tuple[float, float, float], tuple[float, float]]:
    last_phase, leader, follower = state
    phase = math.degrees(math.atan(y / x)) if x != 0 else 0.0
    weight = max(fast / (last_phase - phase), slow) if last_phase - phase > 1 else fast
    leader += weight * (price - leader)
    follower += weight / 2 * (leader - follower)
    return (phase, leader, follower), (leader, follower)


@built_in()
def ht_dcphase() -> Indicator:
    """Hilbert transform: the dominant cycle's phase, from -45 to 315 degrees.

    It stands still while the price does.

    Input: close. Output: a number.
    """
    return _phase().skip(_LONG_WARMUP)


@built_in()
def ht_sine() -> Indicator:
    """Hilbert transform: the sine of the dominant cycle's phase, and of 45 degrees more.

    Input: close. Outputs: sine, leadsine.
    """
    sine, leadsine = _sines()
    return outputs(sine=sine, leadsine=leadsine).skip(_LONG_WARMUP)


def _sines() -> list[Indicator]:
    return [sin().of(combine(math.radians, _phase() + lead)) for lead in (0, 45)]


def _phase() -> Indicator:
    return _phase_over_a_period().of(close=_smooth(close), period=_cycle(_LONG_START).period)


@indicator(start=lambda: (Ring(_LONGEST, [0.0] * _LONGEST), 0.0), inputs=(close, "period"))
def _phase_over_a_period(
    state: tuple[Ring, float], price: float, period: float
) -> tuple[tuple[Ring, float], float]:
    recent, phase = state
    recent.push(price)
    length = max(int(period + 0.5), 1)
    sine, cosine = math.sin(math.tau / length), math.cos(math.tau / length)
    x, y = 0.0, 0.0
    for place in range(_LONGEST - length, _LONGEST):  # each swing is turned by its age
        x, y = x * cosine - y * sine + (recent[place] - price), x * sine + y * cosine
    if abs(x) + abs(y) > _ROUNDING * length * abs(price):
        angle = math.degrees(math.atan2(y, x))
        # A quarter of a turn makes it a sine's phase, and one bar more makes up for the smoothing.
        phase = (angle + 360 if angle < -90 else angle) + 90 + 360 / period
        phase = phase - 360 if phase > 315 else phase
    return (recent, phase), phase


@built_in(price=True)
def ht_trendline() -> Indicator:
    """Hilbert transform: the instantaneous trendline, which is the mean over one cycle.

    Input: close. Output: a number.
    """
    return _trendline().skip(_LONG_START + _LONG_WARMUP - 3)


def _trendline() -> Indicator:
    period = where(bar_number() >= _LONG_START, _cycle(_LONG_START).period, 0.0)
    return _smooth(_mean_over_a_period().of(period=period))


@indicator(start=lambda: Ring(_LONGEST), inputs=(close, "period"))
def _mean_over_a_period(recent: Ring, price: float, period: float) -> tuple[Ring, float]:
    recent.push(price)
    length = max(min(int(period + 0.5), len(recent)), 1)
    return recent, mean_of_newest(recent, length)


def mean_of_newest(recent: Ring, count: int) -> float:
    """Return the mean of the newest values, without `sum`, whose rounding depends on Python."""
    newest: float = recent[-1]
    total = 0.0
    for age in range(count):
        total += recent[-1 - age] - newest
    return newest + total / count


@built_in()
def ht_trendmode() -> Indicator:
    """Hilbert transform: 1 while the price trends, and 0 while it cycles.

    Input: close. Output: a whole number.
    """
    sine, leadsine = _sines()
    trend = _trendline()
    trending = _trending().of(
        sine=sine, leadsine=leadsine, phase=_phase(), period=_cycle(_LONG_START).period
    )
    runs_away = (trend != 0) & (abs(_smooth(close) - trend) >= 0.015 * abs(trend))
    return where(trending | runs_away, 1, 0).skip(_LONG_WARMUP)


@indicator(start=(0, 0.0, 0.0, 0.0), inputs=("sine", "leadsine", "phase", "period"))
def _trending(
    state: _Mode, sine: float, leadsine: float, phase: float, period: float
) -> tuple[_Mode, bool]:
    """Test that the sines have not crossed for half a cycle, and the phase is out of step."""
    bars, last_sine, last_leadsine, last_phase = state
    rose = sine > leadsine and last_sine <= last_leadsine
    fell = sine < leadsine and last_sine >= last_leadsine
    bars = 1 if rose or fell else min(bars + 1, _LONGEST)
    in_step = 0.67 * 360 / period < phase - last_phase < 1.5 * 360 / period
    return (bars, sine, leadsine, phase), bars >= period / 2 and not in_step
