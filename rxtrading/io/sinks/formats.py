"""Events as rows of text: CSV, JSON lines, or an aligned table.

Text from the input is escaped, so that no terminal or spreadsheet runs it.
"""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rxtrading.core.clock import clock_of
from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import InputError, OutputError, ParameterError
from rxtrading.core.limits import MAX_TIME, MIN_TIME
from rxtrading.core.records import Bar, Signal, Tick, fields_of, has_fields
from rxtrading.core.schema import Schema
from rxtrading.core.text import GUARDED, printable
from rxtrading.core.time import MILLISECOND, format_time
from rxtrading.patterns.matches import Match, flat_fields

FORMATS = ("table", "csv", "jsonl")

_FEW_TIMES = 12  # are quicker to write one by one
_NUMBERS = frozenset({float, int, type(None)})
_SEQUENCES = (list, tuple, np.ndarray)
_NUMBER_WIDTH, _TEXT_WIDTH = 10, 10

Cells = list[list[Any]]
"""One list for each column. A cell is `None`, a boolean, a finite number or text."""


class _Json(str):
    """A list or a record as JSON. It is nested in JSON lines, and text in other formats."""


def records_of(events: Iterable[Any]) -> list[dict[str, Any]]:
    """Return each event as a flat dict from column name to value."""
    return [flat_fields(event) if type(event) is Match else fields_of(event) for event in events]


def names_of(burst: Burst) -> list[str]:
    """Return the field names of a burst's first event."""
    if isinstance(burst, Columns):
        return ["symbol", *burst.arrays]
    return list(records_of(burst[:1])[0])


def listed(names: Iterable[Any]) -> str:
    """Join names for a message. They need not be text: FIX tags are numbers."""
    return ", ".join(map(str, names))


def zone_written(timezone: str | None, schema: Schema, lacking: Container[str]) -> str | None:
    """Return the zone that times are written in. It is `None` for times that came with none.

    A source that cannot look ahead, such as a topic, says that in its scope's `lacking`.
    """
    is_zoneless = schema.read_in == "" or "zone" in lacking
    return timezone or schema.timezone or (None if is_zoneless else "UTC")


def runs_of(burst: Burst) -> list[tuple[list[str], Burst]]:
    """Split a burst into runs of events with the same fields, and pair each with its names."""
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
    """Return the named fields of a burst as columns, with times in ISO 8601."""
    times = times_among(names, schema)
    try:
        if isinstance(burst, Columns):
            return [_column_cells(burst, name, name in times, timezone) for name in names]
        records = records_of(burst)
        return [_cells([each[name] for each in records], name in times, timezone) for name in names]
    except KeyError as error:
        raise no_field(error.args[0], names_of(burst)) from None


def no_field(name: str, present: Iterable[str]) -> InputError:
    return InputError(f"there is no field {name!r} to write: the events have {listed(present)}")


def csv_text(cells: Cells) -> str:
    safe = (
        column if set(map(type, column)) <= _NUMBERS else map(_for_csv, column) for column in cells
    )
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*safe, strict=True))
    return text.getvalue()


def jsonl_text(names: Sequence[str], cells: Cells) -> str:
    cells = [list(map(_nested, it)) if _Json in set(map(type, it)) else it for it in cells]
    rows = (dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True))
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def table_widths(names: Sequence[str], cells: Cells) -> list[int]:
    """Return column widths from the first row alone, so that rows can stream.

    A negative width marks a column of text, which is aligned to the left.
    """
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
        [paint(text.rjust(width).ljust(-width)) for text in map(_for_table, column)]
        for width, column in zip(widths, cells, strict=True)
    )
    return "".join(f"{'  '.join(row).rstrip()}\n" for row in zip(*padded, strict=True))


def _cells(values: list[Any], is_time: bool, timezone: str | None) -> list[Any]:
    kinds = set(map(type, values))
    is_long = len(values) > _FEW_TIMES
    if is_time and is_long and kinds == {int} and MIN_TIME <= min(values) <= max(values) < MAX_TIME:
        return _format_times(np.array(values), timezone)
    return values if kinds == {str} else [_cell(each, is_time, timezone) for each in values]


def _column_cells(burst: Columns, name: str, is_time: bool, timezone: str | None) -> list[Any]:
    if name != "symbol":
        array = burst.arrays[name]
        if is_time and array.dtype.kind == "i":
            return _format_times(array, timezone)
        if array.dtype.kind == "O" or np.isinf(array).any():
            return _cells(array.tolist(), is_time, timezone)
    return burst.values(name)


def _format_times(times: NDArray[np.int64], timezone: str | None) -> list[str]:
    """Apply `format_time` to a whole column."""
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
    if type(value) is str:
        return value
    if _is_record(value) or isinstance(value, _SEQUENCES):
        return _Json(json.dumps(_json_value(value, False, timezone)))
    if type(value).__name__ in ("NaTType", "NAType"):  # pandas' own missing values
        return None
    return value.isoformat() if isinstance(value, date) else str(value)


def _is_record(value: Any) -> bool:
    return has_fields(value) and not isinstance(value, type)


def _json_value(value: Any, is_time: bool, timezone: str | None) -> Any:
    """Return a value as dicts and lists of cells."""
    if _is_record(value):
        (record,) = records_of([value])
        times = times_among(record)
        return {str(name): _json_value(it, name in times, timezone) for name, it in record.items()}
    if isinstance(value, _SEQUENCES):
        return [_json_value(each, False, timezone) for each in value]
    return _nested(_cell(value, is_time, timezone))


def _nested(cell: Any) -> Any:
    return json.loads(cell) if type(cell) is _Json else cell


def _for_csv(value: Any) -> Any:
    if type(value) is str:
        return value if value[:1].isdigit() and value.isprintable() else _escaped(value)
    return str(value).lower() if type(value) is bool else value


@lru_cache(maxsize=1 << 16)
def _escaped(text: str) -> str:
    """Escape control characters, and text that a spreadsheet would run as a formula."""
    text = printable(text)
    return f"'{text}" if re.match(GUARDED, text) else text


def _for_table(value: Any) -> str:
    if type(value) is float:
        return f"{value:.0f}" if 1e7 <= abs(value) < 1e15 else f"{value:.7g}"
    return "" if value is None else printable(str(value))


class OutputColumns:
    """The columns of an output file: those that the user chose, or the first event's fields."""

    def __init__(self, columns: Sequence[Any] | None) -> None:
        self.names = None if columns is None else list(columns)
        self.is_chosen = columns is not None
        self._seen: dict[str, None] = {}

    def fit(self, burst: Burst, schema: Schema) -> Iterator[Burst]:
        """Yield the events, with `None` for a missing field. An extra field is an error."""
        for fields, run in runs_of(burst):
            names = self.names = self.names or fields
            self._seen |= dict.fromkeys(fields)
            if fields != names:
                if not self.is_chosen:
                    self._refuse_extra_fields(names, fields)
                if not set(names) <= set(fields):
                    if schema.names:
                        self.check_all_seen()
                    run = [dict.fromkeys(names) | each for each in records_of(run)]
            yield run

    def check_all_seen(self) -> None:
        """Refuse a chosen column that no event has had, since it is probably misspelt."""
        unseen = [name for name in self.names or () if name not in self._seen]
        if unseen and self._seen and self.is_chosen:
            raise no_field(unseen[0], self._seen)

    def _refuse_extra_fields(self, names: list[str], fields: list[str]) -> None:
        if extra := [name for name in fields if name not in names]:
            raise OutputError(
                f"an event has {printable(listed(extra))}, which the first row lacks: "
                f"list the fields to write with columns={[*names, *extra]!r}, or write JSON lines"
            )
