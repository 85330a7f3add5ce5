"""The filter that holds a tick far ahead of the rest until later ticks confirm or refute it.

Without it, one wrong time would close its symbol's window and make every later tick late.
"""

import time as wall_clock
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, part_of, picked
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.records import Tick
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stage import Stage
from rxtrading.core.time import HOUR, format_time
from rxtrading.operators.base import trades
from rxtrading.operators.base.event_columns import column_of, runs_of

_REFUTED_BY = 2
_ROWS_AT_ONCE = 8192  # bounds the work that each wrong time in a long burst causes
_MAX_WARNINGS = 5


@dataclass(slots=True)
class _Suspect:
    tick: Burst
    """A burst that holds only this tick."""
    symbol: str
    time: int
    behind: int = 0
    """The number of its symbol's later ticks that were over an hour behind it."""


class FarAheadFilter:
    """A filter that holds each tick or quote that is over an hour ahead of those before it.

    A later event that is at most an hour behind it confirms it. If its symbol's next two are
    further behind, it is dropped. The first tick has nothing before it, so it is held too.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._newest = MIN_TIME - 2 * HOUR
        self._warnings = 0
        self.suspects: list[_Suspect] = []

    def passed(self, burst: Burst) -> Iterator[Burst]:
        """Yield the parts of the burst that may pass, and the suspects that it confirms."""
        if self._passes_whole(burst) or not len(burst):
            yield burst
            return
        for kind, events in runs_of(burst):
            if kind == "quotes" or (kind == "ticks" and _are_ticks(events)):
                yield from self._filter_ticks(events, column_of(events, "time"))
            else:
                yield events

    def confirmed(self, now: int) -> list[Burst]:
        """Release and return the suspects that are at most an hour ahead of `now`."""
        due = [each for each in self.suspects if each.time - HOUR <= now]
        self.suspects = [each for each in self.suspects if each.time - HOUR > now]
        self._newest = max([self._newest, *(each.time for each in due)])
        return [each.tick for each in due]

    def save(self) -> Any:
        return self._newest, [
            (list(it.tick), it.symbol, it.time, it.behind) for it in self.suspects
        ]

    def restore(self, state: Any) -> None:
        self._newest, suspects = state
        self.suspects = [_Suspect(*each) for each in suspects]

    def _passes_whole(self, burst: Burst) -> bool:
        """Return whether a quick test shows that no tick is held or needs holding."""
        if self.suspects:
            return False
        if not isinstance(burst, Columns):
            newest = burst[0].time if len(burst) == 1 and type(burst[0]) is Tick else None
            if type(newest) is not int or newest > self._newest + HOUR:
                return False
        elif len(burst) and "price" in burst.arrays and "time" in burst.arrays:
            times = burst.arrays["time"]
            newest = int(times.max() if len(times) > 1 else times[0])
            if newest > self._newest + HOUR and not _all_confirmed(times):
                return False
        else:
            return False
        self._newest = max(self._newest, newest)
        return True

    def _filter_ticks(self, ticks: Burst, times: NDArray[np.int64]) -> Iterator[Burst]:
        sent = at = 0
        while at < len(ticks):
            end = min(at + _ROWS_AT_ONCE, len(ticks)) if at else len(ticks)
            row = at + self._count_harmless(part_of(ticks, slice(at, end)), times[at:end])
            self._newest = int(times[at:row].max(initial=self._newest))
            at = row
            if row == end:
                continue
            symbol, time = _field(ticks, row, "symbol"), int(times[row])
            released = self.confirmed(time)
            self._refute(symbol, _field(ticks, row, "price", 1.0))
            is_held = time > self._newest + HOUR and not self._fits_wall_clock(time)
            if is_held and not self.suspects and row + 1 < len(ticks):
                is_held = times[row + 1] < time - HOUR  # or else the very next tick confirms it
            if released or is_held:
                yield from filter(len, (part_of(ticks, slice(sent, row)), *released))
                sent = row + int(is_held)
            if is_held:
                self.suspects.append(_Suspect(picked(ticks, np.array([row])), symbol, time))
            else:
                self._newest = max(self._newest, time)
            at += 1
        if sent < len(ticks):
            yield part_of(ticks, slice(sent, None)) if sent else ticks

    def _count_harmless(self, ticks: Burst, times: NDArray[np.int64]) -> int:
        """Count the leading ticks that need no holding and affect no suspect."""
        # If no tick steps back by over an hour, each confirms the one before it.
        if not self.suspects and np.diff(times).min(initial=0) >= -HOUR:
            return len(times) - int(times[-1] > times[:-1].max(initial=self._newest) + HOUR)
        before = np.maximum.accumulate(np.append(self._newest, times[:-1]))
        matters = times > before + HOUR
        if not self.suspects:  # it may go first only if no suspect would be released before it
            matters[:-1] &= times[1:] < times[:-1] - HOUR  # or else the very next tick confirms it
        else:
            matters |= times >= min(each.time for each in self.suspects) - HOUR
            matters |= _has_symbol_in(ticks, {each.symbol for each in self.suspects})
        return int(matters.argmax()) if matters.any() else len(times)

    def _fits_wall_clock(self, time: int) -> bool:
        history = self._stage.scope.run.history
        return history.is_live and not history.is_passing and time - HOUR <= wall_clock.time_ns()

    def _refute(self, symbol: str, price: float | None) -> None:
        """Count a tick that is over an hour behind against its symbol's suspects."""
        if price is None or not (price > 0 or self._stage.schema.nonpositive):
            return  # it is no trade, and its time may be as wrong as its price
        for suspect in self.suspects:
            suspect.behind += suspect.symbol == symbol
            if suspect.behind == _REFUTED_BY:
                self._report(suspect)
        self.suspects = [each for each in self.suspects if each.behind < _REFUTED_BY]

    def _report(self, suspect: _Suspect) -> None:
        self._stage.scope.health.drops[trades.JUMP] += 1
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            log.warning(
                "dropped the tick of %r at %s: it is over an hour ahead of those around it%s",
                suspect.symbol,
                format_time(suspect.time, self._stage.schema.timezone),
                "; any more are only counted" * (self._warnings == _MAX_WARNINGS),
            )


def _all_confirmed(times: NDArray[np.int64]) -> bool:
    """Return whether each time is confirmed by the next, and the last one makes no jump."""
    ends_smoothly = len(times) > 1 and times[-1] <= times[-2] + HOUR
    return bool(ends_smoothly and (times[1:] >= times[:-1]).all())


def _are_ticks(events: Burst) -> bool:
    return all(_field(events, 0, name, ...) is not ... for name in ("symbol", "time", "price"))


def _field(events: Burst, row: int, name: str, default: Any = None) -> Any:
    if not isinstance(events, Columns):
        return getattr(events[row], name, default)
    is_there = name == "symbol" or name in events.arrays
    return events.take(slice(row, row + 1)).values(name)[0] if is_there else default


def _has_symbol_in(ticks: Burst, symbols: set[str]) -> NDArray[np.bool_]:
    if not isinstance(ticks, Columns):
        return np.array([tick.symbol in symbols for tick in ticks])
    return np.isin(ticks.codes, [ticks.symbols.codes.get(symbol, -1) for symbol in symbols])
