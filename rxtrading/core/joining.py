"""Bursts joined into one set of columns, for work that needs many rows at once."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, groupby
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import Burst, Columns, codes_of
from rxtrading.core.errors import InputError
from rxtrading.core.records import Row, fields_of
from rxtrading.core.symbols import Symbols


def joined(
    bursts: Iterable[Burst], symbols: Symbols, only: Collection[str] | None = None
) -> Columns:
    """Return all the events as columns of rows, with codes from `symbols` and `only` these fields.

    >>> list(joined([[Row(symbol="A", close=1.5)], [Row(symbol="B", close=None)]], Symbols()))
    [Row(symbol='A', close=1.5), Row(symbol='B', close=None)]
    """
    parts: list[Columns] = []
    for columnar, run in groupby(bursts, lambda burst: isinstance(burst, Columns)):
        for burst in run if columnar else [list(chain.from_iterable(run))]:
            if len(burst):
                parts.append(columns_of(burst, symbols))
    if not parts:
        return Columns(Row, symbols, np.empty(0, np.int32), {})
    fields = parts[0].arrays.keys()
    if any(part.arrays.keys() != fields for part in parts):
        raise different_fields(set().union(*(part.arrays.keys() ^ fields for part in parts)))
    names = [name for name in fields if only is None or name in only]
    arrays = {name: _concatenated([part.arrays[name] for part in parts]) for name in names}
    return Columns(Row, symbols, _concatenated([part.codes for part in parts]), arrays)


def columns_of(burst: Burst, symbols: Symbols) -> Columns:
    """Return one burst that is not empty as columns of rows, with codes from `symbols`."""
    codes = codes_of(burst, symbols)
    arrays = burst.arrays if isinstance(burst, Columns) else _arrays_of(burst)
    return Columns(Row, symbols, codes, arrays)


def conformed(events: Sequence[Any], names: Sequence[str] | None) -> Sequence[Any]:
    """Return saved events with the fields that their stream has now. A new one is `None`."""
    if names is None or not events or list(fields_of(events[0])) == names:
        return events
    return [Row({name: each.get(name) for name in names}) for each in map(fields_of, events)]


def floats_of(rows: Columns, name: str) -> NDArray[np.float64]:
    """Return a field that must hold numbers, with NaN for `None`."""
    array = field_of(rows, name)
    if array.dtype.kind not in "biuf":
        for value in array.tolist():
            if not (value is None or isinstance(value, Real | np.bool_)):
                raise InputError(f"the field {name!r} must hold numbers, not {value!r:.60}")
    return np.ascontiguousarray(array, np.float64)


def times_of(rows: Columns, name: str) -> NDArray[np.int64]:
    """Return a field that must hold whole nanoseconds."""
    array = field_of(rows, name)
    if len(array) and array.dtype.kind != "i":
        raise InputError(f"the field {name!r} must hold whole nanoseconds, not {array[0]!r:.60}")
    return np.ascontiguousarray(array, np.int64)


def field_of(rows: Columns, name: str) -> NDArray[Any]:
    """Return a field, or raise an error that lists those that the events have."""
    if name in rows.arrays or not len(rows):
        return rows.arrays.get(name, np.empty(0))
    present = ", ".join(["symbol", *rows.arrays])
    raise InputError(f"there is no field {name!r} to read: the events have {present}")


def _arrays_of(events: Any) -> dict[str, NDArray[Any]]:
    if len(events) == 1:  # as from a feed
        fields = fields_of(events[0]).items()
        return {name: _array_of_one(value) for name, value in fields if name != "symbol"}
    records = list(map(fields_of, events))
    for record in records:
        if record.keys() != records[0].keys():
            raise different_fields(record.keys() ^ records[0].keys())
    names = (name for name in records[0] if name != "symbol")
    return {name: _array_of([record[name] for record in records]) for name in names}


def _array_of_one(value: Any) -> NDArray[Any]:
    is_plain = type(value) is float or (type(value) is int and abs(value) < 2**63)
    return np.array((value,)) if is_plain else _array_of([value])


def _array_of(values: list[Any]) -> NDArray[Any]:
    types = set(map(type, values))
    if types <= {float, np.float64, type(None)}:
        return np.array(values, np.float64)
    if types <= {int, np.int64} and max(map(abs, values)) < 2**63:
        return np.array(values, np.int64)
    return np.fromiter(values, object, len(values))


def _concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    if len({array.dtype for array in arrays}) > 1:  # NumPy would leave NaN among objects
        return _array_of([None if v != v else v for array in arrays for v in array.tolist()])
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def different_fields(names: Iterable[str]) -> InputError:
    return InputError(f"the events must all have the same fields: only some have {min(names)!r}")
