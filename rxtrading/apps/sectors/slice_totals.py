"""Orders to the shares of each sector, slice by slice of the trading day."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

from rxtrading.apps.sectors.gics import Rename, renamed
from rxtrading.apps.sectors.orders import Order, SenderFor
from rxtrading.apps.sectors.trading_day import TradingDay, TradingHours
from rxtrading.core.columns import Burst
from rxtrading.core.errors import InputError
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import Stage
from rxtrading.core.text import describe_call
from rxtrading.core.time import HOUR, format_time

REMEMBERED_ORDERS = 500_000
_NAMED_UNMAPPED = 5
_NO_DAY = TradingDay(date.min, 0, 0)


class SliceTotals(NamedTuple):
    """A closed slice. Sectors without an order are not in `shares`."""

    day: date
    time: int
    slice: int
    shares: dict[str, float]


class SliceTotaller(Stage):
    """Sums the current slice, and emits it when it closes.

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
        self._start: int | None = None  # of the current slice, which may have closed
        self._shares: dict[str, float] = {}  # empty once it has
        self._seen: set[str] = set()  # two generations, so that a day's ids stay bounded
        self._seen_before: set[str] = set()
        self._copies: set[str] = set()  # those of them that were marked as possible duplicates
        self._of_any_client: set[str] = set()  # from state of version 1, whose keys had no client

    def process(self, burst: Burst) -> Iterator[Burst]:
        renames = self._latest_renames()
        if renames != self._renames:
            self._renames, self._sectors_on = renames, None
        closed: list[SliceTotals] = []
        start, end, sectors = self._open_slice()
        for order in burst:
            if type(order) is not Order:
                yield closed
                raise InputError(f"expected an Order, not {order!r}")
            symbol, time, shares, sender, order_id, possible_duplicate = order
            key = f"{sender}\x01{order_id}"
            if type(sender) is SenderFor:
                key = f"{key}\x01{sender.client}"
            doubtful = possible_duplicate or key in self._copies
            if doubtful or not start <= time < end or symbol not in sectors:
                reason = self._admit(order, key, closed)
                if reason:
                    self.scope.health.drops[reason] += 1
                    end = end if self._shares else start
                    continue
                start, end, sectors = self._bounds()
            sector = sectors[symbol]
            self._shares[sector] = self._shares.get(sector, 0) + shares
            if possible_duplicate or len(self._seen) >= REMEMBERED_ORDERS:
                self._remember(key, possible_duplicate)
            else:  # a call for each order would show
                self._seen.add(key)
        if len(burst):
            self.scope.health.market_time = time
        yield closed

    def finish(self) -> Iterator[Burst]:
        yield self._close()

    def save(self) -> Any:
        keys = self._seen, self._seen_before, self._copies, self._of_any_client
        return self._start, self._shares, *map(sorted, keys)

    def restore(self, state: Any) -> None:
        self._start, self._shares, *keys = state
        self._seen, self._seen_before, self._copies, self._of_any_client = map(set, keys)
        if self._start is not None:
            self._day = self._hours.day_of(self._start)

    def _admit(self, order: Order, key: str, closed: list[SliceTotals]) -> str | None:
        """Why `order` is ignored; or `None`, with its slice made the current one."""
        time, day = order.time, self._last_looked_up
        if not day.open <= time < day.close:
            day = self._last_looked_up = self._hours.day_of(time)
        # Ids are unique only within a day, so another day's keys begin with its date.
        dated = "" if day == self._day else f"{day.date}\x02"
        start = time - (time - day.open) % self._hours.width
        if not day.open <= time < day.close:
            reason = "outside the day"
            if time >= self._day.close:
                closed += self._close()
        elif order.id and self._is_resend(order, dated + key):
            return "resent"
        elif self._start is not None and (
            start < self._start or (start == self._start and not self._shares)
        ):
            reason = "late"
            self._warn_if_far_behind(time, self._start)
        elif order.symbol not in self._sectors(day.date):
            reason = "unmapped"
            self._name_unmapped(order.symbol)
        else:
            if start != self._start:
                closed += self._close()
            if dated:
                self._keep_keys_of(dated)
            self._day, self._start = day, start
            return None
        self._remember(dated + key, order.possible_duplicate)
        return reason

    def _remember(self, key: str, is_copy: bool) -> None:
        if len(self._seen) >= REMEMBERED_ORDERS:
            self._seen_before, self._seen = self._seen, set()
            self._copies &= self._seen_before
        self._seen.add(key)
        if is_copy:
            self._copies.add(key)

    def _keep_keys_of(self, dated: str) -> None:
        """Forget all keys but those of the day that begins, such as its orders before the open."""
        self._seen, self._copies = (
            {key.removeprefix(dated) for key in keys if key.startswith(dated)}
            for keys in (self._seen | self._seen_before, self._copies)
        )
        self._seen_before, self._of_any_client = set(), set()

    def _is_resend(self, order: Order, key: str) -> bool:
        if not order.possible_duplicate:
            return key in self._copies
        without_client = key.rpartition("\x01")[0] if type(order.sender) is SenderFor else key
        return (
            key in self._seen or key in self._seen_before or without_client in self._of_any_client
        )

    def _close(self) -> list[SliceTotals]:
        if self._start is None or not self._shares:
            return []
        shares, self._shares = self._shares, {}
        number = (self._start - self._day.open) // self._hours.width
        return [SliceTotals(self._day.date, self._start, number, shares)]

    def _open_slice(self) -> tuple[int, int, Mapping[str, str]]:
        return self._bounds() if self._shares else (0, 0, {})

    def _bounds(self) -> tuple[int, int, Mapping[str, str]]:
        """The current slice's start and end, and the sectors of that day's symbols."""
        start = self._start or 0
        end = min(start + self._hours.width, self._day.close)
        return start, end, self._sectors(self._day.date)

    def _sectors(self, day: date) -> Mapping[str, str]:
        if not self._renames:
            return self._listed
        if self._sectors_on is None or self._sectors_on[0] != day:
            self._sectors_on = day, renamed(self._listed, self._renames, day)
        return self._sectors_on[1]

    def _name_unmapped(self, symbol: str) -> None:
        if len(self._unmapped) < _NAMED_UNMAPPED and symbol not in self._unmapped:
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
