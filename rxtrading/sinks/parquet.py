"""Rows to a Parquet file, which takes its name once it is whole."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from rxtrading.model.columns import Burst, Columns
from rxtrading.sinks import formats
from rxtrading.sinks.frames import table_of
from rxtrading.sinks.output_file import check_not_an_input, claim, naming_errors
from rxtrading.streams.scope import log, paths_being_read
from rxtrading.streams.stream import Stage
from rxtrading.system.errors import OutputError

_GROUP_ROWS, _GROUP_BURSTS = 1 << 17, 1 << 12


class ParquetWriter(Stage):
    across_symbols = "write_rows puts all symbols' rows in one place"
    unsavable = "a Parquet file cannot be continued: write .csv, .csv.gz or .jsonl"

    def __init__(
        self, path: str | os.PathLike[str], columns: Sequence[str] | None, timezone: str | None
    ) -> None:
        self._path = Path(path).resolve()
        self._draft = self._path.with_name(f"{self._path.name}.draft")
        self._names = None if columns is None else list(columns)
        self._timezone = timezone
        self._held: list[Burst] = []
        self._rows = 0
        self._writer: Any = None
        self._ended = False

    def open(self) -> None:
        check_not_an_input(self._path, paths_being_read())
        self.scope.history.before_reading.append(
            lambda paths: check_not_an_input(self._path, paths)
        )
        claim(self._path, self.scope)
        with naming_errors(self._path):
            self._draft.touch()

    def close(self) -> None:
        try:
            if not self._ended and (self._held or self._writer):  # as after `take`, or a stop
                self.finish()
        except OutputError as error:
            log.error("%s", error)
        finally:
            self._draft.unlink(missing_ok=True)

    def process(self, burst: Burst) -> Iterator[Burst]:
        if not self._rows:
            check_not_an_input(self._path, paths_being_read())  # behind merge, a source joins late
            formats.check_has(burst, self._names or [])
        if self._held and not isinstance(burst, Columns) and type(self._held[-1]) is list:
            self._held[-1] += burst
        else:
            self._held.append(burst if isinstance(burst, Columns) else list(burst))
        self._rows += len(burst)
        if self._rows >= _GROUP_ROWS or len(self._held) >= _GROUP_BURSTS:
            self._write_group()
        yield burst

    def finish(self) -> Sequence[Burst]:
        self._ended = True
        if self._held or self._writer is None:
            self._write_group()
        with naming_errors(self._path):
            self._writer.close()
            self._draft.replace(self._path)
        return ()

    def _write_group(self) -> None:
        import pyarrow.parquet as pq

        held, self._held, self._rows = self._held, [], 0
        table = table_of(held, self._timezone, self.given, self._names)
        try:
            with naming_errors(self._path):
                if self._writer is None:
                    self._writer = pq.ParquetWriter(self._draft, table.schema)
                elif table.schema != self._writer.schema:
                    table = _joined(self._writer.schema.empty_table(), table)
                    if table.schema != self._writer.schema:
                        self._widen(table.schema)
                self._writer.write_table(table)
        except pa.ArrowException as error:
            raise OutputError(f"the rows do not fit one Parquet file: {error}") from None

    def _widen(self, schema: pa.Schema) -> None:
        """Write the earlier groups again, as when a column's first values were all missing."""
        import pyarrow.parquet as pq

        self._writer.close()
        narrow = self._draft.replace(self._draft.with_suffix(".narrow"))
        self._writer = pq.ParquetWriter(self._draft, schema)
        with pq.ParquetFile(narrow) as earlier:
            for group in range(earlier.num_row_groups):
                rows = _joined(schema.empty_table(), earlier.read_row_group(group))
                self._writer.write_table(rows.cast(schema))
        narrow.unlink()


def _joined(*tables: pa.Table) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")
