"""A finished strategy's rows with their fills, in the order of their ends."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.results.implied_fills import implied_fills
from rxtrading.backtesting.results.row_fills import (
    Places,
    Recording,
    places_after,
    settle,
    with_fills,
)
from rxtrading.backtesting.results.stats_options import end_order, outline_of
from rxtrading.backtesting.simulation.fills import TradedBars, by_row
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Columns
from rxtrading.core.errors import InputError
from rxtrading.core.joining import joined, times_of
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Symbols
from rxtrading.core.trading_days import Days, days_of

_TALLIED = ("start", "end", "open", "close", "units", "fill_price", "cost", "pnl", "equity")


class SortedRows:
    """A strategy's rows, sorted. Bursts that come straight from it in order are not copied."""

    parts: Sequence[TradedBars]
    """All the rows, with one table of symbols."""

    def __init__(
        self, bursts: Sequence[Any], schema: Schema, timezone: str | None, recording: Recording
    ) -> None:
        self._bursts, self._schema, self._timezone = bursts, schema, timezone
        self.strategy = schema.strategy if isinstance(schema, BacktestSchema) else None
        self.merged: list[tuple[Strategy, int]] = []
        """If the rows are of several strategies: each, with the number of its symbols."""
        self._strategies = recording.strategies
        self._order: Any = slice(None)
        self._places: Places | None = None
        self._is_direct = all(isinstance(burst, TradedBars) for burst in bursts)
        self._recording = Recording(bursts) if self._is_direct else recording
        if self._is_direct and len({id(burst.symbols) for burst in bursts}) == 1:
            self.parts, self.outline = bursts, outline_of(map(self.days_of, bursts))
            if self.outline.is_in_order:
                return
        self.parts = [self.whole]
        self.outline = outline_of([self.days_of(self.whole)])

    def days_of(self, rows: Columns) -> Days:
        return days_of(rows, self._schema, self._timezone, "performance")

    def marked_parts(self) -> Iterator[tuple[TradedBars, Any]]:
        """Yield each part with its period marks. Rows that were added count as bars here."""
        first = 0
        for part in self.parts:
            yield with_fills(part, part.fills), self.outline.marks[first : first + len(part)]
            first += len(part)

    @cached_property
    def names(self) -> list[str]:
        """The symbols that have rows."""
        names = self.parts[0].symbols.names
        has_rows = np.zeros(len(names), bool)
        for part in self.parts:
            if not has_rows.all():
                has_rows[part.codes] = True
        return list({names[code] for code in np.flatnonzero(has_rows)})

    @cached_property
    def whole(self) -> TradedBars:
        """All the rows at once, with the fields that a tally needs."""
        rows = joined(self._bursts, Symbols(), _TALLIED)
        self._order = end_order(rows, self._schema, self._timezone, "performance")
        places = None if self._is_direct else self._recording.places_in(rows)
        if not isinstance(self._order, slice):
            moves = places_after(self._order)
            places = moves if places is None else np.append(moves, -1)[places]
        self._places, rows = places, rows.take(self._order)
        fills, is_unknown = self._recording.fills(places), np.full(len(rows), not self._is_direct)
        if places is not None:
            is_unknown[places[places >= 0]] = False
            settle(fills, rows)
        if is_unknown.any():
            implied = implied_fills(rows, is_unknown, self._schema.timezone)
            fills = by_row(np.concatenate([fills, implied]))
        owners, tables = self._recording.owners(places, len(rows))
        rows = _by_account(rows, owners)
        if len(rows) and not is_unknown.any() and self._strategies.keys() >= set(tables):
            self._note_strategies(rows, owners, tables)
            if places is not None and any(self._strategies[it].funding for it in tables):
                self._refuse_gaps(places)
        return with_fills(rows, fills)

    def _refuse_gaps(self, places: Places) -> None:
        """A portfolio's symbols, or a span of its time, have a return. Scattered rows have none."""
        if (places < 0).any() and self._recording.skips_pnl(places):
            raise InputError(
                "an operator after the portfolio dropped rows that have some of its pnl, so the "
                "stats would be wrong: give performance all rows, or those of some symbols or of "
                "a span of time. The result has the .fills and the .trades"
            )

    def _note_strategies(self, rows: Columns, owners: Places, tables: list[object]) -> None:
        if len(tables) == 1:
            self.strategy = self._strategies[tables[0]]
            return
        counts = np.bincount(owners[np.unique(rows.codes, return_index=True)[1]])
        found = [(self._strategies[tables[at]], int(counts[at])) for at in np.flatnonzero(counts)]
        self.merged = found if len(found) > 1 else []
        self.strategy = found[0][0] if len({each for each, _ in found}) == 1 else None

    def with_all_fields(self) -> Columns:
        return joined(self._bursts, Symbols()).take(self._order)

    def levels(self) -> Floats | None:
        return self._recording.levels(self._places, len(self.outline.marks))


def _by_account(rows: Columns, owners: Places) -> Columns:
    """Where merged strategies trade one symbol side by side, give it a code for each of them."""
    if not owners.any():
        return rows
    order = np.lexsort((times_of(rows, "end"), rows.codes))
    if not ((np.diff(rows.codes[order]) == 0) & (np.diff(rows.arrays["end"][order]) == 0)).any():
        return rows
    accounts, codes = np.unique(owners * len(rows.symbols) + rows.codes, return_inverse=True)
    symbols = Symbols()
    symbols.names = [rows.symbols.names[each] for each in accounts % len(rows.symbols)]
    symbols.codes = {name: code for code, name in enumerate(symbols.names)}
    return Columns(rows.record, symbols, codes.astype(np.int32), rows.arrays)
