"""`live(forget=)`: finding the symbols that have fallen silent, and having every part drop them."""

from collections.abc import Iterator
from functools import partial
from time import time_ns
from typing import Any

from rxtrading.core.columns import Burst, Columns, Heartbeat, part_of
from rxtrading.core.limits import MIN_TIME
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Part, Scope, Silence
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import MINUTE
from rxtrading.io.feeds.overlaps import symbols_of, times_of
from rxtrading.io.feeds.reader import LiveReader

_SWEEPS_PER_PERIOD = 4


def forgetting(length: int) -> Operator[Any]:
    return operator(lambda: _Forgetting(length), Schema.unchanged)


class _Forgetting(Stage):
    """The stage straight after the reader. It takes its state from the reader's.

    A symbol that returns is forgotten just before its tick, so no row depends on when the others
    are swept out.
    """

    def __init__(self, length: int) -> None:
        self._length, self._symbols = length, Symbols()
        self._sweep_at = MIN_TIME

    def open(self) -> None:
        parts = self.scope.parts
        reader = parts[parts.index(self) + 1]
        assert isinstance(reader, LiveReader)
        self._reader, self._last = reader, reader.seen.last_times()
        self._previous = min(max(self._last.values(), default=MIN_TIME), time_ns())

    def process(self, burst: Burst) -> Iterator[Burst]:
        symbols = symbols_of(burst)
        last, sent, now, times = self._last, 0, MIN_TIME, times_of(burst).tolist()
        for row, (symbol, time) in enumerate(zip(symbols, times, strict=True)):
            if time <= self._previous + MINUTE or _is_confirmed(time, times[row + 1 : row + 2]):
                now = self._previous = time
            else:  # one wrong time must not wipe out all state
                now, self._previous = self._previous, time
            before = last.get(symbol, now)
            if now - before >= self._length:
                yield self._recoded(burst, symbols, slice(sent, row))
                yield Heartbeat(now)  # which closes the windows that this tick would
                self._sweep(now)
                sent = row
            last[symbol] = max(before, time)
        yield self._recoded(burst, symbols, slice(sent, None))
        if now >= self._sweep_at or now < self._sweep_at - 2 * self._length:
            self._sweep(now)

    def _recoded(self, burst: Burst, symbols: list[str], rows: slice) -> Burst:
        """An operator takes on all symbols of a burst's table, so that must have no others."""
        part = part_of(burst, rows)
        if isinstance(part, Columns):
            part.symbols, part.codes = self._symbols, self._symbols.encode(symbols[rows])
        return part

    def _sweep(self, now: int) -> None:
        self._sweep_at, since = now + self._length // _SWEEPS_PER_PERIOD, now - self._length
        silent = {symbol for symbol, time in self._last.items() if time <= since}
        if not silent:
            return
        scopes = [scope for scope in self.scope.run.scopes if not scope.lifetime.over][::-1]
        for part in (part for scope in scopes for part in scope.parts):
            if isinstance(part, LiveReader) and part is not self._reader:
                silent -= {name for name, time in part.seen.last_times().items() if time > since}
        if not silent:
            return
        silence, parts = Silence(silent, since, now), self._parts_reached(scopes)
        stages = [part for part in parts if isinstance(part, Stage)]
        for stage in stages:
            with stage.lock:
                stage.emit(partial(stage.release, silence))
        for part in parts:
            silent.difference_update(list(part.still_needs(silence)))
        if not silent:
            return
        for stage in stages:
            with stage.lock:
                stage.emit(partial(stage.final_outputs, silence))
                stage.forget(silence)
        for part in (part for part in parts if not isinstance(part, Stage)):
            part.forget(silence)
        for symbol in silent:
            del self._last[symbol]
        self._symbols, _ = self._symbols.without(silent)
        self.scope.health.counts["symbols forgotten"] += len(silent)

    def _parts_reached(self, scopes: list[Scope]) -> list[Part]:
        """Return the parts that its events reach, first operator first.

        A scope with no source of its own is taken for a branch of a shared one.
        """
        own = self.scope.parts[::-1]
        others = (it for it in scopes if not any(part.is_source for part in it.parts))
        branches = [part for scope in others for part in scope.parts[::-1]]
        return list(dict.fromkeys([*own, *branches, *self.scope.parts_to_the_end()[::-1]]))


def _is_confirmed(time: int, following: list[int]) -> bool:
    """Return whether the next tick, or else the wall clock, bears out a jump to `time`."""
    return following[0] >= time - MINUTE if following else time <= time_ns() + MINUTE
