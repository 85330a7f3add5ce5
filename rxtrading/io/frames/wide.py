"""A pandas frame with a set of columns for each symbol, as yfinance gives, stacked into rows."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from rxtrading.core.errors import InputError
from rxtrading.engine.events import AMOUNTS
from rxtrading.io.tables.header import Wanted, match_levels

_FIELDS = {field: field for field in AMOUNTS}


def is_wide(data: Any) -> bool:
    return hasattr(data, "iloc") and getattr(getattr(data, "columns", None), "nlevels", 1) > 1


class WideFrame:
    """A wide frame. Its `rows` are one symbol's after another's, less those with no values."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._pandas = frame, sys.modules["pandas"]
        is_shared = frame.columns.get_level_values(-1) == ""  # as an index is, once it is reset
        own, shared = frame, {}
        if is_shared.any():
            own, shared = frame.loc[:, ~is_shared], frame.loc[:, is_shared].droplevel(-1, axis=1)
        self._level = _level_of_symbols(own.columns)
        self._symbols = own.columns.unique(self._level)
        parts = [own.xs(symbol, axis=1, level=self._level) for symbol in self._symbols]
        self._kept = np.concatenate([part.notna().to_numpy().any(axis=1) for part in parts])
        rows = self._pandas.concat([part.assign(**shared) for part in parts])
        self.rows = rows.assign(symbol=self._symbols.repeat(len(frame)))[self._kept]

    def by_symbol(self, series: Any) -> Any:
        """Return values of the `rows` as a frame with a column for each symbol."""
        values = np.full(len(self._kept), np.nan if series.dtype.kind == "f" else None)
        values[self._kept] = series
        table = values.reshape(len(self._symbols), -1).T
        return self._pandas.DataFrame(table, self._frame.index, self._symbols)

    def by_row(self, values: list[Any]) -> list[dict[Any, Any]]:
        """Return values of the `rows` as a dict by symbol for each row of the wide frame."""
        table = self.by_symbol(np.fromiter(values, object, len(values))).to_numpy()
        return [dict(zip(self._symbols, row, strict=True)) for row in table]

    def with_columns(self, named: Mapping[str, Any]) -> Any:
        """Return the wide frame with a further set of columns for each of these series."""
        if not named:
            return self._frame.copy()
        added = self._pandas.concat(
            {name: self.by_symbol(it) for name, it in named.items()}, axis=1
        )
        added = added if self._level else added.swaplevel(axis=1)
        added.columns.names = self._frame.columns.names
        return self._pandas.concat([self._frame, added], axis=1)


def _level_of_symbols(columns: Any) -> int:
    """Return 0 or 1. Tickers such as OPEN and LOW look like fields, so a close settles it."""
    if columns.nlevels == 2 and len(columns):
        upper, lower = (tuple(map(str, columns.get_level_values(at).tolist())) for at in (0, 1))
        for required in ("close", "price"), tuple(_FIELDS):
            if header := match_levels(upper, lower, Wanted({"any": required}, _FIELDS).match):
                return int(header.symbols == lower)
    raise InputError(
        "the frame's columns must have one level, or one of fields such as close and one of symbols"
    )
