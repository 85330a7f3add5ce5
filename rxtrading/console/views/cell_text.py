"""Numbers and times, short enough for a cell."""

import math

from rxtrading.charts.figures import NOTHING, moment
from rxtrading.console.canvas import FAINT, FALLING, RISING, Span
from rxtrading.core.time import HOUR


def percent(share: float, decimals: int = 2) -> Span:
    """Format a share as a signed percentage, in the colour of its direction."""
    if not math.isfinite(share):
        return NOTHING, FAINT
    text = f"{share:+.{decimals}%}" if abs(share) < 1 else f"{share * 100:+.3g}%"
    return text, RISING if share > 0 else FALLING if share < 0 else ""


def share(value: float, decimals: int = 1) -> str:
    """Format a share of a whole.

    >>> share(-0.25), share(-1e-9), share(math.nan)
    ('-25.0%', '0.0%', '–')
    """
    return f"{value:z,.{decimals}%}" if math.isfinite(value) else NOTHING


def money(value: float) -> str:
    """Format a sum of money, with all its digits up to a thousand million.

    >>> money(1234.5), money(-1e-9), money(12_345_678.9), money(3e12)
    ('1,234.50', '0.00', '12,345,679', '3,000.0G')
    """
    if math.isnan(value):
        return NOTHING
    if abs(value) >= 1e9:
        return f"{value / 1e9:,.1f}G"
    return f"{value:z,.{0 if abs(value) >= 1e5 else 2}f}"


def signed(gain: float) -> Span:
    """Format a gain or a loss, in its colour."""
    if not gain or math.isnan(gain):
        return money(gain), ""
    return ("+" + money(gain), RISING) if gain > 0 else ("-" + money(-gain), FALLING)


def recent(time: float, now: float | None, timezone: str | None) -> str:
    """Format the time of day, or the date if a time alone would be mistaken for today's.

    >>> recent(9 * HOUR, 23 * HOUR, None), recent(9 * HOUR, 34 * HOUR, None)
    ('09:00', '01Jan')
    """
    day = moment(time, timezone, "%d%b")
    old = now is not None and now - time > 12 * HOUR and day != moment(now, timezone, "%d%b")
    return day if old else moment(time, timezone)
