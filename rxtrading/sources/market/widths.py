"""The width of a file's bars: telling it from their stamps, and the start and end that it gives."""

import numpy as np
from numpy.typing import NDArray

from rxtrading.model.clock import clock_of
from rxtrading.model.symbols import Codes
from rxtrading.model.time import DAY, HOUR, Duration, format_duration, parse_duration

Times = NDArray[np.int64]
Width = int | str
"""Nanoseconds, or `1w` or `1mo`."""

_CALENDAR = {"1w": (4, 6, 8), "1mo": (25, 27, 34)}  # days between stamps: least, and the usual


def parse_width(width: Duration) -> Width:
    return str(width) if width in ("1w", "1mo") else parse_duration(width, "width")


def format_width(width: Width) -> str:
    return width if isinstance(width, str) else format_duration(width)


def is_of_days(width: Width | None) -> bool:
    return isinstance(width, str) or (width is not None and width % DAY == 0)


def gaps_between(codes: Codes, stamps: Times) -> Times:
    """From each stamp to the same symbol's next."""
    order = np.argsort(codes, kind="stable")
    gaps: Times = np.diff(stamps[order])[np.diff(codes[order]) == 0]
    return gaps


def are_dates(stamps: Times, zone: str | None) -> NDArray[np.bool_]:
    at_midnight: NDArray[np.bool_] = (stamps + clock_of(zone).offsets_at(stamps)) % DAY == 0
    return at_midnight


def tell_width(codes: Codes, stamps: Times, dates: bool) -> Width | None:
    """The least gap or, for `dates`, a day, a week or a month. `None` if the gaps leave it open."""
    order = np.lexsort((stamps, codes))
    gaps, owners = np.diff(stamps[order]), codes[order]
    real = (gaps != 0) & (np.diff(owners) == 0)
    if not real.any():
        return None
    gaps, owners = gaps[real], owners[1:][real]
    least = int(gaps.min())
    if dates or least >= DAY - HOUR:  # a day may be an hour short, when the clocks change
        days = (gaps + DAY // 2) // DAY
        # A symbol's last gap may be that to a period which was still open when the file was made.
        closed = days[:-1][np.diff(owners) == 0]
        closed = closed if len(closed) > 1 else days
        for width, (shortest, low, high) in _CALENDAR.items():
            if low <= np.sort(closed)[len(closed) // 2] <= high and closed.min() >= shortest:
                return width
        return DAY if days.min() <= 4 else None
    lengths, counts = np.unique(gaps, return_counts=True)
    usual = counts.argmax()
    stray = usual and counts[usual] >= 20 and 3 * counts[usual] > 2 * len(gaps)
    return None if stray or lengths[usual] % least else least


def least_gap(width: Width | None) -> int:
    """Stamps that are closer than this show that the width was told wrongly."""
    return width - HOUR * (width >= DAY) if isinstance(width, int) else 1


def bounds(stamps: Times, width: Width, label: str, zone: str | None) -> tuple[Times, Times]:
    """The starts and ends of bars. Days, weeks and months go by the zone's clock."""
    ahead = label == "start"
    if isinstance(width, int) and (width % DAY or zone is None):
        return (stamps, stamps + width) if ahead else (stamps - width, stamps)
    clock = clock_of(zone)
    offsets = clock.offsets_at(stamps)
    days = (stamps + offsets + DAY // 2) // DAY  # midnight in another zone is near enough

    def on(others: Times) -> Times:
        moved: Times = stamps + (others - days) * DAY
        moved += offsets - clock.offsets_at(moved + offsets - clock.offsets_at(moved))
        return moved

    if isinstance(width, int):
        return (stamps, on(days + width // DAY)) if ahead else (on(days - width // DAY), stamps)
    if ahead:
        return stamps, on(days + 7 if width == "1w" else _first_days(days, width, later=1))
    # A stamp within a week or a month is its last trading day, which is part of the bar.
    return on(_first_days(days - 1, width)), on(days + (days != _first_days(days, width)))


def seem_last_days(stamps: Times, width: Width | None) -> bool:
    """Whether most weeks are stamped on a Friday, or most months near their end."""
    if not isinstance(width, str):
        return False
    days = (stamps + DAY // 2) // DAY
    into = days - _first_days(days, width)
    return bool(np.mean(into == 4 if width == "1w" else into >= 24) > 0.5)


def _first_days(days: Times, width: str, later: int = 0) -> Times:
    """Of the weeks or months that these days are in, or of `later` ones."""
    if width == "1w":
        return days - (days + 3) % 7 + 7 * later  # day 0 is a Thursday
    months = days.astype("datetime64[D]").astype("datetime64[M]") + later
    return np.asarray(months.astype("datetime64[D]"), np.int64)
