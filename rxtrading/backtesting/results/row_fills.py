"""The fills behind a strategy's rows, wherever those have been since it made them."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from reactivex import Observable, abc

from rxtrading.backtesting.backtest import BacktestSchema
from rxtrading.backtesting.simulation.fills import FILL, TradedBars, by_row, traded_bars
from rxtrading.backtesting.simulation.position import Floats
from rxtrading.backtesting.simulation.strategy import Strategy
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.joining import floats_of, joined, times_of
from rxtrading.core.schema import Schema
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.streams.subscribing import Observer, scoped
from rxtrading.core.symbols import Symbols

Places = NDArray[np.int64]

_MOST_MERGED = 1 << 16  # strategies on one symbol


class Recording:
    """What the strategies of a run have emitted. A later operator passes on only the rows."""

    def __init__(self, bursts: Sequence[Any] = ()) -> None:
        self.bursts: list[TradedBars] = list(bursts)
        self.strategies: dict[object, Strategy] = {}
        """By the `owner` of their symbols. Each time that a strategy is applied, it has its own."""
        self._seen: set[int] = set()

    def of(self, results: Observable[Any]) -> Stream[Any]:
        """Return the same stream, whose run is recorded here."""
        # The scope has cycles, and would hold the bursts until a full collection.
        stream, weak = as_stream(results), weakref.ref(self)

        def see(burst: Burst, schema: Schema | None) -> None:
            is_traded = isinstance(burst, TradedBars) and isinstance(schema, BacktestSchema)
            if is_traded and (recording := weak()):
                recording._add(burst, schema)

        def subscribe(
            scope: Scope, observer: Observer, scheduler: abc.SchedulerBase | None
        ) -> abc.DisposableBase:
            scope.run.on_any_burst.append(see)
            return stream.bursts.subscribe(observer, scheduler=scheduler)

        return Stream(scoped(subscribe), stream.schema, stream.plan)

    def _add(self, burst: Any, schema: Any) -> None:
        if id(burst) not in self._seen:  # a sink or a merge may emit what it was given
            self._seen.add(id(burst))
            self.bursts.append(burst)
            self.strategies.setdefault(burst.symbols.owner, schema.strategy)

    def places_in(self, rows: Columns) -> Places:
        """Return where each recorded row is among these, or -1 if it is gone or has changed."""
        names = "end", "units", "fill_price", "pnl"
        parts = [_only(each, names) for each in self.bursts]
        made = joined(parts, rows.symbols)
        if not (len(made) and len(rows)):
            return np.full(len(made), -1)
        if len(made) == len(rows) and _agree(made, rows).all():  # even under other names
            return np.arange(len(rows))
        ends = np.concatenate([times_of(made, "end"), times_of(rows, "end")])
        ends = np.unique(ends, return_inverse=True)[1]
        own, given = _keys(made, ends[: len(made)]), _keys(rows, ends[len(made) :])
        _, found, at = np.intersect1d(own, given, return_indices=True)
        places = np.full(len(made), -1)
        same = _agree(made.take(found), rows.take(at))
        places[found[same]] = at[same]
        return places

    def skips_pnl(self, places: Places) -> bool:
        """Return whether a row with some pnl is gone from between two rows of its symbol."""
        made = joined([_only(each, ["pnl"]) for each in self.bursts], Symbols())
        kept = np.flatnonzero(places >= 0)
        gone = np.flatnonzero((places < 0) & (floats_of(made, "pnl") != 0))
        first, last = np.full(len(made.symbols), len(made)), np.full(len(made.symbols), -1)
        np.minimum.at(first, made.codes[kept], kept)
        np.maximum.at(last, made.codes[kept], kept)
        return bool(((first[made.codes[gone]] < gone) & (gone < last[made.codes[gone]])).any())

    def fills(self, places: Places | None) -> NDArray[Any]:
        """Return the fills of the rows that have `places`, or with `None` all, as they came."""
        fills = np.concatenate([np.empty(0, FILL), *(each.fills for each in self.bursts)])
        firsts = np.cumsum([0, *map(len, self.bursts)])[:-1]
        fills["row"] += firsts.repeat([len(each.fills) for each in self.bursts])
        if places is None:
            return fills
        fills["row"] = places[fills["row"]]
        return by_row(fills[fills["row"] >= 0])

    def owners(self, places: Places | None, count: int) -> tuple[Places, list[object]]:
        """Return for each row which of some owners of tables its strategy is, and those."""
        tables: dict[object, int] = {}
        numbers = [tables.setdefault(each.symbols.owner, len(tables)) for each in self.bursts]
        owners, made = np.zeros(count + 1, np.int64), slice(count) if places is None else places
        if len(tables) > 1:
            owners[made] = np.repeat(numbers, list(map(len, self.bursts)))
        return owners[:count], list(tables)

    def levels(self, places: Places | None, count: int) -> Floats | None:
        """Return the levels of `count` rows, if any has some."""
        if all(each.levels is None for each in self.bursts):
            return None
        parts = [
            np.full((2, len(it)), np.nan) if it.levels is None else it.levels for it in self.bursts
        ]
        if places is None:
            return np.concatenate(parts, axis=1)
        levels = np.full((2, count + 1), np.nan)
        levels[:, places] = np.concatenate(parts, axis=1)
        return levels[:, :count]


def _only(rows: Columns, names: Sequence[str]) -> Columns:
    return Columns(rows.record, rows.symbols, rows.codes, {it: rows.arrays[it] for it in names})


def _keys(rows: Columns, ends: Places) -> Any:
    """Number rows by end and symbol. Those of merged strategies may share both, and are ranked."""
    keys = ends * len(rows.symbols) + rows.codes
    ranks: Any = 0
    if not np.diff(ordered := np.sort(keys)).all():
        results = (floats_of(rows, name) for name in ("pnl", "fill_price", "units"))
        ranks = places_after(np.lexsort((*results, keys))) - ordered.searchsorted(keys)
    return keys * _MOST_MERGED + ranks


def _agree(made: Columns, rows: Columns) -> Any:
    own, given = floats_of(made, "fill_price"), floats_of(rows, "fill_price")
    same_price = (own == given) | (np.isnan(own) & np.isnan(given))
    return same_price & (floats_of(made, "units") == floats_of(rows, "units"))


def settle(fills: NDArray[Any], rows: Columns) -> None:
    """Have each row's last fill bear what a later operator has added to its cost or its pnl."""
    lasts = np.flatnonzero(np.diff(fills["row"], append=-1))
    own = fills["row"][lasts]
    paid = np.bincount(fills["row"], fills["cost"])[own]
    fills["cost"][lasts] += floats_of(rows, "cost")[own] - paid
    is_flat = fills["units"][lasts] == 0
    fills["pnl"][lasts[is_flat]] = floats_of(rows, "pnl")[own[is_flat]]


def places_after(order: Places) -> Places:
    """Return where each row is once they are taken in this order."""
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def with_fills(rows: Columns, fills: NDArray[Any]) -> TradedBars:
    """Return rows with their fills. A row for a symbol with no bar must be among them."""
    traded = traded_bars(rows, {}, fills[:0], None)
    traded.fills = fills
    return traded
