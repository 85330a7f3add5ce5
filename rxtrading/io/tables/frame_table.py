"""A pandas or polars DataFrame or an Arrow table, read as a file's table is."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import plain, to_arrow, with_own_zones
from rxtrading.io.tables.file_table import REVIEWED_ROWS, RowBlock
from rxtrading.io.tables.header import Header, Matcher, match_levels
from rxtrading.io.tables.input_file import FileFingerprint
from rxtrading.io.tables.rows import Rows, no_rows

UNNAMED_INDEX = "datetime index"
BATCH_ROWS = 1 << 17
_FIRST_ROWS = 1 << 14  # the first block is smaller, since a survey converts it too


def is_frame(value: Any) -> bool:
    return _is_pandas(value) or (hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"))


class FrameColumns:
    """A frame's columns, including a pandas index. Each is converted to Arrow when first used."""

    def __init__(self, frame: Any) -> None:
        frame = frame if _is_pandas(frame) else _as_table(frame)
        columns = _columns_of(frame)
        self.names = [name for name, _ in columns]
        self._columns, self._length = [column for _, column in columns], len(frame)

    @property
    def is_bare(self) -> bool:
        """Whether the columns have numbers for names, as in a frame made from a list of rows."""
        return bool(self.names) and not isinstance(self.names[0], str | tuple)

    def __len__(self) -> int:
        return self._length

    def head(self, rows: int) -> "FrameColumns":
        part = copy(self)
        part._length = min(rows, self._length)
        return part

    def column(self, place: int, rows: int | None = None) -> pa.Array | pa.ChunkedArray:
        """Return a whole column, or its first `rows` values."""
        column = self._columns[place] = with_own_zones(self._columns[place])
        if rows is not None:
            column = getattr(column, "iloc", column)[:rows]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        if str(column.dtype).startswith("period"):  # Arrow would give their ordinals
            column = column.array.to_timestamp()
        is_whole = column.dtype == np.float64 and not np.isnan(column.to_numpy().min(initial=0))
        try:
            # Arrow's own search for NaN is slow.
            array = to_arrow(column.to_numpy()) if is_whole else pa.array(column)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            name = self.names[place]
            raise InputError(f"the frame's column {name!r} is not of one type: {error}") from None
        if rows is None:
            self._columns[place] = array
        return array


class FrameTable:
    """A frame with the interface of a `FileTable`. `columns` renames its first columns."""

    name = "the frame"

    def __init__(
        self,
        frame: FrameColumns,
        match: Matcher,
        decimal: str | None,
        columns: Sequence[str] | None = None,
    ) -> None:
        self.decimal = decimal or "."
        self.first_rows = no_rows(0)  # none are kept, since a frame is always read from its start
        self._length = len(frame)
        renamed = [*(columns or ())][: len(frame.names)]
        names = [*renamed, *frame.names[len(renamed) :]] or [""]
        levels = [(*name, "")[:2] if type(name) is tuple else (name, "") for name in names]
        upper, lower = ([str(name) for name in level] for level in zip(*levels, strict=True))
        header = match_levels(upper, lower, match) if any(lower) else None
        header = header or match(list(map(str, names)))
        sample = partial(_first_rows, frame, self.decimal)
        self.header = header.reviewed(self.name, "", sample).check(self.name)
        self._columns = {field: frame.column(at) for field, at in self.header.cells().items()}

    def where(self, line: int) -> str:
        return f"{self.name}, row {line - 1}"

    def read(self, after: int = 0) -> Generator[RowBlock, None, None]:
        yield RowBlock(no_rows(0), FileFingerprint(self._length, 0, 0), 0)
        end = after
        while (start := end) < self._length:
            end = min(start + (BATCH_ROWS if start else min(_FIRST_ROWS, BATCH_ROWS)), self._length)
            try:
                columns = {field: plain(it[start:end]) for field, it in self._columns.items()}
            except pa.ArrowException as error:
                raise InputError(f"{self.name} has text that is not UTF-8: {error}") from None
            rows = self.header.unstack(Rows(columns, np.arange(start + 1, end + 1), {}, end))
            yield RowBlock(rows, FileFingerprint(self._length, end, 0), end)


def _first_rows(frame: FrameColumns, decimal: str, header: Header) -> tuple[Rows, str]:
    count = min(len(frame), REVIEWED_ROWS)
    columns = {field: pa.nulls(count, pa.string()) for field in header.places}
    for field, place in header.places.items():
        with suppress(InputError, pa.ArrowException):  # the column may turn out to be unwanted
            columns[field] = plain(frame.column(place, count))
    return Rows(columns, np.arange(count), {}, count), decimal


def _is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def _columns_of(frame: Any) -> list[tuple[Any, Any]]:
    if _is_pandas(frame):
        # The columns stay apart, so that an unwanted one that Arrow cannot hold does no harm.
        columns = list(frame.items())
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level)
            if name not in frame.columns and (name is not None or values.dtype.kind == "M"):
                columns.append((UNNAMED_INDEX if name is None else name, values))
        return columns
    return list(zip(frame.column_names, frame.columns, strict=True))


def _as_table(frame: Any) -> pa.Table:
    try:
        # Through `pa.table`, polars gives string views, which pyarrow 16 cannot convert.
        return frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    except pa.ArrowException as error:
        raise InputError(
            f"Arrow cannot hold a column of the frame ({error}): select only those to be read"
        ) from None
