"""The keys of events as small integers, so that a kernel can index by them."""

from collections.abc import Collection
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError, RxTradingError
from rxtrading.core.limits import MAX_SYMBOLS
from rxtrading.core.records import step_error
from rxtrading.core.symbols import Codes, Symbols
from rxtrading.operators.keyed_scan import Key

_SLACK = 4096  # keys


class Keys(Symbols):
    """A table like that of symbols, whose names may be any values that can be hashed."""

    names: list[Any]

    def __init__(self, key: Key = None, caller: str = "") -> None:
        super().__init__()
        self._key, self._caller, self._kept = key, caller, 0

    @property
    def is_crowded(self) -> bool:
        """Whether so many have come since the last `without` that another is worth its cost."""
        return len(self) > min(2 * self._kept + _SLACK, (self._kept + MAX_SYMBOLS) // 2)

    def of(self, burst: Burst) -> Codes:
        """Return the code of each event's key."""
        key: Any = self._key
        if key is None:
            return np.full(len(burst), self.code(None), np.int32)
        if isinstance(burst, Columns) and key == "symbol":
            codes = self.translate(burst.symbols, burst.codes)
            self._kept = len(self)  # any that it forgot would come back with the next burst
            return codes
        try:
            if isinstance(burst, Columns) and key in burst.arrays:
                return self.encode(burst.values(key))
            return self.encode(list(map(attrgetter(key) if isinstance(key, str) else key, burst)))
        except RxTradingError:
            raise
        except Exception as error:
            raise step_error(self._caller, next(iter(burst)), error) from error

    def code(self, symbol: Any) -> int:
        code = self.codes.get(symbol)
        if code is None:
            if len(self) >= MAX_SYMBOLS:
                raise InputError(f"{self._caller} has met {MAX_SYMBOLS:,} keys, which is the limit")
            code = self.codes[symbol] = len(self.names)
            self.names.append(symbol)
        return code

    def extend(self, names: list[Any]) -> Codes:
        return self.encode(names)

    def without(self, symbols: Collection[Any]) -> tuple[Self, NDArray[np.intp]]:
        table, kept = super().without(symbols)
        table._key, table._caller, table._kept = self._key, self._caller, len(kept)
        return table, kept
