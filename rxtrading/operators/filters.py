"""Operators that pass an event on unchanged or drop it. Columns stay columns."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Tick
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import Silence, log
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.engine.columnar import Column, as_list, as_truths
from rxtrading.engine.expression import Indicator, condition_of
from rxtrading.engine.signs import check_condition
from rxtrading.operators.base.event_columns import check_priced
from rxtrading.operators.base.indicator_stage import IndicatorStage, check_fields
from rxtrading.operators.base.trades import keep_priced, with_nonpositive


@described
def only_trades(*, allow_nonpositive: bool = False) -> Operator[Tick]:
    """Drop and count the ticks or bars that `bars` would drop for their price or size.

    With `allow_nonpositive`, the operators after it accept zero and negative prices too.

    >>> from rxtrading import from_iterable
    >>> ticks = from_iterable([Tick("A", 0, 0.0), Tick("A", 1, 10.0)])
    >>> _ = ticks.pipe(only_trades()).subscribe(lambda tick: print(tick.price))
    10.0
    """

    def gives(given: Schema) -> Schema:
        if given.events == "quotes":
            raise ParameterError("only_trades takes ticks or bars, and these are quotes")
        check_priced(given, "only_trades")
        return with_nonpositive(given, allow_nonpositive)

    return operator(_OnlyTrades, gives)


class _OnlyTrades(Stage):
    def __init__(self) -> None:
        self._symbols = Symbols()

    def process(self, burst: Burst) -> Iterator[Burst]:
        yield keep_priced(burst, self._symbols, self.scope.health, self.schema.nonpositive)

    def forget(self, silence: Silence) -> None:
        self._symbols = Symbols()


@described
def only_where(condition: Indicator, *, allow_nonpositive: bool = False) -> Operator[Any]:
    """Pass on the events for which a condition holds. One that is `None` does not hold.

        volumes  --50--100--300--20--|
        passed   ------100--300------|     only_where(volume >= 100)

    Unlike stock `filter` it makes no object for an event, and its condition may have state.
    Ticks that are not trades are dropped and counted, as in `bars`; `allow_nonpositive` accepts
    zero and negative prices.

    >>> from rxtrading import Tick, from_iterable
    >>> from rxtrading.indicators import volume
    >>> ticks = from_iterable([Tick("A", 0, 10.0, 50), Tick("A", 1, 11.0, 300)])
    >>> _ = ticks.pipe(only_where(volume >= 100)).subscribe(lambda tick: print(tick.price))
    11.0
    """
    if not isinstance(condition, Indicator):
        raise ParameterError(
            f"only_where takes a condition such as volume >= 100, not {condition!r:.60}: "
            "for a function of the event, use stock filter"
        )
    root = condition_of(condition)

    def gives(given: Schema) -> Schema:
        check_condition(root, given)
        return with_nonpositive(check_fields([condition], given), allow_nonpositive)

    return operator(lambda: _OnlyWhere(condition), gives)


class _OnlyWhere(IndicatorStage):
    def __init__(self, condition: Indicator) -> None:
        super().__init__([condition])
        self.signature = describe_call("only_where", condition)

    def output(self, burst: Burst, columns: list[Column]) -> Burst:
        (holds,) = columns
        if not isinstance(burst, Columns):
            return list(compress(burst, as_list(holds)))
        return burst.take(as_truths(holds).nonzero()[0])


def only_symbols(symbols: Iterable[str]) -> Operator[Any]:
    """Pass on the events of these symbols, and warn of a symbol that never appears."""
    wanted = frozenset(symbols)
    return operator(lambda: _OnlySymbols(wanted), Schema.unchanged)


class _OnlySymbols(Stage):
    def __init__(self, wanted: frozenset[str]) -> None:
        self._wanted = wanted
        self._unseen = set(wanted)
        self.parameters = [wanted]

    def process(self, burst: Burst) -> Iterator[Burst]:
        if isinstance(burst, Columns):
            codes = [burst.symbols.codes.get(symbol, -1) for symbol in self._wanted]
            kept = burst.take(np.isin(burst.codes, codes))
            if self._unseen:
                self._unseen -= {kept.symbols.names[code] for code in np.unique(kept.codes)}
            yield kept
        else:
            events = [event for event in burst if _symbol_of(event) in self._wanted]
            self._unseen -= set(map(_symbol_of, events))
            yield events

    def finish(self) -> Iterable[Burst]:
        if self._unseen:
            log.warning("no row has the symbol %s", " or ".join(map(repr, sorted(self._unseen))))
        return ()


def _symbol_of(event: Any) -> Any:
    try:
        return event["symbol"] if isinstance(event, Mapping) else event.symbol
    except (AttributeError, KeyError):
        raise ParameterError(
            f"choosing symbols needs rows that have a field named symbol, not {event!r:.80}"
        ) from None


def require_fields(title: str, fields: Collection[str]) -> Operator[Any]:
    """Pass events on, but fail in the name of `title` if their file lacks one of `fields`."""
    return operator(lambda: _RequireFields(title, fields), Schema.unchanged)


class _RequireFields(Stage):
    def __init__(self, title: str, fields: Collection[str]) -> None:
        self.title, self.reads = title, fields

    def process(self, burst: Burst) -> Iterable[Burst]:
        return (burst,)
