"""The slices of the trading day, and the shares that each sector's orders add up to in them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import count, takewhile
from typing import Any, NamedTuple

from rxtrading.apps.sectors.records import Order
from rxtrading.apps.sectors.renames import Rename, renamed
from rxtrading.apps.sectors.resends import SeenOrders, key_of
from rxtrading.core.columns import Burst, Columns, part_of
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.hours import parse_hours
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage
from rxtrading.core.text import describe_call
from rxtrading.core.time import (
    HOUR,
    MINUTE,
    SECOND,
    Duration,
    format_duration,
    format_time,
    parse_duration,
    parse_zone,
)

_MAX_UNMAPPED_WARNINGS = 5


class TradingDay(NamedTuple):
    """A date on the exchange's clock, with its hours from `open` to just before `close`."""

    date: date
    open: int
    close: int


_NO_DAY = TradingDay(date.min, 0, 0)


class TradingHours:
    """Trading hours that are the same every day, on the clock of `timezone`.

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
        """Return the day on whose date `time` falls, whether or not it is within the hours."""
        day = datetime.fromtimestamp(time // SECOND, self._zone).date()
        midnight = datetime(day.year, day.month, day.day, tzinfo=self._zone)
        opens, closes = (midnight + self._open).timestamp(), (midnight + self._close).timestamp()
        return TradingDay(day, int(opens) * SECOND, int(closes) * SECOND)


class SliceTotals(NamedTuple):
    """A closed slice. Sectors without an order are not in `shares`."""

    day: date
    time: int
    slice: int
    shares: dict[str, float]


class SliceTotaller(Stage):
    """The stage that sums the current slice, and emits it when it closes.

    `renames` is asked before each burst, so that its answer can change during the run.
    """

    across_symbols = "a sector's total is over all its symbols"
    version = 2

    def __init__(
        self,
        sectors: Mapping[str, str],
        hours: TradingHours,
        renames: Callable[[], Sequence[Rename]],
    ) -> None:
        self.signature = describe_call("slice_totals", **hours.settings)
        self._listed, self._hours, self._latest_renames = sectors, hours, renames
        self._renames: Sequence[Rename] = ()
        self._sectors_on: tuple[date, Mapping[str, str]] | None = None
        self._last_looked_up = _NO_DAY
        self._unmapped: set[str] = set()
        self._warned_of_jump = False

        self._day = _NO_DAY
        self._start: int | None = None  # the current slice's start, even once it has closed
        self._shares: dict[str, float] = {}  # empty once the slice has closed
        self._seen = SeenOrders()

    def process(self, burst: Burst) -> Iterator[Burst]:
        renames = self._latest_renames()
        if renames != self._renames:
            self._renames, self._sectors_on = renames, None
        closed: list[SliceTotals] = []
        if isinstance(burst, Columns) and burst.record is Order:
            columns: list[Any] = list(map(burst.values, Order._fields))
        else:
            columns = list(zip(*takewhile(lambda each: type(each) is Order, burst), strict=True))
        if taken := len(columns and columns[0]):
            self._add(columns, closed)
        yield closed
        for other in part_of(burst, slice(taken, taken + 1)):
            raise InputError(f"expected an Order, not {other!r}")

    def _add(self, columns: list[Any], closed: list[SliceTotals]) -> None:
        """Add orders to their slices, and put the slices that they close in `closed`."""
        symbols, times, amounts, senders, ids, marks = columns
        start, end, sectors = self._bounds() if self._shares else (0, 0, {})
        totals, copies, first = self._shares, self._seen.copies, 0
        for row, symbol, time, shares, is_copy in zip(count(), symbols, times, amounts, marks):
            sector = sectors.get(symbol) if start <= time < end else None
            if sector is None or is_copy or (copies and key_of(senders[row], ids[row]) in copies):
                self._seen.add_originals(senders[first:row], ids[first:row])
                first = row + 1
                reason = self._admit(
                    Order(symbol, time, shares, senders[row], ids[row], is_copy), closed
                )
                start, end, sectors = self._bounds() if self._shares or not reason else (0, 0, {})
                totals, copies = self._shares, self._seen.copies
                if reason:
                    self.scope.health.drops[reason] += 1
                    continue
                sector = sectors[symbol]
            totals[sector] = totals.get(sector, 0) + shares
        self._seen.add_originals(senders[first:], ids[first:])
        self.scope.health.market_time = times[-1]

    def finish(self) -> Iterator[Burst]:
        yield self._close()

    def save(self) -> Any:
        return self._start, self._shares, *self._seen.save()

    def restore(self, state: Any) -> None:
        self._start, self._shares, *keys = state
        self._seen.restore(keys)
        if self._start is not None:
            self._day = self._hours.day_of(self._start)

    def _admit(self, order: Order, closed: list[SliceTotals]) -> str | None:
        """Return why `order` is ignored, or else make its slice the current one."""
        time, day = order.time, self._last_looked_up
        if not day.open <= time < day.close:
            day = self._last_looked_up = self._hours.day_of(time)
        day_prefix = "" if day == self._day else f"{day.date}\x02"
        start = time - (time - day.open) % self._hours.width
        if not day.open <= time < day.close:
            reason: str | None = "outside the day"
            if time >= self._day.close:
                closed += self._close()
        elif order.id and self._seen.is_resend(order, day_prefix):
            return "resent"
        elif self._start is not None and (
            start < self._start or (start == self._start and not self._shares)
        ):
            reason = "late"
            self._warn_if_far_behind(time, self._start)
        elif order.symbol not in self._sectors(day.date):
            reason = "unmapped"
            self._warn_of_unmapped(order.symbol)
        else:
            if start != self._start:
                closed += self._close()
            if day_prefix:
                self._seen.begin_day(day_prefix)
            self._day, self._start, day_prefix, reason = day, start, "", None
        self._seen.add(order, day_prefix)
        return reason

    def _close(self) -> list[SliceTotals]:
        if self._start is None or not self._shares:
            return []
        shares, self._shares = self._shares, {}
        number = (self._start - self._day.open) // self._hours.width
        return [SliceTotals(self._day.date, self._start, number, shares)]

    def _bounds(self) -> tuple[int, int, Mapping[str, str]]:
        """Return the current slice's start and end, and the sectors of that day's symbols."""
        start = self._start or 0
        end = min(start + self._hours.width, self._day.close)
        return start, end, self._sectors(self._day.date)

    def _sectors(self, day: date) -> Mapping[str, str]:
        if not self._renames:
            return self._listed
        if self._sectors_on is None or self._sectors_on[0] != day:
            self._sectors_on = day, renamed(self._listed, self._renames, day)
        return self._sectors_on[1]

    def _warn_of_unmapped(self, symbol: str) -> None:
        if len(self._unmapped) < _MAX_UNMAPPED_WARNINGS and symbol not in self._unmapped:
            self._unmapped.add(symbol)
            log.warning("%r is not in the map, so its orders are ignored", symbol)

    def _warn_if_far_behind(self, time: int, current: int) -> None:
        if current - time > HOUR and not self._warned_of_jump:
            self._warned_of_jump = True
            zone = self._hours.settings["timezone"]
            log.warning(
                "an order of %s is ignored, like all before the current slice, which starts at "
                "%s: are the logs out of order, or was an order dated ahead?",
                format_time(time, zone),
                format_time(current, zone),
            )
