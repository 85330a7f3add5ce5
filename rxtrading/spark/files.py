"""A query over files on Spark, as a source of its results.

There are two checkpoints: Spark's, of the shards' state, and ours, of the output. Spark may
commit a micro-batch only once ours has it, so after a crash Spark is level or one behind, and
what it then repeats is not written again.

A micro-batch has as many files as `spark.default.parallelism`, or all of them in one task with
`merge`. Its results are held in the driver's memory. To resume, give the same files in the same
order, with any new ones at the end. A user's query file is run once, on the driver, so the values
that it refers to must pickle. Spark's "Python worker failed to connect back" means that the machine
was too busy to start Python in time.
"""

import os
import queue
import tempfile
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from reactivex import Observable, compose, never

from rxtrading.core.columns import Burst
from rxtrading.core.errors import ParameterError, StateError
from rxtrading.core.schema import Schema
from rxtrading.core.streams.feed import Feed
from rxtrading.core.streams.scope import Part, Stopped
from rxtrading.core.streams.source import Reader, source
from rxtrading.core.streams.stage import operator
from rxtrading.core.streams.stream import Operator, Stream, schema_of
from rxtrading.core.symbols import Symbols
from rxtrading.core.text import describe_call
from rxtrading.io.market.spec import ReadSpec
from rxtrading.io.tables.paths import size_of
from rxtrading.io.user_code import UserCode
from rxtrading.spark.file_rows import AcrossFiles, events_of
from rxtrading.spark.reports import reports_to
from rxtrading.spark.result_order import merged, packed
from rxtrading.spark.session import session_on, translate_error
from rxtrading.spark.shards import by_shard, shardable
from rxtrading.spark.shipping import shipped

_POLL_SECONDS = 0.2

_File = tuple[str, int | None]  # a file's path and size


def files_on_spark(
    master: str,
    spec: ReadSpec,
    query: Operator[Any],
    code: UserCode | None,
    folder: Path | None,
) -> Observable[Any]:
    """Return the results of `query`, in the order that a single process gives them.

    Args:
        code: The user's files that the query is from, if any.
        folder: Spark's checkpoint.
    """
    if spec.unsavable:
        raise ParameterError(f"Spark's executors read the files, but {spec.unsavable}")
    query = compose(operator(partial(AcrossFiles, spec), Schema.unchanged), query)
    parts = shardable(query, spec.schema)
    job = _SparkJob(master, spec, query, shipped(query, code), parts, folder)
    schema = schema_of(query(Stream(never(), spec.schema)))
    return source(lambda: _SparkReader(job), replace(schema, watermarked=False))


@dataclass(frozen=True)
class _SparkJob:
    master: str
    spec: ReadSpec
    query: Operator[Any]
    shipment: bytes
    parts: list[Part]
    folder: Path | None


class _SparkReader(Reader):
    """The source that runs the job, and emits each micro-batch's results."""

    version = 2

    def __init__(self, job: _SparkJob) -> None:
        self.signature, self.paths = describe_call("spark", job.spec.signature), job.spec.paths
        self._job, self._merges = job, job.spec.merges
        self.query_parts = job.parts
        self._initial: Any = None  # the query's state before any input, which identifies it
        self._done: list[list[_File]] = []  # the micro-batches whose results have been passed on
        self._traded = Symbols()
        self._arrived: queue.Queue[tuple[int, list[bytes], Future[None]]] = queue.Queue()
        self._abandoned: Future[None] = Future()

    def save(self) -> Any:
        return {"done": self._done, "traded": self._traded.names, "query": self._initial_state()}

    def restore(self, state: Any) -> None:
        self._initial_state(state["query"])
        self._done, self._traded = state["done"], Symbols(state["traded"])

    def start_afresh(self) -> None:
        raise StateError(
            "a job on Spark cannot change, since Spark holds its state: use a new folder"
        )

    def _initial_state(self, saved: Any = None) -> Any:
        """Return the query's state before any input. Refuse what another query has `saved`.

        The executors would notice another query only once they had new input.
        """
        if self._initial is None:
            with Feed(self._job.query, saved, self._job.spec.schema) as feed:
                self._initial = feed.save()
        return self._initial

    def open(self) -> None:
        files = [(os.path.abspath(path), size_of(path)) for path in self.paths]
        read = [file for step in self._done for file in step]
        for place, (path, size) in enumerate(read):
            if files[place : place + 1] != [(path, size)]:
                raise StateError(
                    f"file {place + 1} was {path}, of {size:,} bytes, when the checkpoint was "
                    "saved: give the same files in the same order, with new ones at the end"
                )
        self._unread = files[len(read) :]

    def note(self, burst: Burst, seconds: float) -> None:
        """Count nothing: these are results, and the executors count the ticks."""

    def read(self) -> Generator[Burst, None, None]:
        with ExitStack() as stack:
            folder = self._job.folder or stack.enter_context(tempfile.TemporaryDirectory())
            session = stack.enter_context(session_on(self._job.master))
            width = len(self.paths) if self._merges else session.sparkContext.defaultParallelism
            steps = [self._unread[at : at + width] for at in range(0, len(self._unread), width)]
            steps = self._done + steps + [[]]
            stream = self._start(session, steps, os.path.abspath(folder))
            stack.callback(self._stop, stream)
            while stream.isActive:
                yield from self._emit_next_batch(steps)
            if failure := stream.exception():
                raise translate_error(failure, f"the job on {self._job.master} failed")
            if len(self._done) < len(steps):
                raise self._out_of_step()

    def _start(self, session: Any, steps: list[list[_File]], folder: str) -> Any:
        from rxtrading.spark.file_source import file_stream

        reports = reports_to(session, self.scope.health)
        spec, paths = self._job.spec, [[path for path, _ in step] for step in steps]
        tasks = [
            [files] if files and self._merges else [[path] for path in files] for files in paths
        ]
        try:
            shares = by_shard(
                file_stream(session, tasks, spec, reports),
                self._job.shipment,
                replace(spec.schema, watermarked=self._merges),
                order=["arrival"],
                decode=partial(events_of, spec.schema),
                reports=reports,
                schema="share binary",
                present=packed,
                resumable=self.scope.resumable,
            )
            writer = shares.writeStream.foreachBatch(self._receive).trigger(availableNow=True)
            return writer.option("checkpointLocation", folder).start()
        except Exception as error:
            raise translate_error(error, f"cannot start the job on {self._job.master}") from error

    def _receive(self, shares: Any, number: int) -> None:
        """On Spark's thread, wait until a micro-batch is saved. Spark commits it on return."""
        saved: Future[None] = Future()
        self._arrived.put((number, [row.share for row in shares.collect()], saved))
        wait([saved, self._abandoned], return_when=FIRST_COMPLETED)
        if not saved.done():
            raise Stopped("the run has ended")

    def _emit_next_batch(self, steps: list[list[_File]]) -> Generator[Burst, None, None]:
        try:
            number, shares, saved = self._arrived.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            yield ()
            return
        if number > len(self._done):
            raise self._out_of_step()
        if number == len(self._done):
            results = merged(shares, self._traded, by_time=self._merges)
            self._done.append(steps[number])
            self.scope.health.progress = len(self._done) / len(steps)
            yield results
            self.scope.save_now()
        saved.set_result(None)

    def _stop(self, stream: Any) -> None:
        self._abandoned.set_result(None)
        with suppress(Exception):  # Spark may be gone, and the first error is the one to report
            stream.stop()

    def _out_of_step(self) -> StateError:
        return StateError(
            f"{self._job.folder} is ahead of the checkpoint beside it: "
            "remove it, or use another folder"
        )
