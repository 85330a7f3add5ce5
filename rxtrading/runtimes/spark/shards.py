"""Events shared out by symbol, and what an executor does with one shard's micro-batch."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import reactivex

from rxtrading.model.columns import Burst, Columns, Watermark
from rxtrading.model.schema import Schema
from rxtrading.runtimes.spark.reports import reporting
from rxtrading.runtimes.spark.shipping import received
from rxtrading.streams.feed import Feed
from rxtrading.streams.part import Part
from rxtrading.streams.scope import Scope
from rxtrading.streams.stream import Operator, Stream
from rxtrading.system.errors import ParameterError, StateError, require_extra

# Saved state is by shard, so neither this nor the hash may ever change. Spark spreads the shards
# over however many partitions it has.
SHARDS = 128
END, NOTE = "input_has_ended", "note"

_STATE_VERSION = 1
_NEW_STATE: dict[str, Any] = {"version": _STATE_VERSION, "batches": 0, "parts": None}

Decode = Callable[[pa.Table, Scope], Columns]
"""The events in a shard's rows. Those left out are counted in the scope's health."""


class Outcome(NamedTuple):
    """One shard's micro-batch: its rows in order of arrival, their events, and the results."""

    rows: pa.Table
    events: Columns | None
    """`None` where the rows mark the end of the input."""
    results: list[Burst]


def shard_of(symbol: Any) -> Any:
    """The column that numbers the shard of a column of symbols."""
    from pyspark.sql import functions

    return functions.coalesce(functions.crc32(symbol) % SHARDS, functions.lit(0))


def shardable(query: Operator[Any], given: Schema) -> list[Part]:
    """The query's parts, first operator first. One that Spark cannot run is refused."""
    require_extra("pyspark", "spark")
    require_extra("pandas", "spark")
    if not callable(query):
        raise ParameterError(f"query must be a function of an observable of ticks, not {query!r}")
    with Scope().subscribing() as scope:  # never opened, so a refused query has touched no file
        query(Stream(reactivex.never(), given)).subscribe().dispose()
    parts = scope.parts[::-1]
    for part in parts:
        if part.across_symbols:
            raise ParameterError(
                f"Spark runs each symbol apart from the others, but {part.across_symbols}"
            )
        if part.unsavable:
            raise ParameterError(f"Spark saves a query between micro-batches, but {part.unsavable}")
    return parts


def by_shard(
    rows: Any,
    query: bytes,
    given: Schema,
    *,
    order: Sequence[str],
    decode: Decode,
    reports: Any,
    schema: Any,
    present: Callable[[Outcome], Iterable[Any]],
) -> Any:
    """Run a `shipped` query over each shard of `rows`, whose events are of the `given` schema.

    `rows` has the columns of `order`, and `shard`. A last row that has the column `END` set is no
    event: it ends the input, unless its `NOTE` has the watermarks that stood around the events.
    `present` makes pandas frames that fit `schema`.
    """

    def run(key: tuple[int], frames: Iterable[Any], state: Any) -> Iterator[Any]:
        parts = [pa.Table.from_pandas(frame, preserve_index=False) for frame in frames]
        table = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
        table = table.sort_by([(name, "ascending") for name in order])
        saved = _unpacked(state.get[0]) if state.exists else _NEW_STATE
        with (
            reporting(reports, int(key[0]), saved["batches"]) as health,
            received(query) as operator,
            Feed(operator, saved["parts"], given) as feed,
        ):
            feed.scope.health = health
            outcome = _advance(feed, table, decode)
            saved = _NEW_STATE | {"batches": saved["batches"] + 1, "parts": feed.save()}
        state.update((zlib.compress(json.dumps(saved).encode(), 1),))
        yield from present(outcome)

    return rows.groupBy("shard").applyInPandasWithState(
        run, schema, "state binary", "append", "NoTimeout"
    )


def _unpacked(data: bytes) -> dict[str, Any]:
    saved: dict[str, Any] = json.loads(zlib.decompress(data))
    if saved["version"] > _STATE_VERSION:
        raise StateError("the state in Spark's checkpoint was saved by a later rxtrading")
    return saved


def _advance(feed: Feed, rows: pa.Table, decode: Decode) -> Outcome:
    marks = []
    if END in rows.column_names and rows[END][-1].as_py():
        if not (note := rows[NOTE][-1].as_py()):
            return Outcome(rows, None, feed.finish())
        marks, rows = list(map(Watermark, json.loads(note))), rows.slice(0, len(rows) - 1)
    events, health = decode(rows, feed.scope), feed.scope.health
    bursts: list[Burst] = [*marks[:-1], *[events] * bool(events), *marks[-1:]]
    if events:
        health.counts["events"] += len(events)
        health.market_time = int(events.arrays["time"][-1])
    return Outcome(rows, events, [result for burst in bursts for result in feed.push(burst)])
