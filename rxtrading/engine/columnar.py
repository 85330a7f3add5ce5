"""A node's values over a burst, in the form that whoever made them had at hand."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns
from rxtrading.engine.compiler.cells import Misfit, codec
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
    OF_QUOTES,
    STAND_INS,
    amount,
    no_such_field,
    plain,
    read_field,
)

_INTS = optional(INT)
_NUMBERS = frozenset({float, int, bool, type(None)})
# Large arrays start at one place in a page, and so would compete for one line of the cache.
_STAGGER = cycle(range(0, 64 * 72, 72))


@dataclass(frozen=True, slots=True)
class Cells:
    """Values of another type than floats, as a compiled loop reads and writes them."""

    type: Type
    array: NDArray[Any]

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice) -> "Cells":
        return Cells(self.type, self.array[rows])


Column = NDArray[np.float64] | Cells | list[Any]
"""In an array of floats, what is not finite stands for `None`."""


def read_column(burst: Burst, name: str) -> Column:
    if not isinstance(burst, Columns):
        return _tidied([read_field(event, name) for event in burst], name)
    array = burst.arrays.get(name if name in burst.arrays else STAND_INS.get(name, name))
    if array is not None:
        return array if array.dtype == np.float64 else column_of(array, name)
    if name == "symbol":
        return burst.values(name)
    if name in OF_QUOTES and {"bid", "ask"} <= burst.arrays.keys():
        return column_of(OF_QUOTES[name](burst.arrays["bid"], burst.arrays["ask"]), name)
    raise no_such_field(name, ["symbol", *burst.arrays])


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
    if kinds == {bool}:
        return Cells(BOOLS, array.astype(np.float64))
    if kinds == {int} and kind == "O":
        with suppress(OverflowError):
            gaps = np.equal(array, None)  # type: ignore[call-overload]
            return Cells(_INTS, np.column_stack([gaps, np.where(gaps, 0, array).astype(np.int64)]))
    return _tidied(values, name)


def _tidied(values: list[Any], name: str) -> list[Any]:
    return list(map(amount if name in AMOUNTS else plain, values))


def as_list(column: Column) -> list[Any]:
    """The very values, with `None` where there is none."""
    if isinstance(column, list):
        return column
    if isinstance(column, Cells):
        if column.type in (BOOLS, INT, _INTS):
            return as_array(column).tolist()  # type: ignore[no-any-return]
        return codec(column.type).unpack(column.array, len(column))
    values: list[Any] = column.tolist()
    for row in (~np.isfinite(column)).nonzero()[0].tolist():
        values[row] = None
    return values


def as_floats(column: Column) -> NDArray[np.float64] | None:
    """Numbers and booleans as floats, with NaN for `None`. `None` if it holds anything else."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Cells):
        whole, array = column.type, column.array
        if whole in (BOOLS, INT):
            return array.astype(np.float64, copy=False)
        if isinstance(whole, Maybe) and isinstance(whole.inner, Number):
            numbers = array[:, 1].view(np.float64) if "double" in whole.slots else array[:, 1]
            return np.where(array[:, 0], np.nan, numbers)
    values = as_list(column)
    return np.array(values, np.float64) if set(map(type, values)) <= _NUMBERS else None


def as_array(column: Column) -> NDArray[Any]:
    """As a burst holds it: of floats, integers or booleans if it can be, and else of objects."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Cells):
        whole, array = column.type, column.array
        if whole == INT:
            return array
        if whole == BOOLS:
            return _with_gaps(array > 0, np.isnan(array))
        if whole == _INTS:
            return _with_gaps(array[:, 1].copy(), array[:, 0] != 0)
        is_mixed = isinstance(whole, Maybe) and isinstance(whole.inner, Number)
        is_mixed = is_mixed and whole.slots[1:] == ("double", "i64")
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


def type_of_column(column: Column) -> Type:
    if isinstance(column, Cells):
        return column.type
    found = common_type(column) if isinstance(column, list) else NOTHING
    return FLOATS if found in (NOTHING, NONE) else found if found == INT else optional(found)


def blank(whole: Type, length: int) -> NDArray[Any]:
    if whole in (FLOATS, BOOLS):
        skipped = next(_STAGGER) if length > 2**16 else 0
        return np.empty(skipped + length)[skipped:]
    return np.empty((length, len(whole.slots)), np.int64)


def wrapped(whole: Type, array: NDArray[Any]) -> Column:
    return array if whole == FLOATS else Cells(whole, array)


def fitted(column: Column, whole: Type) -> NDArray[Any]:
    """The array from which a loop reads `column` as of this type, or a `Misfit`."""
    if isinstance(column, Cells):
        if column.type is whole:
            return np.ascontiguousarray(column.array)
        if column.type is INT and whole is _INTS:
            return np.column_stack([np.zeros_like(column.array), column.array])
    elif whole is FLOATS and isinstance(column, np.ndarray):
        return np.ascontiguousarray(column)
    values = as_list(column)
    if whole not in (FLOATS, BOOLS):
        return codec(whole).pack(values)
    if not set(map(type, values)) <= {*(BOOL.kinds if whole == BOOLS else [float]), type(None)}:
        raise Misfit
    return np.array(values, np.float64)
