"""Bars that close after a number of ticks or a volume, and not by the clock."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError, ParameterError, check_count, check_positive
from rxtrading.core.records import Bar
from rxtrading.core.schema import BARS, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.core.time import TIME_FIELDS, Duration
from rxtrading.operators.base.event_columns import (
    TickBatcher,
    as_bars,
    bar_of,
    check_priced,
    runs_of,
)
from rxtrading.operators.base.trades import keep_priced, with_nonpositive
from rxtrading.operators.event_time.buffering import BufferingStage, BufferOptions

_FIELDS = Bar._fields[1:]
_FORMING = np.dtype(
    [("slot", np.int64), ("ticks", np.int64)]
    + [(name, np.int64 if name in TIME_FIELDS else np.float64) for name in _FIELDS]
)


@described
def tick_bars(
    count: int,
    *,
    flush: bool | None = None,
    idle: Duration | None = None,
    allow_nonpositive: bool = False,
) -> Operator[Bar]:
    """Make a bar of each `count` trades of a symbol, as soon as it has them.

        ticks  --A--A--B--A--A--B--|
        bars   -----A--------A--B--|     tick_bars(2)

    `start` and `end` are the times of its earliest and latest trade. Options are as for `bars`.
    Given bars, it joins each `count` of them.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", n, 10.0 + n) for n in range(5)])
    >>> _ = ticks.pipe(tick_bars(2)).subscribe(lambda bar: print(bar.open, bar.close))
    10.0 11.0
    12.0 13.0
    14.0 14.0
    """
    size, timing = check_count("count", count, 1, 2**53), BufferOptions.checked(flush, idle)
    gives = partial(_gives, allow_nonpositive)
    return operator(lambda: _ActivityBars(False, size, timing, allow_nonpositive), gives)


@described
def volume_bars(
    volume: float,
    *,
    flush: bool | None = None,
    idle: Duration | None = None,
    allow_nonpositive: bool = False,
) -> Operator[Bar]:
    """Make bars as `tick_bars` does, each ending with the trade that brings it to `volume`.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", n, 10.0, 40.0) for n in range(4)])
    >>> _ = ticks.pipe(volume_bars(100)).subscribe(lambda bar: print(bar.volume))
    120.0
    40.0
    """
    size, timing = check_positive("volume", volume), BufferOptions.checked(flush, idle)
    gives = partial(_gives, allow_nonpositive)
    return operator(lambda: _ActivityBars(True, size, timing, allow_nonpositive), gives)


def _gives(allow_nonpositive: bool, given: Schema) -> Schema:
    if given.events == "quotes":
        raise ParameterError("tick_bars and volume_bars take ticks or bars: for quotes, use bars")
    check_priced(given, "tick_bars or volume_bars")
    return with_nonpositive(given, allow_nonpositive).becoming(BARS)


class _ActivityBars(BufferingStage):
    def __init__(
        self, by_volume: bool, size: float, timing: BufferOptions, allow_nonpositive: bool
    ) -> None:
        from rxtrading.operators.bars._activity_kernel import fold  # loads numba

        name = "volume_bars" if by_volume else "tick_bars"
        super().__init__(name, timing, checks_far_ahead=False)
        self._fold, self._by_volume, self._size = fold, by_volume, float(size)
        self._symbols = Symbols()
        self._ticks = TickBatcher(self._symbols)
        self._forming = np.zeros(0, _FORMING)
        self.signature = describe_call(name, self._size, allow_nonpositive=allow_nonpositive)
        self.reads = ["volume"] if by_volume else []

    def fold(self, burst: Burst) -> Iterator[Burst]:
        burst = keep_priced(burst, self._symbols, self.scope.health, self.schema.nonpositive)
        for kind, events in runs_of(burst):
            if kind == "bars":
                rows = as_bars(events, self._symbols)
                start, *values, end, time = rows.arrays.values()
            else:
                rows = ticks = self._ticks.of(events)
                start = end = time = ticks.time
                values = [*[ticks.price] * 4, ticks.volume]
            if len(self._symbols) > len(self._forming):
                more = np.zeros(len(self._symbols), _FORMING)
                self._forming = np.concatenate([self._forming, more])
            finished = np.empty(len(rows), _FORMING)
            columns = rows.codes, (start, end, time), tuple(values)
            made = self._fold(*columns, self._by_volume, self._size, self._forming, finished)
            yield self._bars(finished[:made])

    def finish(self) -> Iterator[Burst]:
        volumes = self._forming["volume"][self._forming["ticks"] > 0]
        none_made = not self.scope.health.counts["bars"]
        if self._by_volume and none_made and len(volumes) and not (volumes > 0).any():
            raise InputError("volume_bars found no volumes in these events: use tick_bars or bars")
        yield from super().finish()

    def count_held(self) -> int:
        return int(np.count_nonzero(self._forming["ticks"]))

    def forming_bar(self, symbol: str) -> Bar | None:
        """Return a symbol's open bar. Any thread may call this."""
        slot, forming = self._symbols.codes.get(symbol), self._forming
        if slot is None or slot >= len(forming) or not forming[slot]["ticks"]:
            return None
        return bar_of(symbol, forming[slot].item()[2:])

    def save_state(self) -> Any:
        names, forming = self._symbols.names, self._forming[: len(self._symbols)]
        return [names, {name: forming[name] for name in _FORMING.names or ()}]

    def restore_state(self, state: Any) -> None:
        names, columns = state
        self._forming = np.zeros(len(self._symbols.encode(names)), _FORMING)
        for name, column in columns.items():
            self._forming[name] = column

    def release(self, silence: Silence) -> Iterator[Burst]:
        slots = [self._symbols.codes.get(symbol, -1) for symbol in silence.symbols]
        return self._close(np.isin(np.arange(len(self._forming)), slots))

    def forget(self, silence: Silence) -> None:
        self._symbols, kept = self._symbols.without(silence.symbols)
        self._ticks = TickBatcher(self._symbols)
        self._forming = self._forming[kept[kept < len(self._forming)]]
        self._forming["slot"] = np.arange(len(self._forming))

    def flush(self) -> Iterator[Burst]:
        return self._close(np.ones(len(self._forming), bool))

    def _close(self, is_chosen: NDArray[np.bool_]) -> Iterator[Burst]:
        unfinished = self._forming[is_chosen & (self._forming["ticks"] > 0)]
        self._forming["ticks"][is_chosen] = 0
        # Sort by name, so that the order does not depend on how the source numbers its symbols.
        names = [self._symbols.names[slot] for slot in unfinished["slot"]]
        yield self._bars(unfinished[np.argsort(names)])

    def _bars(self, finished: NDArray[Any]) -> Columns:
        self.scope.health.counts["bars"] += len(finished)
        arrays = {name: finished[name].copy() for name in _FIELDS}
        return Columns(Bar, self._symbols, finished["slot"].astype(np.int32), arrays)
