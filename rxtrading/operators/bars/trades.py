"""Which ticks count as trades, and the report of those that are left out."""

from collections.abc import Iterator

import numpy as np

from rxtrading.model.columns import Burst, Columns, as_ticks
from rxtrading.model.health import Health
from rxtrading.model.records import Tick
from rxtrading.model.schema import Schema
from rxtrading.model.symbols import Symbols
from rxtrading.model.time import HOUR, format_time
from rxtrading.model.timetable import Timetable
from rxtrading.operators.bars.inputs import PRICES, as_bars, check_priced, picked, runs_of
from rxtrading.streams.scope import log
from rxtrading.streams.stream import Operator, Stage, operator
from rxtrading.system.errors import ParameterError

BAD_PRICE = "bad price"
LATE = "late"
JUMP = "too far ahead"
OUTSIDE = "outside hours"
BEYOND = "beyond the calendar"
STRADDLES = "straddles"  # no drop, but an error

FAR_BEHIND = HOUR
_NAMED_SYMBOLS = 5


def keep_priced(burst: Burst, symbols: Symbols, health: Health, allow_nonpositive: bool) -> Burst:
    """Ticks or bars, without those whose price is missing, not finite or not positive.

    Plain ticks become a batch, and other events keep their fields.
    """
    if not isinstance(burst, Columns) and all(type(event) is Tick for event in burst):
        burst = as_ticks(burst, symbols)
    prices = []
    for kind, events in runs_of(burst):
        if kind == "bars":
            four = np.array(list(map(as_bars(events, symbols).arrays.get, PRICES)))
            prices.append(np.where(np.isfinite(four).all(0), four.min(0), np.nan))
        else:
            prices.append(as_ticks(events, symbols).price)
    price = np.concatenate(prices) if len(prices) > 1 else prices[0]
    good = np.isfinite(price) if allow_nonpositive else (price > 0) & (price < np.inf)
    if good.all():
        return burst
    health.drops[BAD_PRICE] += len(burst) - int(good.sum())
    return picked(burst, np.flatnonzero(good))


def count_drops(health: Health, drops: dict[str, int], table: Timetable) -> None:
    if drops.get(BEYOND) and not health.drops[BEYOND]:
        first, last = (format_time(time)[:10] for time in table.known)
        log.warning(
            "the calendar of %s runs from %s to %s, and what lies beyond it is dropped: upgrade "
            "exchange_calendars, or give the hours as clock times",
            *(table.hours, first, last),
        )
    health.drops.update({reason: count for reason, count in drops.items() if count})


def only_trades(*, allow_nonpositive: bool = False) -> Operator[Tick]:
    """Drop and count the ticks, or bars, that `bars` would for their price.

    >>> from rxtrading import from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 0.0), Tick("A", 1, 10.0)])
    >>> _ = ticks.pipe(only_trades()).subscribe(lambda tick: print(tick.price))
    10.0
    """

    def gives(given: Schema) -> Schema:
        if given.events == "quotes":
            raise ParameterError("only_trades takes ticks or bars, and these are quotes")
        check_priced(given, "only_trades")
        return given

    return operator(lambda: _OnlyTrades(allow_nonpositive), gives)


class _OnlyTrades(Stage):
    def __init__(self, allow_nonpositive: bool) -> None:
        self._allow_nonpositive = allow_nonpositive
        self._symbols = Symbols()

    def process(self, burst: Burst) -> Iterator[Burst]:
        yield keep_priced(burst, self._symbols, self.scope.health, self._allow_nonpositive)


class FarBehind:
    """Warns of a tick so far ahead that it makes the ticks after it late."""

    def __init__(self, timezone: str | None) -> None:
        self._timezone = timezone
        self._symbols: set[str] = set()

    def note(self, symbol: str, opened: int) -> None:
        """`symbol`'s tick at `opened` began a window that a late tick is far behind."""
        if symbol not in self._symbols:
            self._symbols.add(symbol)
            if len(self._symbols) <= _NAMED_SYMBOLS:
                log.warning(
                    "a tick of %r at %s is over an hour ahead of ticks that follow it, which are "
                    "dropped as late; if its time is wrong, set max_jump (--max-jump)",
                    symbol,
                    format_time(opened, self._timezone),
                )

    def close(self) -> None:
        unnamed = len(self._symbols) - _NAMED_SYMBOLS
        if unnamed > 0:
            log.warning("%s more symbols had a tick over an hour ahead of the rest", f"{unnamed:,}")
