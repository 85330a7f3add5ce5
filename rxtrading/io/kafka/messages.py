"""Decoding batches of JSON messages as ticks. A malformed message is reported and skipped."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from rxtrading.core.columns import TickBatch
from rxtrading.core.errors import InputError
from rxtrading.core.limits import MAX_SYMBOL_LENGTH
from rxtrading.core.symbols import Symbols
from rxtrading.io.tables.arrays import nulls, plain, to_numpy
from rxtrading.io.tables.cells import is_zoneless
from rxtrading.io.tables.rows import Rows
from rxtrading.io.tables.time_columns import TimeParser
from rxtrading.io.tables.typed_columns import numbers

MALFORMED = "malformed"

Faults = dict[int, InputError]
"""What is wrong, by a message's position in its batch."""

_FIELDS = ("symbol", "time", "price", "volume")
_TYPES = (pa.string(), pa.string(), pa.float64(), pa.float64())


def decode_ticks(
    values: Sequence[bytes | None], symbols: Symbols, timezone: str | None, lacking: dict[str, str]
) -> tuple[TickBatch, Faults]:
    """Return the ticks in these messages, and the others' faults. There must be at least one."""
    faults: Faults = {}
    columns = (
        _parse_batch(values, pa.string())
        or _parse_batch(values, pa.int64())
        or _parse_each(values, faults)
    )
    if not timezone:
        note_zoneless(columns["time"], lacking)
    ticks, more = valid_ticks(columns, symbols, TimeParser(timezone, None, None))
    return ticks, more | faults


def note_zoneless(times: Any, lacking: dict[str, str]) -> None:
    """Record it if the first of these times is written with no zone. No schema could say so."""
    first = next((time.as_py() for time in times if time.is_valid), None)
    if isinstance(first, str) and is_zoneless(first):
        lacking["zone"] = "the times are written with no zone: say theirs with timezone="


def valid_ticks(
    columns: dict[str, Any], symbols: Symbols, times: TimeParser
) -> tuple[TickBatch, Faults]:
    """Return the rows of these Arrow columns that are ticks, and the faults of the others."""
    count = len(columns["symbol"])
    rows = Rows({name: plain(columns[name]) for name in _FIELDS}, np.arange(count), {}, count)
    symbol = rows.columns["symbol"]
    rows.reject(nulls(symbol), InputError("it has no symbol"))
    rows.reject(
        to_numpy(pc.utf8_length(symbol), np.int32) > MAX_SYMBOL_LENGTH,
        InputError(f"its symbol has more than {MAX_SYMBOL_LENGTH} characters"),
    )
    time = times.times(rows, None)
    price, volume = numbers(rows, "price", "."), numbers(rows, "volume", ".")
    rows.reject(np.isinf(volume), InputError("its volume is infinite"))

    sound = rows.valid()
    named = rows.where(sound).columns["symbol"].dictionary_encode()
    codes = symbols.encode(named.dictionary.to_pylist())[to_numpy(named.indices, np.int32)]
    ticks = TickBatch(symbols, codes, time[sound], price[sound], volume[sound])
    return ticks, rows.faults


def _parse_batch(values: Sequence[Any], time: pa.DataType) -> dict[str, Any] | None:
    """Return the columns, or `None` unless every message is an object with this type of time."""
    if not all(values):
        return None
    # Wrapped, so that a message that is cut off cannot borrow from the next.
    text = b'{"_":' + b'}\n{"_":'.join(values) + b"}\n"
    fields = dict(zip(_FIELDS, _TYPES, strict=True)) | {"time": time}
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(text), 1 << 30)),
            pyarrow.json.ParseOptions(
                pa.schema({"_": pa.struct(fields)}), unexpected_field_behavior="ignore"
            ),
        )
        table.validate(full=True)  # which checks that the text is UTF-8
    except pa.ArrowInvalid:
        return None
    if len(table) != len(values):
        return None
    return dict(zip(_FIELDS, table[0].flatten(), strict=True))


def _parse_each(values: Sequence[bytes | None], faults: Faults) -> dict[str, Any]:
    rows: list[tuple[Any, ...]] = []
    for position, value in enumerate(values):
        try:
            rows.append(_fields_of(value))
        except (ValueError, OverflowError, RecursionError) as error:
            faults[position] = InputError(f"it is not a tick in JSON: {error}")
            rows.append((None,) * len(_FIELDS))
    return dict(zip(_FIELDS, map(pa.array, zip(*rows, strict=True), _TYPES), strict=True))


def _fields_of(value: bytes | None) -> tuple[Any, ...]:
    message = json.loads((value or b"").decode())
    if type(message) is not dict:
        raise ValueError("it is no object")
    symbol, time, *amounts = map(message.get, _FIELDS)
    if not isinstance(symbol, str | None):
        raise ValueError("its symbol is not text")
    if type(time) is float:
        time = int(time) if time.is_integer() else f"{time:.6f}"
    if time is not None and type(time) not in (str, int):
        raise ValueError("its time is neither text nor a number")
    if any(amount is not None and type(amount) not in (int, float) for amount in amounts):
        raise ValueError("its price or volume is not a number")
    texts = (None if text is None else str(text).encode() for text in (symbol, time))
    return *texts, *(None if amount is None else float(amount) for amount in amounts)
