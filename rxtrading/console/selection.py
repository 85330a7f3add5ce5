"""Which symbols the watch list has, and which of them is selected."""

import heapq

import numpy as np

from rxtrading.console.market import MarketState, as_floats

_HOLD_SECONDS, _SORTED_HOLD_SECONDS = 10.0, 1.0
_BUSIEST, _BUSIEST_BESIDE_SUBSCRIPTION = 40, 3
_LONGEST_SEARCH = 40


class Selection:
    """The watch list: the user's symbols, then the busiest, which change slowly enough to read."""

    def __init__(self, market: MarketState, symbols: list[str]) -> None:
        self.search: str | None = None
        """What has been typed, while the user is looking for a symbol."""
        self.choice = 0
        """Which of the search's matches Enter would add."""
        self.subscribed: list[str] = []
        self.order: str | None = None
        """The column that the list is sorted by."""
        self.descending = True
        self._sorted: list[str] = []
        self._sorted_until = 0.0
        self._market = market
        self._own = list(dict.fromkeys(symbols))
        self._follows_market = not symbols
        self._followed: list[str] = []
        self._chosen: str | None = None
        self._held_until = 0.0
        self._trades_then = 0.0

    @property
    def symbols(self) -> list[str]:
        return list(dict.fromkeys([*self._sorted, *self._own, *self._followed * (not self.order)]))

    @property
    def selected(self) -> str | None:
        return self._chosen or next(iter(self.symbols), None)

    def refresh(self, now: float) -> None:
        """Choose the busiest symbols again, after a while or after ten times as many trades."""
        market, trades = self._market, self._market.trades()
        if self._follows_market and (now >= self._held_until or trades > 10 * self._trades_then):
            self.subscribed = [symbol for symbol, *_ in market.subscription]
            busiest = market.busiest(_BUSIEST_BESIDE_SUBSCRIPTION if self.subscribed else _BUSIEST)
            followed = [*busiest, *sorted(self.subscribed, key=market.trades_of, reverse=True)]
            if self._chosen in self._followed and self._chosen not in followed:
                followed.insert(self._followed.index(self._chosen), self._chosen)
            self._followed = followed
            if followed:
                self._held_until, self._trades_then = now + _HOLD_SECONDS, trades
        if self.order and now >= self._sorted_until:
            self._sort(now)

    def sort_by_next(self, now: float) -> None:
        """Sort by the next column, or by none after the last."""
        names = [None, *self._market.column_names(), None]
        self.order = names[names.index(self.order) + 1] if self.order in names else None
        self.descending, self._chosen = True, None
        self._sort(now)

    def reverse(self, now: float) -> None:
        self.descending, self._chosen = not self.descending, None
        self._sort(now)

    def _sort(self, now: float) -> None:
        """Sort the user's symbols, or else the whole market. Empty cells go last."""
        market, self._sorted_until = self._market, now + _SORTED_HOLD_SECONDS
        if self.order is None:
            self._sorted = []
            return
        names = market.names if self._follows_market else self._own
        indices = np.array([market.indices[name] for name in names if name in market.indices], int)
        values = market.column(self.order, indices)
        keys = as_floats(values)
        if values.dtype == object and (texts := [isinstance(each, str) for each in values]):
            keys[texts] = np.unique(values[texts], return_inverse=True)[1]
        order = np.argsort(-keys if self.descending else keys, kind="stable")
        ranked = (market.names[index] for index in indices[order].tolist())
        kept = {*self._own, self._chosen}
        self._sorted = [name for at, name in enumerate(ranked) if at < _BUSIEST or name in kept]

    def move(self, steps: int, now: float) -> None:
        symbols, selected = self.symbols, self.selected
        if selected is not None:
            self._chosen = symbols[min(max(symbols.index(selected) + steps, 0), len(symbols) - 1)]
            self._held_until = now + _HOLD_SECONDS

    def matches(self) -> list[str]:
        """Return the symbols that contain the search, first those that begin with it."""
        wanted = (self.search or "").casefold()
        found = ((name.casefold().find(wanted), name) for name in self._market.names)
        ranked = ((index > 0, len(name), name) for index, name in found if index >= 0)
        return [name for *_, name in heapq.nsmallest(12, ranked)]

    def type(self, key: str) -> None:
        """Act on a key pressed during a search."""
        text, matches = self.search or "", self.matches()
        if key in ("down", "tab", "up"):
            self.choice = (self.choice + (-1 if key == "up" else 1)) % max(1, len(matches))
        elif key == "escape":
            self.search, self.choice = None, 0
        elif key == "enter" and matches:
            self._chosen = matches[self.choice]
            if self._chosen not in self._own:
                self._own.insert(0, self._chosen)
            self.search, self.choice = None, 0
        elif key == "backspace":
            self.search, self.choice = text[:-1], 0
        elif len(key) == 1 and key.isprintable():
            self.search, self.choice = (text + key)[:_LONGEST_SEARCH], 0
