"""The width of a file's bars: telling it from their stamps, and the start and end that it gives."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.errors import ParameterError
from rxtrading.core.symbols import Codes
from rxtrading.core.time import DAY, HOUR, Duration
from rxtrading.core.timetable import Times, Width, parse_width

_CALENDAR = {"1w": (4, 6, 8), "1mo": (25, 27, 34)}  # days between stamps: least, and the usual


class Stamping(NamedTuple):
    """What the first stamps show of how bars are stamped, beside their width."""

    has_short_bars: bool = False
    weekday: int = 0
    label: str | None = None
    """It holds where none is given."""


def bar_width(text: Duration) -> Width:
    """Return the width of a file's bars, which cannot be several weeks or months."""
    width = parse_width(text, "width")
    if isinstance(width, str) and width not in _CALENDAR:
        raise ParameterError(f"width must be a duration such as 5min, or 1w or 1mo, not {text!r}")
    return width


def is_of_days(width: Width | None) -> bool:
    return isinstance(width, str) or (width is not None and width % DAY == 0)


def are_dates(stamps: Times, zone: str | None) -> NDArray[np.bool_]:
    at_midnight: NDArray[np.bool_] = (stamps + clock_of(zone).offsets_at(stamps)) % DAY == 0
    return at_midnight


def tell_width(codes: Codes, stamps: Times, dates: bool) -> Width | None:
    """The least gap or, for `dates`, a day, a week or a month. `None` if the gaps leave it open.

    It is the commonest gap where the shorter ones come at the same times each day.
    """
    order = np.lexsort((stamps, codes))
    gaps, owners = np.diff(stamps[order]), codes[order]
    real = (gaps != 0) & (np.diff(owners) == 0)
    if not real.any():
        return None
    gaps, owners, stamps = gaps[real], owners[1:][real], stamps[order][1:][real]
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
    prevails = 3 * counts[usual] > 2 * len(gaps)
    # A lone day shows no habit, but sessions do begin within an hour.
    is_a_session = prevails and lengths[usual] >= HOUR and np.ptp(stamps) < DAY
    may_be_cut = usual and 2 * lengths[usual] <= DAY
    if may_be_cut and (is_a_session or _come_daily(stamps, gaps < lengths[usual])):
        return int(lengths[usual])
    stray = usual and counts[usual] >= 20 and prevails
    return None if stray or lengths[usual] % least else least


def _come_daily(stamps: Times, short: NDArray[np.bool_]) -> bool:
    """Whether the `short` gaps come at a few times of day, but for the odd half day.

    Summer time may move them on UTC's clock, so a quarter of the days is enough.
    """
    days = len(np.unique(stamps // DAY))
    _, counts = np.unique(np.unique(stamps[short]) % DAY, return_counts=True)
    daily = counts[counts >= max(2, days / 4)]
    return bool(len(daily) <= 8 and daily.sum() >= 0.75 * counts.sum())


def least_gap(width: Width | None) -> int:
    """Stamps that are closer than this show that the width was told wrongly."""
    return width - HOUR * (width >= DAY) if isinstance(width, int) else 1


def bounds(
    stamps: Times, width: Width, label: str, zone: str | None, weekday: int = 0
) -> tuple[Times, Times]:
    """The starts and ends of bars. Days, weeks and months go by the zone's clock.

    `weekday` is the first day of the weeks that are stamped at their start, with Monday as 0.
    """
    ahead = label == "start"
    if isinstance(width, int) and (width % DAY or zone is None):
        return (stamps, stamps + width) if ahead else (stamps - width, stamps)
    clock = clock_of(zone)
    offsets = clock.offsets_at(stamps)
    days = _nearest_days(stamps + offsets)

    def on(others: Times) -> Times:
        moved: Times = stamps + (others - days) * DAY
        moved += offsets - clock.offsets_at(moved + offsets - clock.offsets_at(moved))
        return moved

    if isinstance(width, int):
        return (stamps, on(days + width // DAY)) if ahead else (on(days - width // DAY), stamps)
    if ahead:
        return stamps, on(_first_days(days, width, weekday, later=1))
    # A stamp within a week or a month is its last trading day, which is part of the bar.
    return on(_first_days(days - 1, width)), on(days + (days != _first_days(days, width)))


def periods_of(starts: Times, width: str, zone: str | None, weekday: int) -> Times:
    """The first day of the week or month in which each bar starts."""
    return _first_days(_days(starts, zone), width, weekday)


def usual_weekday(stamps: Times, zone: str | None) -> int:
    """A holiday may put a week's stamp on a later day than the others'."""
    days = _days(stamps, zone)
    return int(np.bincount((days + 3) % 7).argmax())


def seem_last_days(stamps: Times, width: str, zone: str | None) -> bool:
    """Whether most weeks are stamped on a Friday, or most months near their end."""
    days = _days(stamps, zone)
    into = days - _first_days(days, width)
    return bool(np.mean(into == 4 if width == "1w" else into >= 24) > 0.5)


def _days(stamps: Times, zone: str | None) -> Times:
    return _nearest_days(stamps + clock_of(zone).offsets_at(stamps))


def _nearest_days(readings: Times) -> Times:
    """Midnight in another zone is near enough."""
    return (readings + DAY // 2) // DAY


def _first_days(days: Times, width: str, weekday: int = 0, later: int = 0) -> Times:
    """Of the weeks or months that these days are in, or of `later` ones."""
    if width == "1w":
        return days - (days + 3 - weekday) % 7 + 7 * later  # day 0 is a Thursday
    months = days.astype("datetime64[D]").astype("datetime64[M]") + later
    return np.asarray(months.astype("datetime64[D]"), np.int64)
