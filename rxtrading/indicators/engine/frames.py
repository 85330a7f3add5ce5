"""Indicators over whole arrays, series and frames, with the values that a stream would give."""

import copy
import logging
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.indicators.engine.columnar import (
    Cells,
    Column,
    as_array,
    as_floats,
    as_list,
    column_of,
)
from rxtrading.indicators.engine.compiler.shapes import INT
from rxtrading.indicators.engine.events import AMOUNTS, STAND_INS, check_unit, no_such_field, plain
from rxtrading.indicators.engine.graph import PRICE_FIELDS
from rxtrading.indicators.engine.merging import Graph
from rxtrading.indicators.engine.runner import Runner
from rxtrading.model.records import Row
from rxtrading.model.schema import Schema
from rxtrading.model.symbols import Codes
from rxtrading.model.time import TIME_FIELDS, parse_time
from rxtrading.system.errors import InputError, ParameterError

_TIME_NAMES = ("time", "timestamp", "datetime", "date")
_TIMES_OF_DAY = 240_000  # as in 153000
_LIKE_A_SYMBOL = ("ticker", "sym", "instrument", "asset", "security", "pair", "stock", "isin")


def library_of(data: Any) -> str:
    """`pandas`, `polars`, `pyarrow` or another, even for a subclass, without importing it."""
    names = [kind.__module__.partition(".")[0] for kind in type(data).__mro__]
    return next((name for name in names if name in ("pandas", "polars", "pyarrow")), names[0])


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns") or hasattr(data, "columns")


class Frame:
    """The columns of a frame or, in place of one, a single series of prices."""

    def __init__(self, data: Any) -> None:
        self.data, self.library = data, library_of(data)
        self.named: dict[str, Any] = {}
        if type(data).__name__ == "LazyFrame":
            raise ParameterError("compute needs a frame's rows: call .collect() first")
        if isinstance(data, Mapping):
            self.named = {str(name): column for name, column in data.items()}
        elif self.library == "pandas" and is_frame(data):
            if data.columns.nlevels > 1 or not data.columns.is_unique:
                raise InputError(
                    "the frame's columns must have one level of distinct names: "
                    'for a level of symbols, use frame.stack() and name that level "symbol"'
                )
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
        self._levels = list(data.index.names) if hasattr(data, "iloc") else []

    def zone(self, fields: Iterable[str]) -> str | None:
        """That of its times, whose days are then the ones to go by."""
        for name in TIME_FIELDS.intersection(fields):
            column = self._column(name)
            kind = getattr(column, "dtype", None) or getattr(column, "type", None)
            zone = getattr(kind, "tz", None) or getattr(kind, "time_zone", None)
            if zone is not None:
                return str(zone)
        return None

    def run(self, graph: Graph) -> list[Column]:
        fields = {name: _read(self._column(name), name) for name in graph.fields}
        symbols = self._find("symbol")
        if symbols is None:
            self._warn_of_other_symbols()
        lengths = set(map(len, [*fields.values(), *([] if symbols is None else [symbols])]))
        if len(lengths) > 1:
            raise InputError("the columns must be of one length")
        for name in graph.times:
            for time in as_list(fields[name][:3]):  # one alone may be round by chance
                check_unit(name, time)
        slots, names = _slots(symbols, lengths.pop())
        self._warn_if_backward(slots)
        columns, fault = Runner(graph).run_columns(fields, slots, len(names))
        if fault:
            row = len(columns[0])
            where = {"row": row} | ({} if symbols is None else {"symbol": names[slots[row]]})
            where |= {name: as_list(column[row : row + 1])[0] for name, column in fields.items()}
            raise fault.on(Row(where)) from fault.error
        # Equal indicators share one column, and the caller may write to each.
        firsts = {id(column): at for at, column in reversed(list(enumerate(columns)))}
        return [c if firsts[id(c)] == at else copy.copy(c) for at, c in enumerate(columns)]

    def series(self, column: Column, name: str | None = None) -> Any:
        """One output, in the kind of thing that the data came as."""
        array = values_of(column)
        if self.library == "pandas":
            return sys.modules["pandas"].Series(array, self.data.index, name=name, copy=False)
        if self.library == "polars":
            return sys.modules["polars"].Series(
                name, array.tolist() if array.dtype == object else array
            )
        return array

    def _warn_of_other_symbols(self) -> None:
        found = {name: self._find(name) for name in _LIKE_A_SYMBOL}
        several = [name for name, c in found.items() if c is not None and len({*np.asarray(c)}) > 1]
        if several or (len(self._levels) > 1 and all(c is None for c in found.values())):
            logging.getLogger("rxtrading").warning(
                f"the frame has {f'more than one {several[0]}' if several else 'index levels'}, "
                "but all its rows are taken as one series: to keep symbols apart, "
                'name that column or level "symbol"'
            )

    def _warn_if_backward(self, slots: Codes) -> None:
        if len(slots) < 2:
            return
        last = len(slots) - 1 - int((slots[::-1] == slots[0]).argmax() if slots.strides[0] else 0)
        try:
            first, final = (_readings(self._column("time"), row) for row in (0, last))
        except InputError:
            return
        orders = {first[way] > final[way] for way in first.keys() & final.keys()}
        if orders == {True}:
            logging.getLogger("rxtrading").warning(
                "the frame runs from newer to older, so each value is made of later rows: "
                "sort it by time first"
            )

    def _find(self, name: str) -> Any:
        matches = [each for each in self.named if each.strip().lower() == name.lower()]
        if name not in matches and len(matches) > 1:
            raise InputError(f"both {matches[0]!r} and {matches[1]!r} could be {name}: drop one")
        if matches:
            found = self.named[name if name in matches else matches[0]]
            return found if isinstance(self.data, Mapping) else self.data[found]
        for place, level in enumerate(self._levels):
            if str(level).lower() == name.lower():
                return self.data.index.get_level_values(place)
        return None

    def _column(self, name: str) -> Any:
        if not is_frame(self.data) and name in (*PRICE_FIELDS, "price"):
            return self.data
        others: tuple[str, ...] = (*_TIME_NAMES, "start") if name in ("start", "time") else ()
        if name in PRICE_FIELDS:
            others = (STAND_INS[name],)
        for candidate in (name, *others):
            if (found := self._find(candidate)) is not None:
                return found
        for place in range(len(self._levels) if name in ("start", "time") else 0):
            if (level := self.data.index.get_level_values(place)).dtype.kind == "M":
                return level
        if not is_frame(self.data):
            raise InputError(f"this indicator reads {name!r}, so it needs a frame, not numbers")
        raise no_such_field(name, list(self.named))


def schema_of_frame(frame: Frame, fields: Iterable[str]) -> Schema:
    return Schema(timezone=frame.zone(fields))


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


def _readings(times: Any, row: int) -> dict[str, Any]:
    """One row's time in each way that it can be read: text may have the day or month first."""
    (time,) = as_list(_read(getattr(times, "iloc", times)[row : row + 1], "time"))
    if not isinstance(time, str):
        return {"number": time} if isinstance(time, int) and time > _TIMES_OF_DAY else {}
    found: dict[str, Any] = {}
    with suppress(InputError):
        found["ISO"] = parse_time(time)
    for way in ("%m/%d/%Y", "%d/%m/%Y"):
        with suppress(ValueError):
            found[way] = datetime.strptime(time, way)
    return found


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


def _slots(symbols: Any, length: int) -> tuple[Codes, Any]:
    """Each row's symbol as a number, and the symbols."""
    if symbols is None:
        return np.broadcast_to(np.int32(0), length), [None]
    if library_of(symbols) == "pandas":
        codes, names = symbols.factorize()
        has_gaps = len(codes) and codes.min() < 0
    else:
        import pyarrow as pa

        if library_of(symbols) == "polars":
            symbols = symbols.to_arrow()
        arrow = symbols if isinstance(symbols, pa.ChunkedArray) else pa.chunked_array([symbols])
        encoded = arrow.dictionary_encode().combine_chunks()
        has_gaps, names = encoded.null_count, encoded.dictionary.to_pylist()
        codes = encoded.indices.to_numpy(zero_copy_only=False)
    if has_gaps:
        raise InputError("some rows have no symbol: drop them, or fill them in")
    return codes.astype(np.int32, copy=False), names
