"""Numbers and times, short enough for a cell."""

import math

from rxtrading.charts.figures import NOTHING, moment, price
from rxtrading.console.canvas import FAINT, FALLING, RISING, Span
from rxtrading.core.time import HOUR


def percent(share: float, decimals: int = 2) -> Span:
    """Format a share as a signed percentage, in the colour of its direction."""
    if not math.isfinite(share):
        return NOTHING, FAINT
    text = f"{share:+.{decimals}%}" if abs(share) < 1 else f"{share * 100:+.3g}%"
    return text, RISING if share > 0 else FALLING if share < 0 else ""


def signed(money: float) -> Span:
    """Format a gain or a loss, in its colour."""
    if not money or math.isnan(money):
        return price(money), ""
    size = f"{abs(money):.2f}" if abs(money) < 10 else price(abs(money))
    return ("+" + size, RISING) if money > 0 else ("-" + size, FALLING)


def recent(time: float, now: float | None, timezone: str | None) -> str:
    """Format the time of day, or the date if a time alone would be mistaken for today's.

    >>> recent(9 * HOUR, 23 * HOUR, None), recent(9 * HOUR, 34 * HOUR, None)
    ('09:00', '01Jan')
    """
    day = moment(time, timezone, "%d%b")
    old = now is not None and now - time > 12 * HOUR and day != moment(now, timezone, "%d%b")
    return day if old else moment(time, timezone)
