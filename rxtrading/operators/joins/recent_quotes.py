"""The buffer of quotes that `with_quotes` keeps. Importing this module loads numba."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst
from rxtrading.core.limits import MAX_TIME, MAX_WINDOW_VALUES, MIN_TIME
from rxtrading.core.symbols import Symbols
from rxtrading.operators.base.event_columns import as_quotes
from rxtrading.operators.joins import _quotes_kernel as kernel

_MIN_CAPACITY = 1 << 17
_NEW_CHAIN = np.array((kernel.NEVER, MIN_TIME - 1, kernel.NONE, kernel.NONE), kernel.CHAIN)


class RecentQuotes:
    """The quotes from `lag` before `now` on, and for bars those valid at multiples of `grid`.

    With `carries`, a quote that gives only one side keeps the other.
    """

    def __init__(self, lag: int, carries: bool) -> None:
        self.symbols = Symbols()
        self.now = MIN_TIME
        self.grid = 0
        self._lag, self._carries = lag, carries
        self._quotes, self._size = np.zeros(_MIN_CAPACITY, kernel.QUOTE), 0
        self._chains, self._swept = np.zeros(0, kernel.CHAIN), 0

    def add(self, burst: Burst) -> tuple[int, int]:
        """Add quotes. Return the time of the last, and how many came too late for a look-up."""
        new = as_quotes(burst, self.symbols)
        self._add_chains()
        if self._size + len(new) > len(self._quotes):
            self._forget()
            if (room := 2 * self._size + len(new)) > len(self._quotes):
                kept = self._quotes[: self._size]
                self._quotes = np.empty(room * 3 // 2, kernel.QUOTE)
                self._quotes[: self._size] = kept
        held = self._quotes, self._size, self._chains
        late = kernel.add(new.codes, *new.arrays.values(), self._carries, *held)
        self._size += len(new)
        return int(new.arrays["time"][-1]), late

    def look_up(
        self,
        first: int,
        wanted: tuple[Any, Any],
        complete_before: int,
        waits_for_late: bool,
        max_age: int,
        sides: Any,
    ) -> Any:
        """Fill `sides` for the `wanted` slots and times. Return the next row and the misses."""
        self._add_chains()
        held = self._quotes[: self._size], self._swept, self._chains
        row, self._swept, missed = kernel.look_up(
            first, *wanted, complete_before, waits_for_late, max_age, *held, *sides
        )
        return row, missed

    def never_quoted(self) -> list[str]:
        chains = self._chains[: len(self.symbols)]
        slots = np.flatnonzero((chains["last"] == kernel.NONE) & (chains["asked"] >= MIN_TIME))
        return [self.symbols.names[slot] for slot in slots]

    def quoted_between(self, after: int, until: int = MAX_TIME) -> set[str]:
        quotes = self._quotes[: self._size]
        slots = np.unique(quotes["slot"][(quotes["time"] > after) & (quotes["time"] <= until)])
        return {self.symbols.names[slot] for slot in slots}

    def keep_seen_after(self, time: int, silent: Collection[str]) -> None:
        """Forget the symbols that are `silent` or never looked up, and unquoted after `time`."""
        self._add_chains()
        codes, asked = self.symbols.codes, self._chains["asked"]
        asked[[codes[name] for name in silent if name in codes]] = MIN_TIME - 1
        gone = {name for name, code in codes.items() if asked[code] < MIN_TIME}
        numbers = np.full(len(self.symbols), kernel.NONE, np.int32)
        self.symbols, kept = self.symbols.without(gone - self.quoted_between(time))
        numbers[kept] = np.arange(len(kept))
        quotes, self._chains = self._quotes[: self._size], self._chains[kept]
        rows = np.flatnonzero(numbers[quotes["slot"]] != kernel.NONE)
        places = np.full(len(quotes) + 1, kernel.NONE, np.int32)  # `places[NONE]` is NONE
        places[rows] = np.arange(len(rows))
        quotes = quotes[rows]
        quotes["slot"] = numbers[quotes["slot"]]
        for table, links in (quotes, ("before", "after")), (self._chains, ("last", "cursor")):
            for link in links:
                table[link] = places[table[link]]
        self._quotes[: len(rows)], self._size, self._swept = quotes, len(rows), 0

    def save(self) -> Any:
        self._forget()
        tables = self._quotes[: self._size], self._chains[: len(self.symbols)]
        return [self.symbols.names, self.now, self.grid, *map(_columns, tables)]

    def restore(self, state: Any) -> None:
        names, self.now, self.grid, quotes, chains = state
        self.symbols.encode(names)
        self._add_chains()
        self._size = len(quotes["time"])
        self._quotes = np.zeros(self._size + _MIN_CAPACITY, kernel.QUOTE)
        for table, columns in ((self._quotes, quotes), (self._chains, chains)):
            for name, column in columns.items():
                table[name][: len(column)] = column

    def _forget(self) -> None:
        self._forget_before(self.now - self._lag, MIN_TIME)
        if self._size > MAX_WINDOW_VALUES + len(self.symbols):  # over the limit: drop the oldest
            newest = MAX_WINDOW_VALUES * 3 // 4
            floor = int(np.partition(self._quotes["time"][: self._size], -newest)[-newest])
            self._forget_before(max(self.now - self._lag, floor), floor)

    def _forget_before(self, now: int, floor: int) -> None:
        held = self._quotes[: self._size]
        self._size, self._swept = kernel.forget(held, self._chains, now, self.grid, floor), 0

    def _add_chains(self) -> None:
        if len(self.symbols) > len(self._chains):
            self._chains = np.concatenate([self._chains, _NEW_CHAIN.repeat(len(self.symbols))])


def _columns(table: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {name: table[name] for name in table.dtype.names or ()}
