"""Whether a column holds times of day, which a column of dates alone then needs."""

import re
from collections.abc import Iterable

_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d([.,]\d+)?)?( ?[A-Za-z+-][\w/:+-]*)?")


def are_clock_times(values: Iterable[object]) -> bool:
    """Whether there are values, and each is a time of day, as text or as a `datetime.time`.

    >>> are_clock_times(["9:30", None, "4:00:00 PM"]), are_clock_times(["2:1", "3:2"])
    (True, False)
    """
    cells = [str(value) for value in values if value is not None]
    return bool(cells) and all(map(_CLOCK.fullmatch, cells))
