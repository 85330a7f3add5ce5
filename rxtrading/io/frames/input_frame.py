"""The columns of an array, a series or a frame, as a graph reads them."""

import copy
import sys
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.records import Row
from rxtrading.core.symbols import Codes
from rxtrading.core.time import TIME_FIELDS
from rxtrading.engine.across import check_mappings, warn_of_unknown_symbols
from rxtrading.engine.column_function import WINDOW
from rxtrading.engine.columnar import (
    Cells,
    Column,
    Labels,
    as_array,
    as_floats,
    as_list,
    column_of,
    taken,
    taken_or_none,
)
from rxtrading.engine.compiler.shapes import INT
from rxtrading.engine.cross_section import window_numbers
from rxtrading.engine.events import (
    AMOUNTS,
    PRICE_FIELDS,
    STAND_INS,
    check_unit,
    no_such_field,
    plain,
)
from rxtrading.engine.labels import symbol_texts
from rxtrading.engine.runner import GraphRunner


class RowLayout(NamedTuple):
    """The symbol of each row of a frame, and the order in which to take the rows."""

    codes: Codes | None
    """Each row's symbol as a number, unless all are of one."""
    names: Any
    order: NDArray[np.intp] | None
    """The rows in time order, unless each symbol's already are."""
    trades: NDArray[np.bool_] | None
    """Which rows count, unless all do."""
    found: Mapping[str, Any]
    """The columns of fields that go by other names, or whose text has been read."""


def library_of(data: Any) -> str:
    """Return `pandas`, `polars`, `pyarrow` or another library's name, without importing it."""
    names = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), names[0])


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns") or hasattr(data, "columns")


class InputFrame:
    """The columns of a frame or, in place of one, a single series of prices."""

    def __init__(self, data: Any) -> None:
        self.data, self.library = data, library_of(data)
        self.named: dict[str, Any] = {}
        if type(data).__name__ == "LazyFrame":
            raise ParameterError("compute needs a frame's rows: call .collect() first")
        if isinstance(data, Mapping):
            self.named = {str(name): column for name, column in data.items()}
        elif self.library == "pandas" and is_frame(data):
            if not data.columns.is_unique:
                raise InputError("the frame's columns must have distinct names")
            self.named = {str(name): name for name in data.columns}
        elif is_frame(data):
            self.named = {name: name for name in getattr(data, "column_names", data.columns)}
        elif (
            isinstance(data, str | bytes)
            or not isinstance(data, Iterable)
            or hasattr(data, "ngroups")
        ):
            raise ParameterError(
                f"compute takes numbers or a frame, not {type(data).__name__}: "
                "in a pipeline, use with_indicators"
            )
        elif not hasattr(data, "__len__"):
            self.data = list(data)
        if isinstance(self.data, list) and self.data and _is_record(self.data[0]):
            raise ParameterError("compute takes numbers or a frame: for ticks or bars, use over")
        self._kinds: dict[str, str] = {}

    @cached_property
    def levels(self) -> list[str]:
        """The labels of a pandas index's levels, but for one that only counts the rows."""
        index = self.data.index if hasattr(self.data, "iloc") else None
        if index is None or (index.name is None and type(index).__name__ == "RangeIndex"):
            return []
        return [
            f"level {place} of the index" if name is None or str(name) in self.named else str(name)
            for place, name in enumerate(index.names)
        ]

    @property
    def labels(self) -> list[str]:
        return [*self.named, *self.levels]

    def column(self, label: str) -> Any:
        if label not in self.named:
            return self.data.index.get_level_values(self.levels.index(label))
        return self.named[label] if isinstance(self.data, Mapping) else self.data[self.named[label]]

    def kind_of(self, label: str) -> str:
        """Return NumPy's letter for the type of a column's values, with `O` for any text."""
        if label not in self._kinds:
            column = self.column(label)
            kind = getattr(getattr(column, "dtype", None), "kind", None)
            if isinstance(column, str) or not hasattr(column, "__len__"):
                kind = "V"  # a mapping may hold other things than columns
            elif kind is None:
                kind = np.asarray(column[:20]).dtype.kind
            self._kinds[label] = "O" if kind in "UST" else kind
        return self._kinds[label]

    def run(self, runner: GraphRunner, layout: RowLayout) -> list[Column]:
        """Return the graph's outputs, in the order of the frame's rows."""
        graph = runner.graph
        codes, names, order, trades, found = layout
        fields = {
            name: Labels(codes, list(map(plain, names)))
            if name == "symbol" and codes is not None
            else _read(self._field(name, found), name)
            for name in graph.fields
            if name != WINDOW
        }
        lengths = {len(it) for it in (*fields.values(), codes, order, trades) if it is not None}
        if len(lengths) > 1:
            raise InputError("the columns must be of one length")
        for name in graph.times:
            for time in as_list(fields[name][:3]):  # one alone may be round by chance
                check_unit(name, time)
        length = lengths.pop()
        slots = one_symbol(length) if codes is None else codes
        if trades is not None:
            order = np.flatnonzero(trades) if order is None else order[trades[order]]
        if order is not None:
            slots, fields = slots[order], {name: taken(it, order) for name, it in fields.items()}
        windows = {}
        if graph.across_symbols:
            keys = found[WINDOW]
            windows[WINDOW] = window_numbers(keys if order is None else keys[order])
            symbols = symbol_texts(names)
            check_mappings(graph.merged, symbols)
            warn_of_unknown_symbols(graph.merged, symbols)
        count = max(1, len(names))
        columns, fault = runner.run_columns(fields | windows, slots, count, list(map(plain, names)))
        if fault:
            row = fault.row
            where = {"row": row if order is None else int(order[row])}
            where |= {} if codes is None else {"symbol": names[slots[row]]}
            for name, column in fields.items():  # "bar's end" is shown as `end`
                where[name.rpartition("'s ")[2]] = as_list(column[row : row + 1])[0]
            raise fault.on(Row(where)) from fault.error
        if order is not None:
            back = np.full(length, -1)
            back[order] = np.arange(len(order))
            return [(taken if trades is None else taken_or_none)(it, back) for it in columns]
        return distinct(columns)

    def series(self, column: Column, name: str | None = None) -> Any:
        """Return one output as a series of the data's own library, or else as an array."""
        array = values_of(column)
        if self.library == "pandas":
            return sys.modules["pandas"].Series(array, self.data.index, name=name, copy=False)
        if self.library == "polars":
            return sys.modules["polars"].Series(
                name, array.tolist() if array.dtype == object else array
            )
        return array

    def _find(self, name: str) -> Any:
        matches = [each for each in self.named if each.strip().lower() == name.lower()]
        if name not in matches and len(matches) > 1:
            raise InputError(f"both {matches[0]!r} and {matches[1]!r} could be {name}: drop one")
        matches += [level for level in self.levels if level.lower() == name.lower()]
        return self.column(name if name in matches else matches[0]) if matches else None

    def _field(self, name: str, found: Mapping[str, Any]) -> Any:
        if name in found and name in TIME_FIELDS:
            return found[name]
        if not is_frame(self.data) and name in (*PRICE_FIELDS, "price"):
            return self.data
        for candidate in name, STAND_INS.get(name, name):
            column = found[candidate] if candidate in found else self._find(candidate)
            if column is not None:
                return column
        if not is_frame(self.data):
            raise InputError(f"this indicator reads {name!r}, so it needs a frame, not numbers")
        error = no_such_field(name, list(self.named))
        if name == "close" and self.levels and set(map(self.kind_of, self.named)) == {"f"}:
            advice = "if each holds a symbol's closes, compute on to_frame(read_bars(frame))"
            raise InputError(f"{error}; {advice}")
        raise error


@lru_cache(maxsize=64)
def one_symbol(length: int) -> Codes:
    """Return the slots of so many rows of one symbol. They take no memory."""
    return np.broadcast_to(np.int32(0), length)


def distinct(columns: list[Column]) -> list[Column]:
    """Return the columns with a copy of any that comes again, since a caller may write to each."""
    if len(set(map(id, columns))) == len(columns):
        return columns
    firsts = {id(column): at for at, column in reversed(list(enumerate(columns)))}
    return [it if firsts[id(it)] == at else copy.copy(it) for at, it in enumerate(columns)]


def values_of(column: Column) -> NDArray[Any]:
    floats = as_floats(column)
    return as_array(column) if floats is None else floats


def _read(column: Any, name: str) -> Column:
    if library_of(column) == "pandas" and column.dtype.kind == "M":
        times = sys.modules["pandas"].DatetimeIndex(column)
        column = times.tz_convert(None) if times.tz else times  # in UTC
    array = np.asarray(column)
    if array.ndim != 1 or array.dtype.names:
        raise InputError(f"the values of {name} must be flat, with one for each row")
    if isinstance(column, np.ma.MaskedArray):
        array = np.array(column.tolist(), object)
    if array.dtype.kind in "OUST":
        array = _from_objects(array, name)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[ns]", copy=False)
        if (gaps := np.isnat(array)).any():
            return np.where(gaps, None, array.view(np.int64)).tolist()  # type: ignore[call-overload,no-any-return]
        return Cells(INT, array.view(np.int64))
    return column_of(array, name)


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "_asdict")


def _from_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    values = array.tolist()
    kinds = set(map(type, values))
    if name in AMOUNTS and not kinds.isdisjoint([str, bytes]):
        text = next(value for value in values if isinstance(value, str | bytes))
        raise InputError(f"{name} holds text, such as {text!r:.40}: convert it to numbers")
    if Decimal in kinds or (date in kinds and name in TIME_FIELDS):
        return np.array(list(map(plain, values)), np.float64 if Decimal in kinds else "M8[D]")
    return array
