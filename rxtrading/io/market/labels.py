"""Unused columns that may hold symbols: their values, and a watch on those that start out even."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.timetable import Times
from rxtrading.io.market.symbol_column import symbol_columns
from rxtrading.io.tables.arrays import nulls, to_numpy
from rxtrading.io.tables.cells import Ambiguous, quoted
from rxtrading.io.tables.header import WATCHED
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text

_FRACTION = r"^[-+$]?[\d.,' ]*[.,]\d+([eE][-+]?\d+|[%KMB])?$"
_JUDGED_ROWS = 2000


def labels_of(column: pa.Array) -> NDArray[Any] | None:
    """A column of text or whole numbers. Any other holds no symbols."""
    if column.null_count == len(column):
        return None
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = to_numpy(column.cast(pa.float64(), safe=False), np.float64)
        return values if np.isfinite(values).all() and not (values % 1).any() else None
    if column.type != pa.string():
        return None
    whole = pc.replace_substring_regex(column, r"^(\d+)\.0$", r"\1")  # as pandas writes some
    if pc.match_substring_regex(whole, _FRACTION).true_count:
        return None
    if not pc.match_substring_regex(whole, r"^-?\d{1,15}$").false_count:
        return to_numpy(whole.cast(pa.float64()), np.float64)
    return np.array([cell or "" for cell in whole.to_pylist()], object)


def could_change_symbol(labels: NDArray[Any]) -> bool:
    """A table that is sorted by symbol shows only one in its first rows."""
    return bool(labels[0]) and str(labels[0]).isascii() and bool((labels == labels[0]).all())


def question(names: Sequence[str]) -> Ambiguous:
    choices = " or ".join(f"symbol_column={name!r}" for name in names[:3])
    return Ambiguous(
        f"the values of {' and '.join(map(quoted, names[:3]))} behave as symbols: say {choices}; "
        f"if they are none, say ignore={','.join(names)!r}"
    )


class Watch:
    """Judges each watched column where it changes, beside the table's first rows."""

    def __init__(self, places: Mapping[str, int], *, bars: bool) -> None:
        self._bars = bars
        self._first: dict[str, pa.Scalar] = {}
        # By column: rows with its first value, and rows with another.
        self._seen: dict[str, tuple[list[Any], list[Any]]] = {
            field: ([], []) for field in places if field.startswith(WATCHED)
        }

    def check(self, rows: Rows, times: Times, prices: NDArray[np.float64]) -> None:
        for field, (same, other) in list(self._seen.items()):
            column = as_text(rows.columns[field], "unused")
            first = self._first.setdefault(field, column[0])
            changed = to_numpy(pc.not_equal(column, first), bool)
            for seen, some in (same, ~(changed | nulls(column))), (other, changed):
                if room := _JUDGED_ROWS - len(seen):
                    at = np.flatnonzero(some)[:room]
                    cells = (column[row].as_py() for row in at.tolist())
                    seen += zip(cells, times[at].tolist(), prices[at].tolist(), strict=True)
            if changed.any():
                labels, *values = map(np.array, zip(*same, *other, strict=True))
                name = field.removeprefix(WATCHED)
                if symbol_columns({name: labels}, *values, bars=self._bars).names:
                    rows.blame(changed, question([name]))
                if len(other) == _JUDGED_ROWS:
                    del self._seen[field]
