"""`write_rows`, which writes events to a file or to standard output."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from rxtrading.core.columns import Burst, Columns
from rxtrading.core.errors import OutputError, ParameterError, StateError, check_choice
from rxtrading.core.schema import Schema
from rxtrading.core.streams.described import described
from rxtrading.core.streams.scope import paths_being_read
from rxtrading.core.streams.stage import Stage, operator
from rxtrading.core.streams.stream import Operator
from rxtrading.core.system.paths import checked_path
from rxtrading.core.time import parse_zone
from rxtrading.io.sinks import formats
from rxtrading.io.sinks.appending import Appender
from rxtrading.io.sinks.output_file import (
    GzipFile,
    OutputFile,
    check_not_an_input,
    claim,
    matching_input,
)
from rxtrading.io.sinks.reruns import Reruns, zone_in_file

Format = Literal["table", "csv", "jsonl"]

_JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
_MIN_ROWS_FOR_ARROW = 200
_PARQUET_ENDINGS = (".parquet", ".pq")
_COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip", ".7z", ".tar", ".tgz")
_OTHER_ENDINGS = (
    *(".feather", ".arrow", ".orc", ".avro", ".h5", ".hdf5", ".pkl", ".pickle"),
    *(".xlsx", ".xls", ".ods", ".db", ".sqlite", ".tsv", ".xml", ".html", ".pdf", ".png", ".svg"),
)


@described
def write_rows(
    path: str | os.PathLike[str] | None = None,
    *,
    format: Format | None = None,
    columns: Sequence[str] | None = None,
    timezone: str | None = None,
    append: bool = False,
) -> Operator[Any]:
    """Write each event as a row, to `path` or standard output, and pass it on.

    A path that ends in `.gz` is compressed, and one that ends in `.parquet` is Parquet. The file
    is replaced, but added to after `live`, and when `retry` or `repeat` subscribes again.

    The columns are the first event's fields. A field that a later event lacks is empty, and a
    further one is an error, except in JSON lines. Parquet is written as `NAME.draft`, and renamed
    when the run ends or is stopped. The file may not be one of the inputs, nor be written twice in
    one pipeline. One that a checkpoint continues stays in the zone that it began in.

    Under a checkpoint or after `live`, a last line with no line end is taken for the remains of a
    kill: it is cut off and quoted in a warning. Where the file is also the history of `live`, only
    the feed's ticks are added.

    Ticks, bars and quotes are read back unchanged, but for spaces around a symbol, control
    characters in CSV, and a quote's side that has become `None`, which needs a layout with
    `whole_quotes`.

    >>> from rxtrading import Tick, from_iterable
    >>> _ = from_iterable([Tick("A", 0, 1.5)]).pipe(write_rows(format="csv")).subscribe()
    symbol,time,price,volume
    A,1970-01-01T00:00:00.000+00:00,1.5,

    Args:
        format: By default a table on a terminal, JSON lines in a file that ends in `.jsonl`,
            `.ndjson` or `.json`, and CSV otherwise.
        columns: The fields to write. By default, all.
        timezone: Times are written on this zone's clock. By default it is the stream's.
        append: Add to the file if it exists. It must have the same columns.
    """
    if format is not None:
        check_choice("format", format, formats.FORMATS)
    parse_zone(timezone)
    columns = formats.checked_columns(columns)
    path = None if path is None or path == "-" else checked_path(path)
    ending, gzipped = ("", False) if path is None else _ending_of(path)
    reruns = Reruns(path or os.devnull)
    if path is not None and ending in _PARQUET_ENDINGS:
        if append or gzipped or format:
            wanted = (
                "added to" if append else "compressed again" if gzipped else f"made of {format}"
            )
            raise ParameterError(f"a Parquet file cannot be {wanted}: name a .csv or .jsonl file")
        from rxtrading.io.sinks.parquet import ParquetWriter  # Arrow's Parquet is slow to load

        return operator(lambda: ParquetWriter(path, columns, timezone, reruns), Schema.unchanged)
    if append and (path is None or format == "table"):
        raise ParameterError("append=True needs a file, of CSV or JSON lines")
    chosen = format or ("jsonl" if ending in _JSON_ENDINGS else None)

    def writer() -> _RowWriter:
        file = None if path is None else (GzipFile if gzipped else OutputFile)(path)
        return _RowWriter(file, chosen, columns, timezone, bool(append), reruns)

    return operator(writer, Schema.unchanged)


def _ending_of(path: str) -> tuple[str, bool]:
    """Return a file's extension, and whether `.gz` follows it. Refuse an unsupported one."""
    name = path.lower()
    ending = os.path.splitext(name.removesuffix(".gz"))[1]
    if ending in _COMPRESSED_ENDINGS:
        raise ParameterError(f"rows cannot be written as {ending}: to compress them, use .csv.gz")
    if ending in _OTHER_ENDINGS:
        raise ParameterError(
            f"rows cannot be written as {ending}: name a .csv, .jsonl or .parquet file and "
            "convert it, or in Python save the frame that to_frame gives"
        )
    return ending, name.endswith(".gz")


class _RowWriter(Stage):
    """The stage that writes CSV, JSON lines or a table."""

    signature = "write_rows()"
    across_symbols = "write_rows puts all symbols' rows in one place"
    is_sink = True

    def __init__(
        self,
        file: OutputFile | None,
        format: Format | None,
        columns: Sequence[str] | None,
        timezone: str | None,
        append: bool,
        reruns: Reruns,
    ) -> None:
        self._file, self._path = file, file.path if file else None
        self.file_name = file.path.name if file else None
        on_terminal = file is None and sys.stdout.isatty()
        self._format = format or ("table" if on_terminal else "csv")
        self._paint = _painter() if on_terminal else str
        self._columns = formats.OutputColumns(columns)
        self._chosen_zone = timezone
        self._widths: list[int] = []
        self._has_header = self._has_begun = False
        self._appender = Appender(file, self._format) if file and append else None
        self._reruns = reruns
        self._rows_zone: list[str | None] = []  # the zone of the rows so far, if there are any

    def open(self) -> None:
        check_not_an_input(self._path, paths_being_read())
        self.scope.run.history.before_reading.append(self._append_if_history)
        if self._file:
            claim(self._file.path, self.scope)
            is_repeat = self._reruns.begin(self)
            self._file.open()
            if self._appender or is_repeat or self.scope.is_live:
                appender, names = self._start_appending(self._file), self._names_in_rows()
                if names and self.scope.resumable:  # now, and not hours later at the first row
                    appender.check_columns(names, may_vary=False)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def process(self, burst: Burst) -> Iterator[Burst]:
        recorded = (
            self._appender and self._appender.is_history and self.scope.run.history.is_passing
        )
        if not recorded and self._format == "jsonl" and not self._columns.is_chosen:
            for names, run in formats.runs_of(burst):
                self._write(names, run)
        elif not recorded:
            for run in self._columns.fit(burst, self.given):
                self._write(self._columns.names or [], run)
        yield burst

    def finish(self) -> Sequence[Burst]:
        self._columns.check_all_seen()
        self._append_if_live()
        if self._appender:
            self._appender.stop_skipping()
        elif self._file and self._file.tail_in_doubt:
            raise self._file.appended_to_error()
        if names := self._columns.names or self.given.names:
            self._columns.names = names
            self._write(names, [])
        if self._file:
            if not self._appender:
                self._file.trim()
            self._file.finish()
            self._reruns.note_writing(is_last=True)
        return ()

    def save(self) -> Any:
        if self._file and not self._appender and not self._file.tail_in_doubt:
            self._file.trim()
        file = self._appender or self._file
        return {
            "file": file and file.save(),
            "layout": [self._format, self._timezone, self._columns.names],
            "widths": self._widths,
            "has_rows": bool(self._rows_zone),
        }

    def start_afresh(self) -> None:
        if self._file:
            self._appender = self._appender or Appender(self._file, self._format)

    def restore(self, state: Any) -> None:
        if self._file and self.scope.is_live:
            self._appender = self._appender or Appender(self._file, self._format)
        saved_zone = [state["layout"][1]] if state["has_rows"] else []
        if self._appender:
            # The rows that a crash left are recognised only if they are written in the same zone.
            if self._appender.restore(state["file"], self.scope.cut_short):
                self._rows_zone = saved_zone
        elif self._file and self._file.restore(state["file"]):
            self._rows_zone = saved_zone if self._file.length else []
            self._resume(self._file, state)
        elif self._file and self._file.size:
            raise StateError(f"{self._path} is not the checkpoint's output: name a new output file")

    @property
    def _timezone(self) -> str | None:
        if self._rows_zone:
            return self._chosen_zone or self._rows_zone[0]
        return zone_in_file(self._chosen_zone, self)

    def _names_in_rows(self) -> list[str] | None:
        """Return the columns, if all rows must have them and they are known by now."""
        return self._columns.names or (None if self._format == "jsonl" else self.given.names)

    def _resume(self, file: OutputFile, state: Any) -> None:
        if file.size > file.length and not self.scope.cut_short and not file.tail_in_doubt:
            raise file.appended_to_error()
        format, timezone, names = state["layout"]
        if file.length:
            wanted = [self._format, self._chosen_zone or timezone, self._names_in_rows() or names]
            if wanted != [format, timezone, names]:
                of = f" of {formats.listed(names)}" if names else ""
                raise StateError(
                    f"{file.path} holds {format} rows{of}, in {timezone or 'UTC'}: "
                    "go on with the same, or name a new output file"
                )
            self._columns.names, self._widths, self._has_header = names, state["widths"], True

    def _start_appending(self, file: OutputFile) -> Appender:
        self._appender = self._appender or Appender(file, self._format)
        self._appender.open(self.scope)
        self._has_header, self.saved_from_the_start = self._appender.has_rows, True
        return self._appender

    def _append_if_live(self) -> None:
        if self._file and not self._appender and not self._has_begun and self.scope.is_live:
            self._start_appending(self._file)

    def _append_if_history(self, paths: Sequence[Any]) -> None:
        """Keep the file's rows if the run reads its history from this very file."""
        if self._file and matching_input(self._path, paths) is not None:
            (self._appender or self._start_appending(self._file)).serve_as_history()

    def _write(self, names: list[str], burst: Burst) -> None:
        if not self._has_begun:
            self._append_if_live()
            if not (self._appender and self._appender.is_history):
                # Check again, since a source behind `merge` or `retry` joins late.
                check_not_an_input(self._path, paths_being_read())
            if self._appender:
                self._appender.check_columns(names, not (self._columns.names or self.given.names))
        if not self._rows_zone and len(burst):
            self._rows_zone = [self._timezone]
        text = self._text(names, burst)
        if file := self._appender or self._file:
            file.write(text)
            if not self._has_begun:
                self._reruns.note_writing()
        else:
            _print(text.decode())
        self._has_header = self._has_begun = True

    def _text(self, names: list[str], burst: Burst) -> bytes:
        header = [] if self._has_header else [[name] for name in names]
        long = len(burst) >= _MIN_ROWS_FOR_ARROW and len(names) > 1
        if self._format == "csv" and long and isinstance(burst, Columns):
            from rxtrading.io.sinks.csv_columns import csv_bytes

            rows = csv_bytes(burst, names, self._timezone, self.given)
            return formats.csv_text(header).encode() + rows
        cells = formats.cells_of(burst, names, self._timezone, self.given)
        if self._format == "jsonl":
            text = formats.jsonl_text(names, cells)
        elif self._format == "csv":
            text = formats.csv_text(header) + formats.csv_text(cells)
        else:
            self._widths = self._widths or formats.table_widths(names, cells)
            text = formats.table_text(self._widths, header) if header else ""
            text += formats.table_text(self._widths, cells, self._paint)
        return text.encode()


def _print(text: str) -> None:
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except (OSError, UnicodeEncodeError) as error:
        raise OutputError(f"cannot write to standard output: {error}") from error


def _painter() -> Callable[[str], str]:
    """Return a function that colours buy and sell, if the terminal and the user allow colour."""
    from rich.console import Console
    from rich.style import Style

    console = Console()
    if console.no_color or console.color_system is None:
        return str
    styles = {"buy": Style(color="green"), "sell": Style(color="red")}
    return lambda cell: style.render(cell) if (style := styles.get(cell.rstrip())) else cell
