"""The columns that `keep=` adds as fields. The first rows give each its type, which then holds."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.core.schema import Field, Type
from rxtrading.io.tables.arrays import nulls, to_numpy
from rxtrading.io.tables.cells import is_missing, parse_number, quoted
from rxtrading.io.tables.header import VERBATIM
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.typed_columns import as_text, by_cell, numbers

_BOOLEANS = {"true": True, "false": False}
_CODE = r"^(0\d|[-+]?\d{16,}$)"  # a float would lose its leading zero or its last figures


def kept_type(column: pa.Array, decimal: str | None) -> Type:
    """Return the type of field that these first cells show."""
    if pa.types.is_timestamp(column.type):
        return "time"
    if pa.types.is_integer(column.type):
        return "int"
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        return "float"
    text = as_text(column, "kept").drop_null().unique()
    cells = [cell for cell in text.to_pylist() if not is_missing(cell)]
    if not cells:
        return "any"
    if all(cell.lower() in _BOOLEANS for cell in cells):
        return "bool"
    if pc.match_substring_regex(text, _CODE).true_count:
        whole = pc.match_substring_regex(text, r"^-?([1-9]\d{0,17}|[1-8]\d{18}|0)$")
        return "text" if whole.false_count else "int"
    return "text" if any(isinstance(_parse_any(cell, decimal), str) for cell in cells) else "float"


def kept_values(rows: Rows, field: Field, decimal: str | None) -> NDArray[Any]:
    """Return the field's column, parsed as its type."""
    column = rows.columns[VERBATIM + field.name]
    if field.type == "float":
        return numbers(rows._replace(columns={field.name: column}), field.name, decimal)
    if field.type in ("int", "time"):
        with suppress(pa.ArrowException):
            timed = pa.types.is_timestamp(column.type)
            column = column.cast(pa.timestamp("ns", column.type.tz) if timed else pa.int64())
            values = to_numpy(column, np.int64)
            return np.where(nulls(column), None, values) if column.null_count else values  # type: ignore[call-overload]
    parsers: dict[str, Callable[[str], Any]]
    parsers = {"text": str, "bool": _parse_bool, "any": lambda cell: _parse_any(cell, decimal)}
    parse = parsers.get(field.type, _parse_int)
    return by_cell(rows, as_text(column, field.name), parse, None, f"the {field.name} ")


def _parse_any(cell: str, decimal: str | None) -> Any:
    if cell.lower() in _BOOLEANS or is_missing(cell):
        return _BOOLEANS.get(cell.lower())
    try:
        return parse_number(cell, decimal)
    except InputError:
        return cell


def _parse_bool(cell: str) -> bool | None:
    if cell.lower() in _BOOLEANS or is_missing(cell):
        return _BOOLEANS.get(cell.lower())
    raise InputError(f"{quoted(cell)} is neither true nor false")


def _parse_int(cell: str) -> int:
    try:
        return int(cell)
    except ValueError:
        raise InputError(f"{quoted(cell)} is not a whole number") from None
