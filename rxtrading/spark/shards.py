"""Events shared out by symbol, and what an executor does with one shard's micro-batch."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import reactivex

from rxtrading.core.columns import Burst, Columns, Watermark
from rxtrading.core.errors import ParameterError, StateError, require_extra
from rxtrading.core.schema import Schema
from rxtrading.core.streams.feed import Feed, parts_of, parts_of_operator
from rxtrading.core.streams.scope import Part, Scope
from rxtrading.core.streams.stream import Operator, Stream, as_stream
from rxtrading.operators.event_time.buffering import BufferingStage
from rxtrading.spark.reports import reporting
from rxtrading.spark.shipping import received

# Saved state is by shard, so neither this nor the hash may ever change. Spark spreads the shards
# over however many partitions it has.
SHARDS = 128
IS_NOTICE, NOTE = "is_notice", "note"

_STATE_VERSION = 1
_NEW_STATE: dict[str, Any] = {"version": _STATE_VERSION, "batches": 0, "parts": None}

Decode = Callable[[pa.Table, Scope], Columns]
"""The events in a shard's rows. Those left out are counted in the scope's health."""


class Notice(NamedTuple):
    """What every shard is told of a file as a whole, or of the input's end."""

    ends: bool = False
    marks: Sequence[int] = ()
    """The watermarks that stood around the events."""
    reached: int | None = None
    """A time that the ticks of all symbols have reached. One shard's may not show that."""


class Outcome(NamedTuple):
    """One shard's micro-batch: its rows in order of arrival, their events, and the results."""

    rows: pa.Table
    events: Columns | None
    """`None` where the rows mark the end of the input."""
    results: list[Burst]
    lacking: dict[str, str]


class _ShardFeed(Feed):
    def confirm(self, time: int) -> list[Burst]:
        """Pass on the ticks that seemed far ahead, now that other shards have reached `time`."""
        for part in reversed(self.scope.parts):
            if isinstance(part, BufferingStage):
                for tick in part.far_ahead.confirmed(time):
                    part.emit(partial(part.fold, tick))
        return self._take()


def shard_of(symbol: Any) -> Any:
    """Return the column that numbers the shard of a column of symbols."""
    from pyspark.sql import functions

    return functions.coalesce(functions.crc32(symbol) % SHARDS, functions.lit(0))


def shardable(query: Operator[Any], given: Schema) -> list[Part]:
    """Return the query's parts, first operator first. Refuse one that Spark cannot run."""
    require_extra("pyspark", "spark")
    require_extra("pandas", "spark")
    if not callable(query):
        raise ParameterError(f"query must be a function of an observable of ticks, not {query!r}")
    try:
        results = as_stream(Stream(reactivex.never(), given).pipe(query))
    except ParameterError:  # it may ask for a watermark, which would only be refused in its turn
        _check_apart(parts_of_operator(query))
        raise
    _check_apart(parts := parts_of(results))
    for part in parts:
        if part.unsavable:
            raise ParameterError(f"Spark saves a query between micro-batches, but {part.unsavable}")
    if reason := results.plan.why_unsavable():
        raise ParameterError(f"Spark saves a query between micro-batches, but {reason}")
    return parts


def _check_apart(parts: list[Part]) -> None:
    if reasons := dict.fromkeys(part.across_symbols for part in parts if part.across_symbols):
        raise ParameterError(
            f"Spark runs each symbol apart from the others, but {', and '.join(reasons)}"
        )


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
    resumable: bool = True,
) -> Any:
    """Run a `shipped` query over each shard of `rows`, whose events are of the `given` schema.

    `rows` has the columns of `order`, and `shard`. A row that has the column `IS_NOTICE` set is no
    event, and its `NOTE` is a `Notice`. `present` makes pandas frames that fit `schema`.
    Unless the run is `resumable`, the end of the input closes what is open.
    """

    def run(key: tuple[int], frames: Iterable[Any], state: Any) -> Iterator[Any]:
        parts = [pa.Table.from_pandas(frame, preserve_index=False) for frame in frames]
        table = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
        table = table.sort_by([(name, "ascending") for name in order])
        table, notices = _without_notices(table)
        if not (len(table) or state.exists or any(notice.marks for notice in notices)):
            return  # none of its symbols has traded
        saved = _unpacked(state.get[0]) if state.exists else _NEW_STATE
        with (
            reporting(reports, int(key[0]), saved["batches"]) as health,
            received(query) as operator,
            _ShardFeed(operator, saved["parts"], given, resumable=resumable) as feed,
        ):
            feed.scope.health = health
            outcome = _advance(feed, table, notices, decode)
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


def _without_notices(rows: pa.Table) -> tuple[pa.Table, list[Notice]]:
    if IS_NOTICE not in rows.column_names:
        return rows, []
    notes = rows[NOTE].filter(rows[IS_NOTICE]).to_pylist()
    return rows.filter(pc.invert(rows[IS_NOTICE])), [Notice(*json.loads(note)) for note in notes]


def _advance(feed: _ShardFeed, rows: pa.Table, notices: list[Notice], decode: Decode) -> Outcome:
    if any(notice.ends for notice in notices):
        return Outcome(rows, None, feed.finish(), feed.scope.run.lacking)
    marks = [Watermark(mark) for notice in notices for mark in notice.marks]
    events, health = decode(rows, feed.scope), feed.scope.health
    results = [result for mark in marks[:-1] for result in feed.push(mark)]
    if events:
        health.counts["events"] += len(events)
        health.market_time = int(events.arrays["time"][-1])
        results += feed.push(events)
    for notice in notices:
        if notice.reached is not None:
            results += feed.confirm(notice.reached)
    results += [result for mark in marks[-1:] for result in feed.push(mark)]
    return Outcome(rows, events, results, feed.scope.run.lacking)
