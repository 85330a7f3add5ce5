"""Rows to a Parquet file. They go to a draft, which is renamed once it is complete."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import OutputError
from rxtrading.core.streams.scope import log, paths_being_read
from rxtrading.core.streams.stage import Stage
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.frames import table_of, with_fields
from rxtrading.io.sinks.output_file import as_output_error, check_not_an_input, claim
from rxtrading.io.sinks.reruns import Reruns, zone_in_file

_GROUP_ROWS, _GROUP_BURSTS = 1 << 17, 1 << 12


class ParquetWriter(Stage):
    across_symbols = "write_rows puts all symbols' rows in one place"
    is_sink = True
    unsavable = "a Parquet file cannot be continued: write .csv, .csv.gz or .jsonl"

    def __init__(
        self, path: str, columns: Sequence[str] | None, timezone: str | None, reruns: Reruns
    ) -> None:
        self._path = Path(path).resolve()
        self._draft = self._path.with_name(f"{self._path.name}.draft")
        self._columns, self._reruns = formats.OutputColumns(columns), reruns
        self._timezone = timezone
        self._buffered: list[Burst] = []
        self._rows = 0
        self._writer: Any = None
        self._ended = self._is_published = False

    def open(self) -> None:
        check_not_an_input(self._path, paths_being_read())
        self.scope.run.history.before_reading.append(
            lambda paths: check_not_an_input(self._path, paths)
        )
        claim(self._path, self.scope)
        self._is_repeat = self._reruns.begin(self)
        with as_output_error(self._path):
            self._draft.touch()

    def close(self) -> None:
        try:
            if not self._ended and (self._buffered or self._writer):  # as after `take`, or a stop
                self._publish()
        except OutputError as error:
            log.error("%s", error)
        finally:
            if not self._is_published:  # or else the draft may be the next subscription's
                self._draft.unlink(missing_ok=True)

    def process(self, burst: Burst) -> Iterator[Burst]:
        if not self._rows:
            check_not_an_input(self._path, paths_being_read())  # behind merge, a source joins late
        if self._writer is None and self.scope.run.history.is_passing and self._appends():
            raise OutputError(
                f"{self._path} may have the history's rows already: "
                "put only_live() before write_rows, or name a .csv or .jsonl file"
            )
        for run in self._columns.fit(with_fields(burst), self.given):
            if self._buffered and not isinstance(run, Columns) and type(self._buffered[-1]) is list:
                self._buffered[-1] += run
            else:
                self._buffered.append(run if isinstance(run, Columns) else list(run))
        self._rows += len(burst)
        is_full = self._rows >= _GROUP_ROWS or len(self._buffered) >= _GROUP_BURSTS
        # When appending, the first group is written at once, which checks the columns.
        if is_full or (self._writer is None and self._appends()):
            self._write_group()
        yield burst

    def finish(self) -> Sequence[Burst]:
        self._ended = True
        self._columns.check_all_seen()
        if self._buffered or self._writer or not self._appends():
            self._publish()
        self._reruns.note_writing(is_last=True)
        return ()

    def _publish(self) -> None:
        if self._buffered or self._writer is None:
            self._write_group()
        with as_output_error(self._path):
            self._writer.close()
            self._draft.replace(self._path)
        self._is_published = True
        self._reruns.note_writing()

    def _appends(self) -> bool:
        """Return whether the file's existing rows must be kept."""
        has_rows = self._path.is_file() and self._path.stat().st_size > 0
        return has_rows and (self._is_repeat or self.scope.is_live)

    def _write_group(self) -> None:
        buffered, self._buffered, self._rows = self._buffered, [], 0
        table = table_of(
            buffered, zone_in_file(self._timezone, self), self.given, self._columns.names
        )
        try:
            with as_output_error(self._path):
                if self._writer is None and self._appends():
                    self._writer = self._draft_from(self._path, self._schema_shared_with(table))
                elif self._writer is None:
                    self._writer = pq.ParquetWriter(self._draft, table.schema)
                if table.schema != self._writer.schema:
                    table = _joined(self._writer.schema.empty_table(), table)
                    if table.schema != self._writer.schema:
                        self._widen(table.schema)
                self._writer.write_table(table)
        except pa.ArrowException as error:
            raise OutputError(f"the rows do not fit one Parquet file: {error}") from None

    def _schema_shared_with(self, table: pa.Table) -> pa.Schema:
        """Return the types that hold both the file's rows and these. Times take their zone."""
        theirs = pq.read_schema(self._path)
        if theirs.names != table.column_names:
            raise OutputError(
                f"cannot add rows of {formats.listed(table.column_names)} to {self._path}, "
                f"which has {formats.listed(theirs.names)}: name another file"
            )
        fields = [
            ours if pa.types.is_timestamp(ours.type) else field
            for field, ours in zip(theirs, table.schema, strict=True)
        ]
        return _joined(pa.schema(fields).empty_table(), table.slice(0, 0)).schema

    def _widen(self, schema: pa.Schema) -> None:
        """Write the earlier groups again, as when a column's first values were all missing."""
        self._writer.close()
        narrow = self._draft.replace(self._draft.with_suffix(".narrow"))
        self._writer = self._draft_from(narrow, schema)
        narrow.unlink()

    def _draft_from(self, path: Path, schema: pa.Schema) -> Any:
        """Return a writer of the draft that has begun with the rows of another file."""
        writer = pq.ParquetWriter(self._draft, schema)
        with pq.ParquetFile(path) as earlier:
            for group in range(earlier.num_row_groups):
                writer.write_table(earlier.read_row_group(group).cast(schema, safe=False))
        return writer


def _joined(*tables: pa.Table) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
