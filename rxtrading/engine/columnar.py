"""Columns: a node's values over a burst, as floats, as cells or as a list."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.records import Bar, Row
from rxtrading.core.system.forks import hold_across_forks
from rxtrading.engine.compiler.cells import PackError, codec
from rxtrading.engine.compiler.shapes import (
    BOOL,
    BOOLS,
    FLOATS,
    INT,
    KINDS,
    NONE,
    NOTHING,
    Maybe,
    Number,
    Type,
    common_type,
    optional,
)
from rxtrading.engine.events import (
    AMOUNTS,
    HAS_PRICES,
    OF_QUOTES,
    PRICE_FIELDS,
    STAND_INS,
    amount,
    has_prices,
    no_such_field,
    plain,
    read_field,
)

_INTS = optional(INT)
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)
_RECORDS = frozenset({Bar, Row})
_FLOATS, _BOOLS = frozenset({float, type(None)}), frozenset({*BOOL.kinds, type(None)})
_TYPES = {float: FLOATS, int: INT}
_LONG = 2**16  # rows
_FEW_ROWS = 32  # fewer are quicker one by one
_NUMBERS = frozenset({float, int, bool, type(None)})
_importing = hold_across_forks(threading.RLock())  # or a child would wait for that import forever


@dataclass(frozen=True, slots=True)
class Cells:
    """A column of a type other than floats, as a compiled loop reads and writes it."""

    type: Type
    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells(self.type, self.array[rows])


@dataclass(frozen=True, slots=True)
class Labels:
    """A column with few distinct values, such as symbols: each row's code, and what it names."""

    codes: NDArray[Any]
    names: Sequence[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> "Labels":
        return Labels(self.codes[rows], self.names)


Column = NDArray[np.float64] | Cells | Labels | list[Any]
"""In an array of floats, what is not finite stands for `None`."""


def read_column(burst: Burst, name: str) -> Column:
    if name == HAS_PRICES:
        return _have_prices(burst)
    if not isinstance(burst, Columns):
        try:
            values = [
                getattr(event, name) if type(event) in _RECORDS else read_field(event, name)
                for event in burst
            ]
        except AttributeError:
            values = [read_field(event, name) for event in burst]
        return _normalized(values, name)
    array = burst.arrays.get(name if name in burst.arrays else STAND_INS.get(name, name))
    if array is not None:
        if array.dtype is _INT64 and name not in AMOUNTS:
            return Cells(INT, array)
        return array if array.dtype is _FLOAT64 else column_of(array, name)
    if name == "symbol":
        return Labels(burst.codes, burst.symbols.names)
    if name in OF_QUOTES and {"bid", "ask"} <= burst.arrays.keys():
        return column_of(OF_QUOTES[name](burst.arrays["bid"], burst.arrays["ask"]), name)
    raise no_such_field(name, ["symbol", *burst.arrays])


def _have_prices(burst: Burst) -> NDArray[np.float64]:
    if not isinstance(burst, Columns):
        return np.array(list(map(has_prices, burst)))
    closes = burst.arrays.get("close")
    if closes is not None and closes.dtype == np.float64 and (known := np.isfinite(closes)).all():
        return np.asarray(known, np.float64)
    columns = [as_floats(read_column(burst, it)) for it in PRICE_FIELDS if it in burst.arrays]
    finite = [np.isfinite(each) for each in columns if each is not None]
    return np.any(finite, 0).astype(np.float64) if finite else np.ones(len(burst))


def column_of(array: NDArray[Any], name: str) -> Column:
    kind = array.dtype.kind
    if kind == "f" or (kind in "biu" and name in AMOUNTS):
        return array.astype(np.float64, copy=False)
    if kind == "b":
        return Cells(BOOLS, array.astype(np.float64))
    if kind in "iu" and array.dtype != np.uint64:
        return Cells(INT, array.astype(np.int64, copy=False))
    values = array.tolist()
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {bool, int, float} and (name in AMOUNTS or kinds == {float}):
        return array.astype(np.float64)
    if kinds == {str}:
        return values  # type: ignore[no-any-return]
    if kinds == {bool}:
        return Cells(BOOLS, array.astype(np.float64))
    if kinds == {int} and kind == "O":
        with suppress(OverflowError):
            gaps = np.equal(array, None)  # type: ignore[call-overload]
            return Cells(_INTS, np.column_stack([gaps, np.where(gaps, 0, array).astype(np.int64)]))
    return _normalized(values, name)


def _normalized(values: list[Any], name: str) -> list[Any]:
    normalize = amount if name in AMOUNTS else plain
    return [it if type(it) is float and not it - it else normalize(it) for it in values]


def as_list(column: Column) -> list[Any]:
    """Return the column as Python values, with `None` where there is none."""
    if isinstance(column, list):
        return column
    if isinstance(column, Labels):
        return list(map(column.names.__getitem__, column.codes.tolist()))
    if isinstance(column, Cells):
        if column.type is INT:
            return column.array.tolist()  # type: ignore[no-any-return]
        if column.type in (BOOLS, _INTS):
            return as_array(column).tolist()  # type: ignore[no-any-return]
        return codec(column.type).unpack(column.array, len(column))
    values: list[Any] = column.tolist()
    if len(values) < _FEW_ROWS:
        return [None if value - value else value for value in values]
    for row in (~np.isfinite(column)).nonzero()[0].tolist():
        values[row] = None
    return values


def as_floats(column: Column) -> NDArray[np.float64] | None:
    """Return numbers and booleans as floats with NaN for `None`, or `None` for other values."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Cells):
        type_, array = column.type, column.array
        if type_ in (BOOLS, INT):
            return array.astype(np.float64, copy=False)
        if isinstance(type_, Maybe) and isinstance(type_.inner, Number):
            numbers = array[:, 1].view(np.float64) if "double" in type_.slots else array[:, 1]
            return np.where(array[:, 0], np.nan, numbers)
    values = as_list(column)
    return np.array(values, np.float64) if set(map(type, values)) <= _NUMBERS else None


def as_truths(column: Column) -> NDArray[np.bool_]:
    """Return where a condition holds. One that is `None` does not."""
    if isinstance(column, list) or (numbers := as_floats(column)) is None:
        return np.fromiter(map(bool, as_list(column)), bool, len(column))
    is_bool = isinstance(column, Cells) and column.type == BOOLS
    return numbers > 0 if is_bool else (numbers != 0) & np.isfinite(numbers)


def as_array(column: Column) -> NDArray[Any]:
    """Return the column for a burst: of floats, integers or booleans, or else of objects."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Cells):
        type_, array = column.type, column.array
        if type_ is INT:
            return array
        if type_ == BOOLS:
            return _with_gaps(array > 0, np.isnan(array))
        if type_ == _INTS:
            return _with_gaps(array[:, 1].copy(), array[:, 0] != 0)
        is_mixed = isinstance(type_, Maybe) and isinstance(type_.inner, Number)
        is_mixed = is_mixed and type_.slots[1:] == ("double", "i64")
        if is_mixed and ((array[:, 2] == KINDS.index(float)) | (array[:, 0] != 0)).all():
            return np.where(array[:, 0], np.nan, array[:, 1].view(np.float64))
    values = as_list(column)
    kinds = set(map(type, values))
    if kinds <= {float, type(None)}:
        return np.array(values, np.float64)
    if kinds == {bool} or (kinds == {int} and max(map(abs, values)) < 2**63):
        return np.array(values)
    return np.fromiter(values, object, len(values))


def _with_gaps(values: NDArray[Any], gaps: NDArray[np.bool_]) -> NDArray[Any]:
    if gaps.any():
        values = values.astype(object)
        values[gaps] = None
    return values


def taken(column: Column, rows: NDArray[np.intp]) -> Column:
    """Return the column's values at these rows."""
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    if isinstance(column, Labels):
        return Labels(column.codes[rows], column.names)
    return Cells(column.type, column.array[rows]) if isinstance(column, Cells) else column[rows]


def concatenated(first: Column, rest: Column) -> Column:
    if isinstance(rest, np.ndarray | Cells):
        with suppress(PackError):
            type_, array = type_of_column(rest), rest.array if isinstance(rest, Cells) else rest
            head = as_loop_input(first, type_).reshape(len(first), *array.shape[1:])
            return as_column(type_, np.concatenate([head, array]))
    return as_list(first) + as_list(rest)


def taken_or_none(column: Column, rows: NDArray[np.intp]) -> Column:
    """Return the column's values at these rows, and `None` for a row of -1."""
    if isinstance(column, np.ndarray):
        return np.append(column, np.nan)[rows]
    if isinstance(column, Cells) and column.type == BOOLS:
        return Cells(BOOLS, np.append(column.array, np.nan)[rows])
    if isinstance(column, Cells) and isinstance(type_ := optional(column.type), Maybe):
        cells = np.append(as_loop_input(column, type_), codec(type_).pack([None]))
        return Cells(type_, cells.reshape(len(column) + 1, -1)[rows])
    return taken([*as_list(column), None], rows)


def type_of_column(column: Column) -> Type:
    if isinstance(column, Cells):
        return column.type
    if isinstance(column, Labels):
        column = as_list(column[:1])
    found = common_type(column) if isinstance(column, list) else NOTHING
    return FLOATS if found in (NOTHING, NONE) else found if found == INT else optional(found)


def empty_column(type_: Type, length: int, place: int = 0) -> NDArray[Any]:
    """Return the array for a loop's output. `place` counts the loop's outputs."""
    if type_ is not FLOATS and type_ is not BOOLS:
        return np.empty((length, len(type_.slots)), np.int64)
    if length <= _LONG:
        return np.empty(length)
    with _importing:
        import pyarrow as pa

    # Arrow's pool uses its memory again. To clear new pages takes longer than most loops do.
    # Large arrays all start at one offset in a page, and would compete for one cache line.
    skipped = 72 * (place % 64)
    return np.frombuffer(pa.allocate_buffer(8 * (skipped + length)), np.float64)[skipped:]


def as_column(type_: Type, array: NDArray[Any]) -> Column:
    return array if type_ == FLOATS else Cells(type_, array)


def as_loop_input(column: Column, type_: Type) -> NDArray[Any]:
    """Return the array from which a loop reads `column` as this type, or raise `PackError`."""
    if isinstance(column, Cells):
        if column.type is type_:
            return np.ascontiguousarray(column.array)
        if column.type is INT and type_ is _INTS:
            return np.column_stack([np.zeros_like(column.array), column.array])
    elif type_ is FLOATS and isinstance(column, np.ndarray):
        return np.ascontiguousarray(column)
    values = as_list(column)
    if len(values) == 1 and type_ is _TYPES.get(type(value := values[0])) and abs(value) < 2**63:
        return np.array(values)  # as from a feed
    if type_ is FLOATS or type_ is BOOLS:
        if not (_FLOATS if type_ is FLOATS else _BOOLS).issuperset(map(type, values)):
            raise PackError
        return np.array(values, np.float64)
    if type_ is INT and set(map(type, values)) == {int}:
        try:
            return np.array(values, np.int64)
        except OverflowError:
            raise PackError from None
    return codec(type_).pack(values)
