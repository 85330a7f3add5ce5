"""Whole columns as text and as numbers.

Arrow casts a column where it can. Otherwise each distinct cell is parsed by `cells`, and what
cannot be read goes into the rows' `faults`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rxtrading.core.errors import InputError
from rxtrading.io.tables.arrays import to_numpy
from rxtrading.io.tables.cells import parse_number, parse_size
from rxtrading.io.tables.rows import Rows

_SIZES = ("volume", "bid_size", "ask_size")


def numbers(rows: Rows, field: str, decimal: str | None) -> NDArray[np.float64]:
    """Return a column as floats, with NaN where a value is missing."""
    column = rows.columns[field]
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return to_numpy(column.cast(pa.float64(), safe=False), np.float64, np.nan)
    if pa.types.is_decimal(column.type):
        decimal = "."  # by way of text, which rounds as a CSV file's numbers do
    text = as_text(column, field)
    values = None
    if decimal == ".":
        values = try_cast(text, pa.float64())
    elif decimal == "," and not pc.match_substring(text, ".").true_count:
        values = try_cast(pc.replace_substring(text, ",", "."), pa.float64())
    if values is not None:
        return to_numpy(values, np.float64, np.nan)
    parse = parse_size if field in _SIZES else parse_number
    return by_cell(rows, text, lambda cell: parse(cell, decimal), np.nan, f"the {field} ")


def as_text(column: pa.Array, field: str) -> pa.Array:
    text = try_cast(column, pa.string())
    if text is None:
        raise InputError(f"the {field} column holds values of type {column.type}")
    return text


def try_cast(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Return the column as another type, or `None` if any value does not fit it."""
    try:
        column[:1].cast(kind)  # a cast that fails on every row is slow
        return column.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def by_cell(
    rows: Rows, text: pa.Array, parse: Callable[[str], Any], missing: Any, subject: str = ""
) -> NDArray[Any]:
    """Apply `parse` once to each distinct cell, and return a value for each row.

    A null or unreadable cell gives `missing`. `subject` begins the message of a fault.
    """
    encoded = text.dictionary_encode()
    codes = to_numpy(encoded.indices, np.int32, -1)
    values, errors = [], {}
    for code, cell in enumerate(encoded.dictionary.to_pylist()):
        try:
            values.append(parse(cell))
        except InputError as error:
            values.append(missing)
            errors[code] = type(error)(f"{subject}{error}")
    for row in np.flatnonzero(np.isin(codes, list(errors))).tolist():
        rows.faults.setdefault(int(rows.lines[row]), errors[codes[row]])
    parsed: NDArray[Any] = np.array([*values, missing])[codes]
    return parsed
