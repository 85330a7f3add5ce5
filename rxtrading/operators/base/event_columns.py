"""Ticks, quotes and bars, whether single events or columns, as the arrays that a kernel reads."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import nan
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.columns import (
    Burst,
    Columns,
    TickBatch,
    as_ticks,
    checked_times,
    codes_of,
    python_values,
)
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Bar, Quote, Row, Tick, fields_of
from rxtrading.core.schema import Schema
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import TIME_FIELDS

Kind = Literal["ticks", "quotes", "bars"]
PRICES = ("open", "high", "low", "close")
_BAR_FIELDS = (*PRICES, "start", "end")


def runs_of(burst: Burst) -> Iterator[tuple[Kind, Burst]]:
    """Split a burst into runs of one kind of event, since ticks may follow a history of bars."""
    if isinstance(burst, Columns):
        yield _kind(burst.arrays.__contains__), burst
    else:
        for _, run in groupby(burst, type):
            events = list(run)
            yield _kind(lambda name, first=events[0]: hasattr(first, name)), events


def _kind(has: Any) -> Kind:
    if all(map(has, _BAR_FIELDS)):
        return "bars"
    return "quotes" if has("bid") and not has("price") else "ticks"


def check_priced(given: Schema, caller: str) -> None:
    """Refuse events that are known to be neither ticks, quotes nor bars."""
    names = given.readable
    if names and _kind(names.__contains__) == "ticks" and "price" not in names:
        raise ParameterError(
            f"{caller} needs prices, and these events have only {', '.join(names)}"
        )


def as_bars(burst: Burst, symbols: Symbols) -> Columns:
    """Return the fields of a `Bar` as columns, with the codes of `symbols`."""
    return _as_columns(burst, Bar, Bar._fields[1:], symbols)


def bar_of(symbol: str, values: Iterable[Any]) -> Bar:
    """Make a bar from a kernel's values, in which NaN stands for `None`."""
    return Bar._make([symbol, *(value if value == value else None for value in values)])


def as_quotes(burst: Burst, symbols: Symbols) -> Columns:
    """Return the time, bid and ask as columns, with the codes of `symbols`."""
    return _as_columns(burst, Quote, ("time", "bid", "ask"), symbols)


def _as_columns(burst: Burst, record: type, names: Sequence[str], symbols: Symbols) -> Columns:
    try:
        arrays = {name: frozen(column_of(burst, name)) for name in names}
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            f"expected {record.__name__.lower()}s, with numbers for {', '.join(names)}, "
            f"not events such as {next(iter(burst))!r}"
        ) from None
    return Columns(record, symbols, frozen(codes_of(burst, symbols)), arrays)


def column_of(burst: Burst, name: str) -> NDArray[Any]:
    """Return one field as an array of times or of floats."""
    kind = np.int64 if name in TIME_FIELDS else np.float64
    if isinstance(burst, Columns):
        return burst.arrays[name].astype(kind, copy=False)
    values = [getattr(event, name) for event in burst]
    return checked_times(values) if name in TIME_FIELDS else np.array(values, kind)


def with_columns(burst: Burst, columns: dict[str, NDArray[Any]]) -> Burst:
    """Return the events with these fields changed or added."""
    if isinstance(burst, Columns):
        same = columns.keys() <= burst.arrays.keys()
        record = burst.record if same else Row
        return Columns(record, burst.symbols, burst.codes, burst.arrays | columns)
    rows = zip(burst, *map(python_values, columns.values()), strict=True)
    return [Row(fields_of(event) | dict(zip(columns, new, strict=True))) for event, *new in rows]


class TickBatcher:
    """A converter of ticks to batches. It reuses one set of arrays for a feed's single ticks."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols = symbols
        cells = [np.zeros(1, kind) for kind in ("i4", "i8", "f8", "f8")]
        self._cells: list[Any] = [cell.data for cell in cells]
        self._lone = TickBatch(symbols, *map(frozen, cells))

    def try_fast(self, burst: Burst) -> TickBatch | None:
        """Convert a batch or one ordinary tick as `of` does, and else return `None`."""
        if type(burst) is TickBatch:
            return self.of(burst)
        if type(burst) is list and len(burst) == 1 and type(tick := burst[0]) is Tick:
            symbol, time, price, volume = tick
            volume = nan if volume is None else volume
            numbers = isinstance(price, float | int) and isinstance(volume, float | int)
            if numbers and type(time) is int and MIN_TIME <= time < MAX_TIME:
                codes, times, prices, volumes = self._cells
                codes[0], times[0] = self._symbols.code(symbol), time
                prices[0], volumes[0] = price, volume
                return self._lone
        return None

    def of(self, burst: Burst) -> TickBatch:
        """Return any burst of ticks as a batch with this batcher's symbol codes."""
        batch = as_ticks(burst, self._symbols)
        slots = codes_of(batch, self._symbols)
        return TickBatch(self._symbols, *map(frozen, (slots, *batch.arrays.values())))


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Return a contiguous read-only view, so that a kernel is compiled for only one layout."""
    flags = array.flags
    if flags.c_contiguous and not flags.writeable:
        return array
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
