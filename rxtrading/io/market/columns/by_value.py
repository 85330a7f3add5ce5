"""Finding, by a table's first rows and its path, the symbols and times that no name shows.

An unused column may change what the rows mean. It is used where that is sure, and asked about
where it is not.
"""

from typing import NamedTuple

import numpy as np

from rxtrading.core.timetable import Times
from rxtrading.io.market.columns import order_books
from rxtrading.io.market.columns.symbols import (
    ask_about,
    find_symbol_columns,
    is_constant,
    labels_of,
)
from rxtrading.io.market.columns.times import TimeColumns, are_times_of_day
from rxtrading.io.market.formats.fields import MAIN_PRICE, Kind
from rxtrading.io.market.formats.layouts import Layout
from rxtrading.io.market.options import ONE_SYMBOL, Options, ignored_keys
from rxtrading.io.tables.header import VERBATIM, WATCHED, Header, Sampler, key_of
from rxtrading.io.tables.paths import date_in_name, partitions_of
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import numbers

_MAX_COLUMNS, _ENOUGH_ROWS = 200, 20


class _Decision(NamedTuple):
    places: dict[str, int]
    is_undated: bool
    """Whether the rows have times of day and no column of dates."""


class ValueMatcher:
    """Completes the header of tables that share one. What the first shows holds for the rest."""

    def __init__(self, kind: Kind, layout: Layout, options: Options) -> None:
        self._kind, self._layout, self._options = kind, layout, options
        self._ignored = ignored_keys(options)
        self._time_columns = TimeColumns(kind, layout, options)
        self._decisions: dict[frozenset[str], _Decision] = {}

    def __call__(self, header: Header, path: str, sample: Sampler) -> Header:
        if self._kind != "bars":
            order_books.check_names(header.names)
        header = _with_partitions(header, path)
        date = None if header.gives("date") else date_in_name(path)
        unused = self._unused(header)
        if header.symbols or not (unused or date):
            return header
        if header.missing():
            is_a_day = self._kind == "bars" and header.missing() == ["time"]
            if date and is_a_day and _has_each_symbol_once(sample(header)[0]):
                return header._replace(constants={**header.constants, "time": date})
            return header
        if (decision := self._decisions.get(frozenset(header.constants))) is None:
            rows, decimal = sample(header.with_places(unused))
            decision = self._decide(header, rows.with_constants(header.constants), decimal, unused)
            if len(rows.lines) >= _ENOUGH_ROWS:
                self._decisions[frozenset(header.constants)] = decision
        dated = {"date": date} if date and decision.is_undated else {}
        return header._replace(places=decision.places, constants={**header.constants, **dated})

    def _unused(self, header: Header) -> list[int]:
        """Return the places of the columns that give no field of the record, even if kept."""
        if self._layout.id_column or "type" in header.places:
            return []  # the vendor's format leaves nothing open
        used = {
            place
            for field, place in header.places.items()
            if field[0] != VERBATIM or field[1:2] == " "
        }
        return [
            place
            for place, name in enumerate(header.names[: len(used) + _MAX_COLUMNS])
            if name and place not in used and key_of(name) not in self._ignored
            if header.names.count(name) == 1
        ]

    def _decide(
        self, header: Header, rows: Rows, decimal: str | None, unused: list[int]
    ) -> _Decision:
        """Find dates, times and symbols among the `unused`, and refuse an order book."""
        if not len(rows.lines):
            return _Decision(header.places, True)
        place_of = {header.names[place]: place for place in unused}
        columns = {name: rows.columns[f"{VERBATIM}{place}"] for name, place in place_of.items()}
        places = dict(header.places)
        is_undated = not header.gives("date") and are_times_of_day(rows.columns["time"])
        if is_undated:
            if name := self._time_columns.find_dates(columns):
                places["date"], rows.columns["date"] = place_of[name], columns.pop(name)
            else:
                rows = rows.with_constants({"date": "2000-01-01"})
            is_undated = name is None
        elif "time" in places and (name := self._time_columns.find_clock(header, rows, columns)):
            places["date"], rows.columns["date"] = places["time"], rows.columns["time"]
            places["time"], rows.columns["time"] = place_of[name], columns.pop(name)

        times, known = self._time_columns.local_times(rows)
        prices = np.where(known, numbers(rows, MAIN_PRICE[self._kind], decimal), np.nan)
        is_unnamed = not (header.gives("symbol") or self._options.keys() & ONE_SYMBOL)
        if is_unnamed or (known.all() and self._repeats_bars(rows, times)):
            labels = {name: it for name in columns if (it := labels_of(columns[name])) is not None}
            names, is_sure = find_symbol_columns(labels, times, prices, bars=self._kind == "bars")
            if is_sure and is_unnamed:
                places["symbol"], rows.columns["symbol"] = place_of[names[0]], columns.pop(names[0])
            elif names:
                raise ask_about(names)
            elif is_unnamed:
                places |= {WATCHED + it: place_of[it] for it in labels if is_constant(labels[it])}
        if self._kind == "ticks" and self._layout.kind is None:
            sizes = numbers(rows, "volume", decimal) if "volume" in rows.columns else None
            order_books.check_values(columns, rows.columns.get("symbol"), times, prices, sizes)
        return _Decision(places, is_undated)

    def _repeats_bars(self, rows: Rows, times: Times) -> bool:
        """Return whether the symbol column seems to hold only the roots of several contracts."""
        is_named = self._options.keys() & {*ONE_SYMBOL, "symbol_column"}
        if self._kind != "bars" or is_named or "symbol" not in rows.columns:
            return False
        bars = set(zip(rows.columns["symbol"].to_pylist(), times.tolist(), strict=True))
        return len(bars) < 0.8 * len(times)


def _with_partitions(header: Header, path: str) -> Header:
    """Add the fields that the table lacks, and that folders such as `symbol=IBM` give."""
    if not (partitions := partitions_of(path)):
        return header
    found = header.wanted.match([*header.names, *partitions])
    values = [*partitions.values()]
    count = len(header.names)
    constants = {
        field: values[place - count]
        for field, place in found.places.items()
        if place >= count and field not in header.places
    }
    return header._replace(constants=constants)


def _has_each_symbol_once(rows: Rows) -> bool:
    return "symbol" in rows.columns and len(rows.columns["symbol"].unique()) == len(rows.lines)
