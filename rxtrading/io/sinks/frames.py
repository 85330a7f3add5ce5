"""Results as a pandas or polars DataFrame or an Arrow table."""

from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate, chain, groupby
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from reactivex import Observable
from reactivex.scheduler import CurrentThreadScheduler

from rxtrading.core.columns import Burst, Columns, Heartbeat
from rxtrading.core.errors import OutputError, ParameterError, check_choice, require_extra
from rxtrading.core.records import has_fields
from rxtrading.core.schema import Schema, Type
from rxtrading.core.streams.edge import SchemaUpdate
from rxtrading.core.streams.stream import Stream, as_stream
from rxtrading.core.time import parse_zone
from rxtrading.io.sinks.formats import records_of
from rxtrading.io.tables.arrays import to_arrow

_ARROW_TYPES = {"text": "string", "float": "float64", "int": "int64", "bool": "bool"}


def to_frame(
    results: Observable[Any],
    kind: Literal["pandas", "polars", "arrow"] = "pandas",
    *,
    timezone: str | None = None,
) -> Any:
    """Run `results` to its end, and return a row for each event and a column for each field.

    Times become timestamps: in `timezone`, or else the stream's zone if it has one. Events with no
    fields, such as numbers, go in one column, `value`. A result with no events still has its
    columns.

    A missing value is null, or NaN in pandas. The `events` of a window or a sample become a list of
    records, and a `Match` becomes a flat row.

    >>> from rxtrading import synthetic_market
    >>> to_frame(synthetic_market(0), "arrow").column_names
    ['symbol', 'time', 'price', 'volume']
    """
    check_choice("kind", kind, ("pandas", "polars", "arrow"))
    if not isinstance(results, Observable):
        raise ParameterError(f"expected an observable, not {type(results).__name__}")
    parse_zone(timezone)
    library = pa if kind == "arrow" else require_extra(kind)

    bursts, schema = run_to_end(results)
    zone = timezone or schema.timezone
    if kind == "polars" and zone and zone[0] in "+-" and not zone.endswith(":00"):
        zone = "UTC"  # polars has offsets only of whole hours
    table = table_of(bursts, zone, schema)
    if kind == "polars":
        return library.from_arrow(table)
    return table.to_pandas() if kind == "pandas" else table


def table_of(
    bursts: list[Burst], timezone: str | None, schema: Schema, names: list[str] | None = None
) -> pa.Table:
    """Return one table of all `bursts`, with the named columns or else all of them."""
    tables = []
    for columnar, run in groupby(bursts, lambda burst: isinstance(burst, Columns)):
        for burst in run if columnar else [list(chain.from_iterable(run))]:
            tables.append(arrow_table(burst, timezone, schema))
    if not tables:
        types = schema.types(names or schema.names or ())
        return pa.table({name: _array(name, [], type, timezone) for name, type in types.items()})
    try:
        table = pa.concat_tables(_with_untyped_gaps(tables), promote_options="permissive")
        return table.select(names) if names else table
    except (pa.ArrowException, KeyError) as error:
        raise OutputError(f"the results do not fit one table: {error}") from None


def _with_untyped_gaps(tables: list[pa.Table]) -> list[pa.Table]:
    """Let a column that has no value in one burst, as in a warm-up, take the others' type."""
    if all(table.schema == tables[0].schema for table in tables):
        return tables
    filled = {name for it in tables for name in it.column_names if it[name].null_count < len(it)}
    return [
        pa.table(
            {
                name: pa.nulls(len(it))
                if name in filled and column.null_count == len(it)
                else column
                for name, column in zip(it.column_names, it.columns, strict=True)
            }
        )
        for it in tables
    ]


def run_to_end(results: Observable[Any]) -> tuple[list[Burst], Schema]:
    """Return all the bursts of `results`, and their schema as it is known by the end."""
    if CurrentThreadScheduler.singleton().schedule_required():
        return _run(as_stream(results))
    with ThreadPoolExecutor(1) as thread:  # in an Rx callback, a source would wait for its return
        return thread.submit(_run, as_stream(results)).result()


def _run(results: Stream[Any]) -> tuple[list[Burst], Schema]:
    bursts: list[Burst] = []
    end: Future[None] = Future()

    def keep(burst: Burst) -> None:
        if type(burst) is not Heartbeat:
            bursts.append(burst)

    with results.bursts.subscribe(keep, end.set_exception, lambda: end.set_result(None)):
        end.result()
    updates = [burst.schema for burst in bursts if type(burst) is SchemaUpdate]
    kept = list(filter(len, bursts))
    bursts.clear()  # the subscription has cycles, and would hold them until a full collection
    return kept, updates[-1] if updates else results.schema


def arrow_table(
    burst: Burst, timezone: str | None = None, schema: Schema | None = None
) -> pa.Table:
    """Return a burst as a table, with null for a missing value and timestamps for times."""
    columns: dict[str, Any]
    if isinstance(burst, Columns):
        columns = {"symbol": _symbols(burst), **burst.arrays}
    else:
        records = records_of(with_fields(burst))
        names = dict.fromkeys(chain.from_iterable(records))
        if odd := [name for name in names if not isinstance(name, str)]:
            raise OutputError(f"a column's name must be text, unlike the key {odd[0]!r:.60}")
        columns = {name: [record.get(name) for record in records] for name in names}
    types = (schema or Schema()).types(columns)
    return pa.table({name: _array(name, columns[name], types[name], timezone) for name in columns})


def with_fields(burst: Burst) -> Burst:
    """Put each event that has no fields, such as a number, in the field `value`."""
    if isinstance(burst, Columns):
        return burst
    return [event if has_fields(event) else {"value": event} for event in burst]


def _symbols(burst: Columns) -> Any:
    if len(burst.symbols) > len(burst):
        return burst.values("symbol")
    return pa.array(burst.symbols.names, pa.string()).take(burst.codes)


def _array(name: str, values: Any, type: Type, timezone: str | None) -> pa.Array:
    if isinstance(values, np.ndarray) and values.dtype == np.float64 and values.ndim == 1:
        return to_arrow(values, values == values)  # Arrow's own search for NaN is slow
    may_hold_events = isinstance(values, list) or getattr(values, "dtype", None) == np.object_
    if may_hold_events and len(values) and all(map(_holds_events, values)):
        events = arrow_table(list(chain.from_iterable(values)), timezone).to_struct_array()
        ends = pa.array([0, *accumulate(map(len, values))], pa.int32())
        return pa.ListArray.from_arrays(ends, events.combine_chunks())
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise OutputError(f"the field {name!r} does not fit a column: {error}") from None
    if type == "time" and array.type in (pa.int64(), pa.null()):
        return array.cast(pa.timestamp("ns", timezone))
    if array.type == pa.null() and type in _ARROW_TYPES:
        return array.cast(_ARROW_TYPES[type])
    if type == "float" and array.type == pa.int64():
        return array.cast(pa.float64(), safe=False)
    return array


def _holds_events(value: Any) -> bool:
    """Return whether a value is a tuple of events, like the `events` of a window."""
    return type(value) is tuple and bool(value) and all(map(has_fields, value))
