"""A block of a table's rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import Mask, texts, to_arrow
from rxtrading.io.tables.header import Header


class Rows(NamedTuple):
    """Some rows of a table. An empty cell is null."""

    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]
    faults: dict[int, InputError]
    """What is wrong, by line. Such a line may or may not be among the rows."""
    end: int
    """The last line that these rows account for."""

    def where(self, keep: Mask) -> "Rows":
        if keep.all():
            return self
        mask = to_arrow(keep)
        columns = {field: column.filter(mask) for field, column in self.columns.items()}
        return self._replace(columns=columns, lines=self.lines[keep])

    def unstacked(self, header: Header) -> "Rows":
        """A row for each symbol, where a line has a set of columns for each."""
        if not header.symbols or not self.columns:
            return self
        symbols, count = list(dict.fromkeys(filter(None, header.symbols))), len(self.lines)
        order = to_arrow(np.arange(count * len(symbols)).reshape(len(symbols), count).T.ravel())
        columns = {"symbol": texts(symbols).take(to_arrow(np.tile(np.arange(len(symbols)), count)))}
        for field in header.places:
            parts = [self.columns.get(f"{field}/{s}", self.columns.get(field)) for s in symbols]
            types = {part.type for part in parts if part is not None}
            kind = types.pop() if len(types) == 1 else pa.string()
            parts = [pa.nulls(count, kind) if part is None else part.cast(kind) for part in parts]
            columns[field] = pa.concat_arrays(parts).take(order)
        return self._replace(columns=columns, lines=self.lines.repeat(len(symbols)))

    def with_constants(self, constants: Mapping[str, str]) -> "Rows":
        """With a further column for each, which has its value in every row."""
        added = {
            field: pa.repeat(texts([it])[0], len(self.lines)) for field, it in constants.items()
        }
        return self._replace(columns={**self.columns, **added}) if added else self

    def sound(self) -> Mask:
        """Which rows have no fault."""
        return ~np.isin(self.lines, list(self.faults))

    def blame(self, rows: Mask, error: InputError) -> None:
        for line in self.lines[rows].tolist():
            self.faults.setdefault(line, error)


def no_rows(end: int) -> Rows:
    return Rows({}, np.empty(0, np.int64), {}, end)
