"""Buy and Sell signals where one line crosses another."""

from collections.abc import Sequence
from functools import partial
from typing import Any, overload

import numpy as np

from rxtrading.core.columns import Burst, Columns, picked
from rxtrading.core.errors import unknown
from rxtrading.core.joining import field_of, joined
from rxtrading.core.records import Row, Signal
from rxtrading.core.schema import SIGNALS, Field, Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.text import describe_call
from rxtrading.engine.columnar import Column
from rxtrading.engine.conditions import Lines, cross, lines_of
from rxtrading.engine.expression import Indicator, field
from rxtrading.engine.fields import check_free
from rxtrading.engine.graph import Node
from rxtrading.operators.base.indicator_stage import IndicatorStage, check_fields
from rxtrading.operators.base.trades import with_nonpositive

Line = str | Indicator | float
_SIDES = {1.0: "buy", -1.0: "sell"}
_new_signal = partial(tuple.__new__, Signal)  # three times as quick as `Signal(...)`


@overload
def crossovers(
    fast: Line, slow: Line, *, from_zero: bool = False, allow_nonpositive: bool = False
) -> Operator[Signal]: ...
@overload
def crossovers(
    fast: Line,
    slow: Line,
    *,
    from_zero: bool = False,
    allow_nonpositive: bool = False,
    keep: str | Sequence[str],
) -> Operator[Row]: ...
@described
def crossovers(
    fast: Line,
    slow: Line,
    *,
    from_zero: bool = False,
    allow_nonpositive: bool = False,
    keep: str | Sequence[str] = (),
) -> Operator[Any]:
    """Signal `buy` when `fast` rises above `slow`, and `sell` when it falls below, per symbol.

        fast - slow   --(-1)--(0)--(+1)--(+2)--(-1)--|
        signals       -------------buy---------sell--|

    A line is a field's name, an indicator or a number. There is no signal until both lines have
    had a value twice. With `from_zero` both start at 0, as in DEBS 2022, so that a symbol's
    first bar can be a signal. With `keep`, such as `["close"]`, each signal is a row that also has
    those fields of its bar. Ticks that are not trades are dropped and counted, as in `bars`;
    `allow_nonpositive` accepts zero and negative prices.

    >>> from rxtrading import Tick, from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 9.0), Tick("A", 1, 11.0)])
    >>> _ = ticks.pipe(crossovers("price", 10)).subscribe(lambda signal: print(signal.side))
    buy
    """
    lines = lines_of(*(field(x) if isinstance(x, str) else x for x in (fast, slow)))
    crossing = Indicator(Node("crossing", _signal, lines, lambda: (bool(from_zero), 0.0, 0.0)))
    kept = [keep] if isinstance(keep, str) else list(keep)
    check_free(kept, Signal._fields)

    def gives(given: Schema) -> Schema:
        check_fields([crossing], given)
        known = {each.name: each for each in given.fields or ()}
        for name in kept:
            if known and name not in known:
                raise unknown("field to keep named", name, known)
        types = given.types(kept)
        signals = SIGNALS.adding(*(known.get(n, Field(n, types[n])) for n in kept))
        return with_nonpositive(given, allow_nonpositive).becoming(signals)

    return operator(lambda: Crossovers(crossing, fast, slow, from_zero, kept), gives)


def _signal(previous: Lines, fast: float, slow: float) -> tuple[Lines, float | None]:
    lines, direction = cross(previous, fast, slow)
    return lines, float(direction) if direction else None


class Crossovers(IndicatorStage):
    """The stage of `crossovers`. It knows each symbol's latest lines, which answer Query 1."""

    def __init__(
        self, crossing: Indicator, fast: Line, slow: Line, from_zero: bool, kept: list[str]
    ) -> None:
        super().__init__([crossing])
        self.fast, self.slow, self._kept = fast, slow, kept
        self.reads = {*self.reads, *kept}
        self.signature = describe_call("crossovers", fast, slow, from_zero=from_zero)
        self.line_names = tuple(line if isinstance(line, str) else None for line in (fast, slow))
        """The fields that hold the fast and slow lines, where they were given by name."""

    def output(self, burst: Burst, columns: list[Column]) -> Burst:
        directions = np.asarray(columns[0], np.float64)
        if not len(rows := (directions == directions).nonzero()[0]):
            return ()
        sides: list[Any] = list(map(_SIDES.__getitem__, directions[rows].tolist()))
        self.scope.health.counts["signals"] += len(sides)
        if self._kept:
            return self._with_kept(burst, rows, sides)
        if isinstance(burst, Columns):
            names = map(burst.symbols.names.__getitem__, burst.codes[rows].tolist())
            times = burst.arrays["time"][rows].tolist()
            return list(map(_new_signal, zip(names, times, sides, strict=True)))
        events = picked(burst, rows)
        return [Signal(e.symbol, e.time, s) for e, s in zip(events, sides, strict=True)]

    def _with_kept(self, burst: Burst, rows: Any, sides: list[str]) -> Columns:
        crossed = joined([picked(burst, rows)], self.symbols)
        arrays = {"time": field_of(crossed, "time"), "side": np.array(sides, object)}
        arrays |= {name: field_of(crossed, name) for name in self._kept}
        return Columns(Row, crossed.symbols, crossed.codes, arrays)

    def lines(self, symbols: list[str]) -> dict[str, tuple[float, float]]:
        """Return the latest fast and slow values of those `symbols` that it has seen."""
        codes = self.symbols.codes
        seen = [symbol for symbol in symbols if symbol in codes]
        crossing = self.runner.graph.stateful[-1]
        states = self.runner.states_of(crossing, [codes[symbol] for symbol in seen])
        return {symbol: state[1:] for symbol, state in zip(seen, states, strict=True)}
