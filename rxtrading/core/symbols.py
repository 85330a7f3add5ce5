"""Symbols as small integers, so that compiled code can index by them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH, MAX_SYMBOLS

Codes = NDArray[np.int32]


class Symbols:
    """A table of symbols that only grows. A symbol's code is its place in `names`.

    A source keeps one table for all its batches. An operator keeps its own and translates,
    so that its state does not depend on the source's numbering.
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self.codes: dict[str, int] = {}
        self.indices: set[str] = set()  # the symbols known to be indices, not equities
        self.owner = object()
        """What it has in common with the tables that replace it when symbols are forgotten."""
        self._foreign: Symbols | None = None
        self._translation = np.empty(0, np.int32)
        self._same_numbering = True
        self.encode(names)

    def __len__(self) -> int:
        return len(self.names)

    def code(self, symbol: str) -> int:
        """Return the code of `symbol`, which is added if it is new."""
        code = self.codes.get(symbol)
        if code is None:
            self._check_new(symbol)
            code = self.codes[symbol] = len(self.names)
            self.names.append(str(symbol))
        return code

    def encode(self, symbols: Iterable[str]) -> Codes:
        """Return the codes of many symbols, adding those that are new."""
        if type(symbols) is list:
            with suppress(KeyError, TypeError):  # mostly all are known, and need no call of ours
                return np.fromiter(map(self.codes.__getitem__, symbols), np.int32, len(symbols))
        return np.fromiter(map(self.code, symbols), np.int32)

    def extend(self, names: list[str]) -> Codes:
        """Encode distinct names. Where all are new, this is several times as quick as `encode`."""
        end = len(self.names) + len(names)
        are_valid = end <= MAX_SYMBOLS and max(map(len, names), default=0) <= MAX_SYMBOL_LENGTH
        if not (are_valid and self.codes.keys().isdisjoint(names)):
            return self.encode(names)
        return self._append(names)

    def _append(self, names: list[str]) -> Codes:
        first, end = len(self.names), len(self.names) + len(names)
        self.codes.update(zip(names, range(first, end), strict=True))
        self.names += names
        return np.arange(first, end, dtype=np.int32)

    def translate(self, foreign: "Symbols", codes: Codes) -> Codes:
        """Return another table's `codes` in this table's numbering."""
        if foreign is self:  # or it would forget the other table, and learn it anew for each burst
            return codes
        if foreign is not self._foreign:
            self._foreign, self._translation = foreign, np.empty(0, np.int32)
            self._same_numbering = True
        known = len(self._translation)
        if known < len(foreign.names):
            # While this table is a copy of the other, that has checked the names already.
            is_copy = self._same_numbering and len(self.names) == known
            added = (self._append if is_copy else self.extend)(foreign.names[known:])
            self._same_numbering &= bool((added == np.arange(known, known + len(added))).all())
            self._translation = np.concatenate([self._translation, added])
        return codes if self._same_numbering else self._translation.take(codes)

    def without(self, symbols: Collection[str]) -> tuple[Self, NDArray[np.intp]]:
        """Return a new table of the other symbols, and their codes in this one.

        This one stays as it is, since bursts that have been passed on refer to it.
        """
        kept = [code for code, name in enumerate(self.names) if name not in symbols]
        table = type(self)()
        table.owner = self.owner
        table.extend([self.names[code] for code in kept])
        return table, np.array(kept, np.intp)

    def _check_new(self, symbol: object) -> None:
        if not isinstance(symbol, str):
            raise InputError(f"a symbol must be text, not {symbol!r}")
        if len(symbol) > MAX_SYMBOL_LENGTH:
            raise InputError(
                f"the symbol {symbol[:20]!r}... has {len(symbol):,} characters; "
                f"the limit is {MAX_SYMBOL_LENGTH}"
            )
        if len(self.names) >= MAX_SYMBOLS:
            raise InputError(
                f"more than {MAX_SYMBOLS:,} symbols, which is the limit: "
                "is the symbol column the right one?"
            )
