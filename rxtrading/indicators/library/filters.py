"""Ehlers' Swiss Army knife: one recursive filter, set to pass the slow, the fast or a band."""

import math

from rxtrading.core.errors import check_number
from rxtrading.engine.define import built_in, indicator
from rxtrading.engine.expression import Indicator
from rxtrading.indicators.library.parameters import check_period

_Memory = tuple[bool, float, float, float, float]


@built_in(price=True)
def swak_gauss(timeperiod: int = 20) -> Indicator:
    """Swiss Army knife Gaussian filter: smooths away cycles shorter than the period.

    Input: close. Output: a number.
    """
    alpha = _two_pole_alpha(timeperiod)
    return _filter(alpha**2, 0.0, 0.0, 2 * (1 - alpha), -((1 - alpha) ** 2), 1.0)


@built_in(price=True)
def swak_butter(timeperiod: int = 20) -> Indicator:
    """Swiss Army knife Butterworth filter: smooths away cycles shorter than the period.

    Input: close. Output: a number.
    """
    alpha = _two_pole_alpha(timeperiod)
    return _filter(alpha**2 / 4, 2.0, 1.0, 2 * (1 - alpha), -((1 - alpha) ** 2), 1.0)


@built_in()
def swak_hp(timeperiod: int = 20) -> Indicator:
    """Swiss Army knife high-pass filter: takes out the trend, and cycles longer than the period.

    Input: close. Output: a number.
    """
    angle = math.tau / check_period(timeperiod, 5)
    alpha = (math.cos(angle) + math.sin(angle) - 1) / math.cos(angle)
    return _filter(1 - alpha / 2, -1.0, 0.0, 1 - alpha, 0.0, 0.0)


@built_in()
def swak_2php(timeperiod: int = 20) -> Indicator:
    """Swiss Army knife two-pole high-pass filter: as `swak_hp`, with a sharper edge.

    Input: close. Output: a number.
    """
    alpha = _two_pole_alpha(timeperiod)
    return _filter((1 - alpha / 2) ** 2, -2.0, 1.0, 2 * (1 - alpha), -((1 - alpha) ** 2), 0.0)


@built_in()
def swak_bp(timeperiod: int = 20, delta: float = 0.1) -> Indicator:
    """Swiss Army knife band-pass filter: keeps cycles within a share `delta` of the period.

    Input: close. Output: a number.
    """
    angle = math.tau / check_period(timeperiod, 5)
    width = 2 * angle * check_number("delta", delta, 0.05, 0.5)
    alpha = (1 - math.sin(width)) / math.cos(width)
    return _filter((1 - alpha) / 2, 0.0, -1.0, math.cos(angle) * (1 + alpha), -alpha, 0.0)


def _two_pole_alpha(timeperiod: int) -> float:
    beta = 2.415 * (1 - math.cos(math.tau / check_period(timeperiod, 2)))
    return math.sqrt(beta**2 + 2 * beta) - beta


@indicator(start=(False, 0.0, 0.0, 0.0, 0.0))
def _filter(
    state: _Memory, x: float, gain: float, b1: float, b2: float, a1: float, a2: float, flat: float
) -> tuple[_Memory, float]:
    """Filter as if the first price had always been there. `flat` is the gain for a constant."""
    started, x1, x2, y1, y2 = state
    if not started:
        x1, x2, y1, y2 = x, x, flat * x, flat * x
    y = gain * (x + b1 * x1 + b2 * x2) + a2 * y2 + a1 * y1
    return (True, x, x1, y, y1), y
