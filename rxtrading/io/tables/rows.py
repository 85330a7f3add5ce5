"""Rows of a table as Arrow columns, with their line numbers and what is wrong with them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import Mask, texts, to_arrow


class Rows(NamedTuple):
    """Some rows of a table. An empty cell is null."""

    columns: dict[str, pa.Array]
    lines: NDArray[np.int64]
    """The line of each row, or its number in a table that is not text."""
    faults: dict[int, InputError]
    """The errors that have been found, by line. Such a line may or may not be among the rows."""
    end: int
    """The last line that was read for these rows, counting comments and empty lines."""

    def where(self, keep: Mask) -> "Rows":
        """Return the rows that `keep` marks. They share their `faults` with these."""
        if keep.all():
            return self
        mask = to_arrow(keep)
        columns = {field: column.filter(mask) for field, column in self.columns.items()}
        return self._replace(columns=columns, lines=self.lines[keep])

    def with_constants(self, constants: Mapping[str, str]) -> "Rows":
        """Return the rows with a further column for each constant."""
        added = {
            field: pa.repeat(texts([it])[0], len(self.lines)) for field, it in constants.items()
        }
        return self._replace(columns={**self.columns, **added}) if added else self

    def valid(self) -> Mask:
        """Return which rows have no fault."""
        return ~np.isin(self.lines, list(self.faults))

    def reject(self, rows: Mask, error: InputError) -> None:
        """Record an error for the marked rows. A row keeps the first error that it gets."""
        for line in self.lines[rows].tolist():
            self.faults.setdefault(line, error)


def no_rows(end: int) -> Rows:
    return Rows({}, np.empty(0, np.int64), {}, end)
