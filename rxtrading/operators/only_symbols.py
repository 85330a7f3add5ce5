"""A filter by symbol that keeps columns as columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import ParameterError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import log
from rxtrading.core.streams.stream import Operator, Stage, operator


def only_symbols(symbols: Iterable[str]) -> Operator[Any]:
    """Pass on the events of these symbols."""
    wanted = frozenset(symbols)
    return operator(lambda: _OnlySymbols(wanted), Schema.unchanged)


class _OnlySymbols(Stage):
    def __init__(self, wanted: frozenset[str]) -> None:
        self._wanted = wanted
        self._unmet = set(wanted)
        self.parameters = [wanted]

    def process(self, burst: Burst) -> Iterator[Burst]:
        if isinstance(burst, Columns):
            codes = [burst.symbols.codes.get(symbol, -1) for symbol in self._wanted]
            kept = burst.take(np.isin(burst.codes, codes))
            if self._unmet:
                self._unmet -= {kept.symbols.names[code] for code in np.unique(kept.codes)}
            yield kept
        else:
            events = [event for event in burst if _symbol_of(event) in self._wanted]
            self._unmet -= set(map(_symbol_of, events))
            yield events

    def finish(self) -> Iterable[Burst]:
        if self._unmet:
            log.warning("no row has the symbol %s", " or ".join(map(repr, sorted(self._unmet))))
        return ()


def _symbol_of(event: Any) -> Any:
    try:
        return event["symbol"] if isinstance(event, Mapping) else event.symbol
    except (AttributeError, KeyError):
        raise ParameterError(
            f"choosing symbols needs rows that have a field named symbol, not {event!r:.80}"
        ) from None
