"""Conversion of a file's events to the rows of a Spark DataFrame, and back."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from rxtrading.core.columns import Burst, Columns, TickBatch, codes_of, python_values
from rxtrading.core.records import Bar, Quote, Row
from rxtrading.core.schema import BARS, QUOTES, TICKS, Field, Schema
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stage import Stage
from rxtrading.core.symbols import Symbols
from rxtrading.io.market.events.converter import Reporter
from rxtrading.io.market.order.check import OrderCheck
from rxtrading.io.market.scan import ORDER_CHECKS
from rxtrading.io.market.spec import ReadSpec
from rxtrading.spark.shards import NOTE, SHARDS, Notice

_PLAIN = {TICKS.fields: TickBatch, BARS.fields: Bar, QUOTES.fields: Quote}
_LATER = "a later file"
_TIMES = ("start", "end", "time")


def arrow_schema(schema: Schema) -> pa.Schema:
    """Return the rows' schema. Fields are numbered, since Spark ignores case and parses dots."""
    fields = [(f"f{at}", _type_of(field)) for at, field in enumerate(_fields(schema))]
    return pa.schema(
        [("symbol", pa.string()), *fields, ("arrival", pa.int64()), (NOTE, pa.string())]
    )


def rows_of(events: Columns, schema: Schema, first: int, lacking: dict[str, str]) -> pa.RecordBatch:
    """Return events as rows, with arrival numbers from `first` on.

    Each symbol's first row carries a note of the fields that its file lacks.
    """
    columns = []
    for field in _fields(schema):
        values: Any = events.arrays[field.name]
        is_text = _type_of(field) == pa.string()
        columns.append(list(map(json.dumps, python_values(values))) if is_text else values)
    notes = np.full(len(events), None)
    if lacking:
        notes[np.unique(events.codes, return_index=True)[1]] = json.dumps(lacking)
    symbols = pa.array(events.symbols.names, pa.string()).take(events.codes)
    arrivals = np.arange(first, first + len(events))
    return pa.record_batch([symbols, *columns, arrivals, notes], schema=arrow_schema(schema))


def notice_rows(schema: Schema, first: int, notice: Notice) -> pa.RecordBatch:
    """Return a row with no symbol for each shard, which carries the notice."""
    types = arrow_schema(schema)
    columns = {
        field.name: [None if field.type == pa.string() else 0] * SHARDS for field in types
    }  # not null, or pandas would make floats of the times
    own = {"arrival": np.arange(first, first + SHARDS), NOTE: [json.dumps(notice)] * SHARDS}
    return pa.record_batch(columns | own, schema=types)


def events_of(schema: Schema, rows: pa.Table, scope: Scope) -> Columns:
    """Return the events in a shard's rows."""
    for note in rows[NOTE].drop_null().unique().to_pylist():
        scope.run.lacking.update(json.loads(note))
    named, symbols = rows["symbol"].combine_chunks().dictionary_encode(), Symbols()
    codes = symbols.encode(named.dictionary.to_pylist())[named.indices.to_numpy()]
    arrays = {f.name: _array(f, rows[f"f{at}"]) for at, f in enumerate(_fields(schema))}
    record = _PLAIN.get(schema.fields, Row)
    if record is TickBatch:
        return TickBatch(symbols, codes, *arrays.values())
    return Columns(record, symbols, codes, arrays)


class AcrossFiles(Stage):
    """A stage that checks times and carries quotes over from file to file.

    The tasks that read the files cannot do this, since each sees only one.
    """

    signature = "across_files()"

    def __init__(self, spec: ReadSpec) -> None:
        options = {**spec.options, "width": spec.width}  # so that it is not guessed again
        self._spec = replace(spec, options=options)
        self._state: Any = None

    def process(self, burst: Any) -> Iterator[Burst]:
        order = self._order_check(symbols := Symbols())
        events = Columns(burst.record, symbols, codes_of(burst, symbols), burst.arrays)
        events = order.check_all(events, lambda _: _LATER)
        self._state = order.save()
        yield burst if self._spec.kind == "ticks" else events

    def finish(self) -> Iterator[Burst]:
        self._order_check(Symbols()).finish(_LATER)
        yield from ()

    def _order_check(self, symbols: Symbols) -> OrderCheck:
        reporter = Reporter(self._spec, self.scope.health)
        return ORDER_CHECKS[self._spec.kind](self._spec, symbols, reporter, self._state)

    def save(self) -> Any:
        return self._state

    def restore(self, state: Any) -> None:
        self._state = state


def _fields(schema: Schema) -> tuple[Field, ...]:
    return (schema.fields or ())[1:]


def _type_of(field: Field) -> pa.DataType:
    """Return a field's Arrow type. Most go as JSON, or pandas would turn integers to floats."""
    if field.type == "float":
        return pa.float64()
    return pa.int64() if field.type == "time" and field.name in _TIMES else pa.string()


def _array(field: Field, column: pa.ChunkedArray) -> Any:
    if _type_of(field) != pa.string():
        return column.cast(_type_of(field)).to_numpy()
    values = list(map(json.loads, column.to_pylist()))
    is_whole = field.type in ("int", "time") and None not in values
    return np.fromiter(values, np.int64 if is_whole else object, len(values))
