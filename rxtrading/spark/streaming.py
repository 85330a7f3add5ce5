"""A per-symbol query on Spark Structured Streaming."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
from reactivex import never

from rxtrading.core.columns import Columns
from rxtrading.core.errors import OutputError, ParameterError
from rxtrading.core.health import Health
from rxtrading.core.joining import joined
from rxtrading.core.records import Bar
from rxtrading.core.schema import BARS, TICKS, Schema
from rxtrading.core.streams.scope import Scope, log
from rxtrading.core.streams.stream import Operator, Stream, schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import Duration, parse_zone
from rxtrading.core.timetable import parse_width
from rxtrading.io.kafka.messages import MALFORMED, note_zoneless, valid_ticks
from rxtrading.io.market.inference import infer_spec
from rxtrading.io.market.scan import read_batches
from rxtrading.io.sinks.formats import cells_of, zone_written
from rxtrading.io.sinks.frames import arrow_table
from rxtrading.io.tables.time_columns import TimeParser
from rxtrading.spark.reports import reports_to
from rxtrading.spark.shards import Decode, Outcome, by_shard, shard_of, shardable
from rxtrading.spark.shipping import shipped

_CANDLE = "open", "high", "low", "close"
_BAR_TIMES = "start", "end", "time"


def on_spark(
    ticks: Any,
    query: Operator[Any],
    schema: Any,
    *,
    order: str | Sequence[str],
    timezone: str | None = None,
    health: Health | None = None,
    width: Duration | None = None,
) -> Any:
    """Run `query` over a streaming DataFrame of ticks or bars, and return one of its results.

    The query's state is kept in Spark's state store. One that looks across symbols is refused.

    Args:
        ticks: Has `symbol`, `time`, `price` and perhaps `volume`. A time is a timestamp, text,
            or a number that counts from 1970, as in a tick file.
        schema: The results' fields to keep, as in `"symbol string, time timestamp, side string"`.
        order: The column or columns that put a symbol's ticks in order of arrival, such as
            Kafka's `offset`. Spark keeps no order in a shuffle.
        timezone: The stream's zone, in which times that carry none are read.
        health: Gets the executors' counts and drops. Without it, drops are logged.
        width: Says that the rows are bars of this width, with `open`, `high`, `low` and `close`
            in place of `price`. Their `start`, or else their `time`, is when they start.

    The result is for any sink, in append mode. A time in `schema` may be a `string`, a `long` of
    nanoseconds, or a `timestamp`, which holds microseconds. A row with no symbol or readable time
    is counted as `malformed`. Any module of yours that the query uses must be on the executors.

    A symbol belongs to one of 128 shards, by the CRC-32 of its name, so a job uses at most 128
    cores. Spark hashes the shards to `spark.sql.shuffle.partitions` tasks: on a cluster, set that
    to two or three times the cores before a checkpoint's first run, which fixes it.

    `order` sorts within a micro-batch, and between them the source must keep order itself. Kafka
    does, and Spark's file source goes by the files' modification times. A stream never ends, so
    `flush` has no effect. A shard's first tick after an hour of silence waits for its next.
    """
    parse_zone(timezone)
    given = TICKS if width is None else replace(BARS, width=parse_width(width))
    given = replace(given, timezone=timezone, read_in=timezone)
    shardable(query, given)
    from pyspark.sql import functions as sql
    from pyspark.sql.pandas.types import to_arrow_schema

    if not getattr(ticks, "isStreaming", False):
        raise ParameterError("ticks must be a streaming DataFrame, as spark.readStream gives")
    order = [order] if isinstance(order, str) else list(order)
    if not order:
        raise ParameterError("order must name at least one column")
    kinds = {name.lower(): kind for name, kind in ticks.dtypes}
    times = [name for name in (_BAR_TIMES if width else ()) if name in kinds] or ["time"]
    prices = _CANDLE if width else ("price",)
    for name in ("symbol", *times, *prices, *order):
        if name.lower() not in kinds:
            hint = "; for bars, give their width=" * (not width and "close" in kinds)
            raise ParameterError(
                f"ticks has no column {name!r}: it has {', '.join(ticks.columns)}{hint}"
            )
    for name in times:
        if kinds[name] == "float":
            raise ParameterError(
                f"the column {name!r} is a float, which rounds a time by minutes: "
                "read it as a double, a long or a timestamp"
            )
    if kinds[times[0]] == "timestamp_ntz" and not timezone:
        given = replace(given, read_in="")
    output = schema_of(query(Stream(never(), given)))

    symbol = sql.trim(sql.col("symbol").cast("string"))
    volume = sql.col("volume") if "volume" in kinds else sql.lit(None)
    rows = ticks.select(
        shard_of(symbol).alias("shard"),
        symbol.alias("symbol"),
        *(_time(name, kinds[name]).alias(name) for name in times),
        *(sql.col(name).try_cast("double").alias(name) for name in prices),
        volume.try_cast("double").alias("volume"),
        *(sql.col(name).alias(f"order_{place}") for place, name in enumerate(order)),
    )
    unit = "ns" if kinds[times[0]] == "timestamp" else None
    lacking = {} if "volume" in kinds else {"volume": f"ticks has only {', '.join(ticks.columns)}"}
    options = {"width": width, "timezone": timezone, "epoch_unit": unit, "skip_bad_rows": True}
    decode = partial(_bars, options) if width else partial(_ticks, TimeParser(timezone, None, unit))
    schema = ticks.sparkSession.createDataFrame([], schema).schema
    return by_shard(
        rows,
        shipped(query),
        given,
        order=rows.columns[-len(order) :],
        decode=partial(_decoded, decode, lacking, None if timezone else times[0]),
        reports=reports_to(ticks.sparkSession, health),
        schema=schema,
        present=partial(_frames, to_arrow_schema(schema, timezone="UTC"), output),
    )


def _time(name: str, kind: str) -> Any:
    from pyspark.sql import functions as sql

    time = sql.col(name)
    if kind == "double":  # as text it would have an exponent
        return time
    if kind not in ("timestamp", "bigint"):
        return time.cast("string")
    if kind == "timestamp":
        time = sql.try_multiply(sql.unix_micros(time), sql.lit(1000))
    # pandas turns a column with nulls to floats, so use an invalid time, which is dropped later.
    return sql.coalesce(time, sql.lit(-(2**63) + 1))


def _decoded(
    decode: Decode, lacking: dict[str, str], time: str | None, rows: pa.Table, scope: Scope
) -> Columns:
    scope.run.lacking.update(lacking)
    if time:
        note_zoneless(rows[time], scope.run.lacking)
    return decode(rows, scope)


def _ticks(times: TimeParser, rows: pa.Table, scope: Scope) -> Columns:
    ticks, faults = valid_ticks(rows, Symbols(), times)
    if faults:
        scope.health.drops[MALFORMED] += len(faults)
        log.warning(
            "skipped %d malformed rows, of which the first: %s", len(faults), faults[min(faults)]
        )
    return ticks


def _bars(options: dict[str, Any], rows: pa.Table, scope: Scope) -> Columns:
    given: Any = {name: value for name, value in options.items() if value}
    table = rows.select([name for name in BARS.names or () if name in rows.column_names])
    bars = joined(read_batches(infer_spec([table], "bars", given), scope.health), Symbols())
    return Columns(Bar, bars.symbols, bars.codes, bars.arrays)


def _frames(schema: pa.Schema, output: Schema, outcome: Outcome) -> Iterator[Any]:
    timezone = zone_written(None, output, outcome.lacking)
    for burst in outcome.results:
        table, columns = arrow_table(burst, timezone), {}
        for field in schema:
            if field.name not in table.column_names:
                raise OutputError(
                    f"the schema names {field.name!r}, but the query's results have "
                    f"{', '.join(table.column_names)}"
                )
            column = table[field.name]
            if not pa.types.is_timestamp(column.type):
                column = column.cast(field.type)
            elif pa.types.is_string(field.type):
                column = pa.array(cells_of(burst, [field.name], timezone)[0])
            else:
                column = column.cast(field.type, safe=False)  # Spark's timestamps hold microseconds
            columns[field.name] = column
        yield pa.table(columns).to_pandas(integer_object_nulls=True)
