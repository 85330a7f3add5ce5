"""An exchange's trading day, cut into numbered slices."""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from rxtrading.core.errors import ParameterError
from rxtrading.core.hours import parse_hours
from rxtrading.core.time import (
    MINUTE,
    SECOND,
    Duration,
    format_duration,
    parse_duration,
    parse_zone,
)


class TradingDay(NamedTuple):
    """A date on the exchange's clock. Its hours hold `open` and not `close`."""

    date: date
    open: int
    close: int


class TradingHours:
    """The same hours every day, on the clock of `timezone`.

    >>> hours = TradingHours("09:30-16:00", "America/New_York", "1min")
    >>> day = hours.day_of(1_730_467_800 * SECOND)
    >>> str(day.date), (day.close - day.open) // hours.width
    ('2024-11-01', 390)
    """

    def __init__(self, hours: str, timezone: str | None, slice: Duration) -> None:
        try:
            (span,) = parse_hours(str(hours))
        except (ParameterError, ValueError):
            span = -1, -1
        if span[0] < 0:
            raise ParameterError(
                "hours must be an opening and a later closing time of one day, "
                f"such as 09:30-16:00, not {hours!r}"
            )
        opens, closes = (edge // MINUTE for edge in span)
        self._open, self._close = timedelta(minutes=opens), timedelta(minutes=closes)
        self._zone = parse_zone(timezone) or UTC
        self.width = parse_duration(slice, "slice")
        if self.width < SECOND:
            raise ParameterError(f"slice must be at least 1s, not {slice!r}")
        self.settings = {
            "hours": "{:02}:{:02}-{:02}:{:02}".format(*divmod(opens, 60), *divmod(closes, 60)),
            "timezone": timezone or "UTC",
            "slice": format_duration(self.width),
        }
        """The arguments, spelled the same however they were given."""

    def day_of(self, time: int) -> TradingDay:
        """The day on whose date `time` falls, be it within its hours or not."""
        day = datetime.fromtimestamp(time // SECOND, self._zone).date()
        midnight = datetime(day.year, day.month, day.day, tzinfo=self._zone)
        opens, closes = (midnight + self._open).timestamp(), (midnight + self._close).timestamp()
        return TradingDay(day, int(opens) * SECOND, int(closes) * SECOND)
