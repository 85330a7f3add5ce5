"""Rows as text: CSV, JSON lines, or a table for people. Users' text stays text in each."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError, ParameterError
from rxtrading.core.records import Bar, Signal, Tick, fields_of, has_fields
from rxtrading.core.schema import Schema
from rxtrading.core.text import GUARDED, printable
from rxtrading.core.time import MILLISECOND, format_time
from rxtrading.patterns.matches import Match, flat_fields

FORMATS = ("table", "csv", "jsonl")

_NUMBERS = frozenset({float, int, type(None)})
_NUMBER_WIDTH, _TEXT_WIDTH = 10, 10

Cells = list[list[Any]]
"""A list for each column, of `None`, booleans, finite numbers and text."""


class _Json(str):
    """A cell that holds events. It is text, but for JSON lines, where it nests."""


def records_of(events: Iterable[Any]) -> list[dict[str, Any]]:
    """The fields that a table has for each event."""
    return [flat_fields(event) if type(event) is Match else fields_of(event) for event in events]


def holds_events(value: Any) -> bool:
    """Whether a field is like the `events` of a window or a sample."""
    return type(value) is tuple and bool(value) and all(map(has_fields, value))


def names_of(burst: Burst) -> list[str]:
    if isinstance(burst, Columns):
        return ["symbol", *burst.arrays]
    return list(records_of(burst[:1])[0])


def listed(names: Iterable[Any]) -> str:
    """For a message. A dict's keys may be no text, like FIX's tags."""
    return ", ".join(map(str, names))


def zone_written(timezone: str | None, schema: Schema, lacking: Container[str]) -> str | None:
    """Return the zone that times are written in. It is `None` for times that came with none.

    A source that cannot look ahead, such as a topic, says that in its scope's `lacking`.
    """
    is_zoneless = schema.read_in == "" or "zone" in lacking
    return timezone or schema.timezone or (None if is_zoneless else "UTC")


def runs_of(burst: Burst) -> list[tuple[list[str], Burst]]:
    """Split a burst into runs of events that have the same fields, each with their names."""
    if isinstance(burst, Columns) or set(map(type, burst)) in ({Tick}, {Bar}, {Signal}):
        return [(names_of(burst), burst)]
    return [(names, list(run)) for names, run in groupby(records_of(burst), list)]


def checked_columns(columns: Sequence[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = list(columns) if isinstance(columns, Iterable) else [columns]
    are_names = not isinstance(columns, str) and all(isinstance(name, str) for name in names)
    if not are_names or len(set(names)) < len(names):
        raise ParameterError(f"columns must be a list of different names, not {columns!r:.60}")
    return names or None


def times_among(names: Iterable[str], schema: Schema | None = None) -> set[str]:
    return {name for name, type in (schema or Schema()).types(names).items() if type == "time"}


def cells_of(
    burst: Burst, names: Sequence[str], timezone: str | None, schema: Schema | None = None
) -> Cells:
    """The named fields of a burst, with times in ISO 8601."""
    times = times_among(names, schema)
    try:
        if isinstance(burst, Columns):
            return [_column_cells(burst, name, name in times, timezone) for name in names]
        records = records_of(burst)
        return [[_cell(each[name], name in times, timezone) for each in records] for name in names]
    except KeyError as error:
        raise no_field(error.args[0], names_of(burst)) from None


def no_field(name: str, present: Iterable[str]) -> InputError:
    return InputError(f"there is no field {name!r} to write: the events have {listed(present)}")


def csv_text(cells: Cells) -> str:
    safe = (
        column if set(map(type, column)) <= _NUMBERS else map(_for_spreadsheet, column)
        for column in cells
    )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*safe, strict=True))
    return text.getvalue()


def jsonl_text(names: Sequence[str], cells: Cells) -> str:
    cells = [
        list(map(_nested, column)) if column and type(column[0]) is _Json else column
        for column in cells
    ]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True))
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def table_widths(names: Sequence[str], cells: Cells) -> list[int]:
    """Widths from the first row alone, so that rows can stream. Text is negative: flush left."""
    widths = []
    for name, column in zip(map(str, names), cells, strict=True):
        first = column[0] if column else ""
        if isinstance(first, str):
            widths.append(-max(len(name), len(first), _TEXT_WIDTH))
        else:
            widths.append(max(len(name), _NUMBER_WIDTH))
    return widths


def table_text(widths: Sequence[int], cells: Cells, paint: Callable[[str], str] = str) -> str:
    padded = (
        [paint(text.rjust(width).ljust(-width)) for text in map(_for_people, column)]
        for width, column in zip(widths, cells, strict=True)
    )
    return "".join(f"{'  '.join(row).rstrip()}\n" for row in zip(*padded, strict=True))


def _column_cells(burst: Columns, name: str, is_time: bool, timezone: str | None) -> list[Any]:
    if name != "symbol":
        array = burst.arrays[name]
        if is_time and array.dtype.kind == "i":
            return _format_times(array, timezone)
        if array.dtype.kind == "O" or np.isinf(array).any():
            return [_cell(value, is_time, timezone) for value in array.tolist()]
    return burst.values(name)


def _format_times(times: NDArray[np.int64], timezone: str | None) -> list[str]:
    """`format_time` for a whole column."""
    offsets = clock_of(timezone).offsets_at(times)
    if offsets.min() != offsets.max():
        return [format_time(time, timezone) for time in times.tolist()]
    local = (times + offsets).view("datetime64[ns]")
    if (times % MILLISECOND).any():
        texts = [
            text.removesuffix("000").removesuffix("000")
            for text in np.datetime_as_string(local).tolist()
        ]
    else:
        texts = np.datetime_as_string(local, unit="ms").tolist()
    offset = format_time(times[0], timezone)[len(texts[0]) :]
    return [text + offset for text in texts] if offset else texts


def _cell(value: Any, is_time: bool, timezone: str | None) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if type(value) is int and is_time:
        return format_time(value, timezone)
    if value is None or isinstance(value, int):
        return value
    if type(value) is tuple and holds_events(value):
        return _Json(json.dumps([_object(record, timezone) for record in records_of(value)]))
    if type(value).__name__ in ("NaTType", "NAType"):  # pandas' own missing values
        return None
    return value.isoformat() if isinstance(value, date) else str(value)


def _object(record: dict[str, Any], timezone: str | None) -> dict[str, Any]:
    times = times_among(record)
    return {name: _nested(_cell(part, name in times, timezone)) for name, part in record.items()}


def _nested(cell: Any) -> Any:
    return json.loads(cell) if type(cell) is _Json else cell


def _for_spreadsheet(value: Any) -> Any:
    if type(value) is str:
        return value if value[:1].isdigit() and value.isprintable() else _inert(value)
    return str(value).lower() if type(value) is bool else value


@lru_cache(maxsize=1 << 16)
def _inert(text: str) -> str:
    text = printable(text)
    return f"'{text}" if re.match(GUARDED, text) else text


def _for_people(value: Any) -> str:
    if type(value) is float:
        return f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"
    return "" if value is None else printable(str(value))
