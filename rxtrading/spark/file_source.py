"""Market files as a Spark streaming source. Executors read them, one file in each task."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as sql
from pyspark.sql.datasource import DataSource, DataSourceStreamReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.streaming.datasource import ReadMaxFiles, SupportsTriggerAvailableNow

from rxtrading.core.columns import Columns, Watermark
from rxtrading.core.limits import MIN_TIME
from rxtrading.io.market.scan import Scan
from rxtrading.io.market.spec import ReadSpec
from rxtrading.spark.file_rows import arrow_schema, notice_rows, rows_of
from rxtrading.spark.reports import reporting
from rxtrading.spark.shards import IS_NOTICE, SHARDS, Notice, shard_of

Step = Sequence[Sequence[str]]
"""The files of each task of one micro-batch. A step with no task marks the end of the input."""

_ROW_BITS = 40  # an arrival number is the task's index, and below it the event's index


def file_stream(session: Any, steps: Sequence[Step], spec: ReadSpec, reports: Any) -> Any:
    """Return a streaming DataFrame for `by_shard`, whose micro-batch n holds `steps[n]`."""

    class TickFiles(DataSource):  # type: ignore[misc]
        def schema(self) -> Any:
            return from_arrow_schema(arrow_schema(spec.schema))

        def streamReader(self, schema: Any) -> "_StepReader":
            return _StepReader(steps, spec, reports)

    session.dataSource.register(TickFiles)
    rows = session.readStream.format(TickFiles.name()).load()
    notice = sql.col("symbol").isNull()
    shard = sql.when(notice, sql.col("arrival") % SHARDS).otherwise(shard_of(sql.col("symbol")))
    return rows.withColumns({"shard": shard, IS_NOTICE: notice})


class _StepReader(DataSourceStreamReader, SupportsTriggerAvailableNow):  # type: ignore[misc]
    def __init__(self, steps: Sequence[Step], spec: ReadSpec, reports: Any) -> None:
        self._steps, self._spec, self._reports = steps, spec, reports

    def initialOffset(self) -> dict[str, int]:
        return {"step": 0}

    def getDefaultReadLimit(self) -> Any:
        return ReadMaxFiles(1)

    def prepareForTriggerAvailableNow(self) -> None:
        """Do nothing, since the steps are known from the start."""

    def latestOffset(self, start: dict[str, int], limit: Any) -> dict[str, int]:
        return {"step": start["step"] + (start["step"] < len(self._steps))}

    def partitions(self, start: dict[str, int], end: dict[str, int]) -> list[Any]:
        return [
            InputPartition((step, place))
            for step in range(start["step"], min(end["step"], len(self._steps)))
            for place in range(len(self._steps[step]) or 1)
        ]

    def read(self, partition: Any) -> Iterator[pa.RecordBatch]:
        step, place = partition.value
        schema = self._spec.schema
        if not self._steps[step]:
            yield notice_rows(schema, 0, Notice(ends=True))
            return
        spec, arrival = self._spec.for_paths(self._steps[step][place]), place << _ROW_BITS
        with reporting(self._reports, partition.value) as health:
            scan = Scan(spec, health)
            marks: list[int] = []  # the first, if it comes before any event, and the last
            newest = np.empty(0, np.int64)  # two times, since the newest alone may be a wrong one
            for events in scan.bursts():
                if isinstance(events, Columns) and len(events):
                    yield rows_of(events, schema, arrival, scan.lacking)
                    arrival += len(events)
                    if spec.kind != "bars" and not spec.challenge:
                        newest = np.sort(np.append(newest, events.arrays["time"]))[-2:]
                elif isinstance(events, Watermark):
                    marks = [*(mark for mark in marks[:1] if mark == MIN_TIME), events.time]
            reached = int(newest[0]) if len(newest) == 2 else None
            if marks or reached is not None:
                yield notice_rows(schema, arrival, Notice(marks=marks, reached=reached))
