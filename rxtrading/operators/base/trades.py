"""The test of which ticks count as trades, and the reasons for which events are dropped."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, as_ticks, picked
from rxtrading.core.health import Health
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import HOUR, format_time
from rxtrading.engine.events import is_no_trade
from rxtrading.operators.base.event_columns import Kind, as_bars, runs_of

Mask = NDArray[np.bool_]

BAD_PRICE = "bad price"
BAD_SIZE = "negative size"
LATE = "late"
JUMP = "too far ahead"
OUTSIDE = "outside hours"
BEYOND, STRADDLES = "beyond the calendar", "straddles"  # these two are errors, not drops

FAR_BEHIND = HOUR
_MAX_WARNINGS = 5
_WORTH_A_BATCH = 32  # ticks


def are_valid_prices(prices: NDArray[np.float64], lowest: float = 0.0) -> Mask:
    return (prices > lowest) & (prices < np.inf)


def keep_priced(burst: Burst, symbols: Symbols, health: Health, allow_nonpositive: bool) -> Burst:
    """Drop and count the ticks or bars that have a bad price, and ticks of negative size.

    Plain ticks become a batch, and other events keep their fields.
    """
    if not isinstance(burst, Columns) and set(map(type, burst)) <= {Tick}:
        burst = as_ticks(burst, symbols)
    lowest = -np.inf if allow_nonpositive else 0.0
    runs = [_validity(kind, events, symbols, lowest) for kind, events in runs_of(burst)]
    priced, negative = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
    if priced.all() and not negative.any():
        return burst
    count_drops(health, {BAD_PRICE: int((~priced).sum()), BAD_SIZE: int((priced & negative).sum())})
    return picked(burst, np.flatnonzero(priced & ~negative))


def _validity(kind: Kind, events: Burst, symbols: Symbols, lowest: float) -> tuple[Mask, Mask]:
    """Return which events have valid prices, and which have a negative size."""
    if kind != "bars":
        ticks = as_ticks(events, symbols)
        return are_valid_prices(ticks.price, lowest), ticks.volume < 0
    high, low, close = map(as_bars(events, symbols).arrays.__getitem__, ("high", "low", "close"))
    invalid = (high <= lowest) | (low <= lowest) | (high == np.inf)  # NaN is allowed here
    return are_valid_prices(close, lowest) & ~invalid, np.zeros(len(events), bool)


def drop_non_trades(
    burst: Burst, symbols: Symbols, health: Health, allow_nonpositive: bool
) -> Burst:
    """Apply `keep_priced` to the ticks among events of any kind, and pass the others on."""
    options = symbols, health, allow_nonpositive
    if isinstance(burst, Columns):
        are_ticks = {"price", "volume"} <= burst.arrays.keys() and "close" not in burst.arrays
        return keep_priced(burst, *options) if are_ticks else burst
    # Making a batch of every event would slow a feed down, so only bad ones go that way.
    lowest = -np.inf if allow_nonpositive else 0.0
    return [e for e in burst if not _is_bad_tick(e, lowest) or len(keep_priced([e], *options))]


def as_trades(burst: Burst, symbols: Symbols, health: Health, allow_nonpositive: bool) -> Burst:
    """Do as `drop_non_trades`, but make a batch of a long list of ticks, which is quicker."""
    is_long = not isinstance(burst, Columns) and len(burst) >= _WORTH_A_BATCH
    drop = keep_priced if is_long and set(map(type, burst)) == {Tick} else drop_non_trades
    return drop(burst, symbols, health, allow_nonpositive)


def _is_bad_tick(event: Any, lowest: float) -> bool:
    tick = event
    if type(event) is not Tick:
        if not (hasattr(event, "price") and hasattr(event, "volume")):
            return False
        tick = Tick("", 0, event.price, event.volume)
    try:
        is_bad = is_no_trade(tick, lowest)
    except (TypeError, ValueError, ArithmeticError):  # no number, which `keep_priced` reports
        is_bad = True
    return is_bad and not hasattr(event, "close")


def count_drops(health: Health, drops: dict[str, int]) -> None:
    health.drops.update({reason: count for reason, count in drops.items() if count})


def with_nonpositive(given: Schema, allow_nonpositive: bool) -> Schema:
    """Return the schema that follows an operator with this `allow_nonpositive`."""
    return replace(given, nonpositive=given.nonpositive or bool(allow_nonpositive))


class JumpWarnings:
    """Warnings about ticks so far ahead that they make the following ticks late."""

    def __init__(self, timezone: str | None) -> None:
        self._timezone = timezone
        self._symbols: set[str] = set()

    def note(self, symbol: str, opened: int) -> None:
        """Warn once that `symbol`'s tick at `opened` left a later tick over an hour behind."""
        if symbol not in self._symbols:
            self._symbols.add(symbol)
            if len(self._symbols) <= _MAX_WARNINGS:
                log.warning(
                    "a tick of %r at %s is over an hour ahead of ticks that follow it, which are "
                    "dropped as late",
                    symbol,
                    format_time(opened, self._timezone),
                )

    def close(self) -> None:
        unnamed = len(self._symbols) - _MAX_WARNINGS
        if unnamed > 0:
            log.warning("%s more symbols had a tick over an hour ahead of the rest", f"{unnamed:,}")
