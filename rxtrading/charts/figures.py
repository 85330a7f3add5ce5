"""Numbers and times, short enough for a cell or a label."""

import math
from datetime import UTC, timedelta

from rxtrading.core.time import EPOCH, SECOND, parse_zone

NOTHING = "–"


def price(value: float) -> str:
    """Format a price in nine characters at most, with more decimals for small values.

    >>> price(1276.091), price(0.51234), price(3e12), price(math.nan)
    ('1,276.09', '0.5123', '3e+12', '–')
    """
    size = abs(value)
    if math.isnan(value):
        return NOTHING
    if size >= 1e7 or 0 < size < 0.001:
        return f"{value:.3g}"
    return f"{value:,.{0 if size >= 1e5 else 2 if size >= 10 or not size else 4}f}"


def amount(value: float) -> str:
    """Format a volume or a count, with a suffix if it is large.

    >>> amount(950), amount(12_345), amount(2e7)
    ('950', '12.3k', '20.0M')
    """
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e4, "k"):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):.1f}{suffix}"
    return f"{value:,.0f}"


def moment(time: float, timezone: str | None, form: str = "%H:%M") -> str:
    """Format a time in nanoseconds on the clock of `timezone`."""
    instant = EPOCH + timedelta(seconds=time / SECOND)  # Windows has no negative timestamps
    return instant.astimezone(parse_zone(timezone) or UTC).strftime(form)
