"""Which ticks count as trades, and the report of those that are left out."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, as_ticks
from rxtrading.core.health import Health
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR, format_time
from rxtrading.operators.base.event_columns import Kind, as_bars, picked, runs_of

Mask = NDArray[np.bool_]

BAD_PRICE = "bad price"
BAD_SIZE = "negative size"
LATE = "late"
JUMP = "too far ahead"
OUTSIDE = "outside hours"
BEYOND, STRADDLES = "beyond the calendar", "straddles"  # no drops, but errors

FAR_BEHIND = HOUR
_NAMED_SYMBOLS = 5


def keep_priced(burst: Burst, symbols: Symbols, health: Health, allow_nonpositive: bool) -> Burst:
    """Ticks or bars, without those that have a bad price, or ticks of negative size.

    Plain ticks become a batch, and other events keep their fields.
    """
    if not isinstance(burst, Columns) and all(type(event) is Tick for event in burst):
        burst = as_ticks(burst, symbols)
    lowest = -np.inf if allow_nonpositive else 0.0
    runs = [_judged(kind, events, symbols, lowest) for kind, events in runs_of(burst)]
    priced, negative = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
    if priced.all() and not negative.any():
        return burst
    count_drops(health, {BAD_PRICE: int((~priced).sum()), BAD_SIZE: int((priced & negative).sum())})
    return picked(burst, np.flatnonzero(priced & ~negative))


def _judged(kind: Kind, events: Burst, symbols: Symbols, lowest: float) -> tuple[Mask, Mask]:
    """Which events have good prices, and which have a negative size."""
    if kind != "bars":
        ticks = as_ticks(events, symbols)
        return (ticks.price > lowest) & (ticks.price < np.inf), ticks.volume < 0
    high, low, close = map(as_bars(events, symbols).arrays.__getitem__, ("high", "low", "close"))
    spoilt = (high <= lowest) | (low <= lowest) | (high == np.inf)  # they may be missing
    return (close > lowest) & (close < np.inf) & ~spoilt, np.zeros(len(events), bool)


def count_drops(health: Health, drops: dict[str, int]) -> None:
    health.drops.update({reason: count for reason, count in drops.items() if count})


def with_nonpositive(given: Schema, allow_nonpositive: bool) -> Schema:
    """`given`, after an operator that has this option."""
    return replace(given, nonpositive=given.nonpositive or bool(allow_nonpositive))


class JumpWarnings:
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
                    "dropped as late",
                    symbol,
                    format_time(opened, self._timezone),
                )

    def close(self) -> None:
        unnamed = len(self._symbols) - _NAMED_SYMBOLS
        if unnamed > 0:
            log.warning("%s more symbols had a tick over an hour ahead of the rest", f"{unnamed:,}")
