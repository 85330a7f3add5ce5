"""The public functions that read ticks, bars and quotes from files, pipes and frames."""

from collections.abc import Iterable
from typing import Any, Unpack

from reactivex import Observable

from rxtrading.core.errors import ParameterError
from rxtrading.core.records import Bar, Quote, Tick
from rxtrading.core.streams.described import described
from rxtrading.core.streams.source import source
from rxtrading.core.time import Duration
from rxtrading.io.market.formats.fields import Kind
from rxtrading.io.market.inference import infer_spec
from rxtrading.io.market.options import BarOptions, MarketOptions, QuoteOptions, TickOptions
from rxtrading.io.market.sources import FileReader, FrameReader
from rxtrading.io.tables.frame_table import is_frame
from rxtrading.io.tables.paths import Path


@described
def read_ticks(*paths: Path | Iterable[Path], **options: Unpack[TickOptions]) -> Observable[Tick]:
    """Read the ticks in these files, in the order given. `-` is standard input.

    A file is any table with a time and a price: CSV or JSON lines, compressed or not, Parquet or
    Excel. A folder, a zip archive or a path with `*` stands for its files.

    Args:
        symbol_column, time_column, date_column, price_column, volume_column: Unusual names.
        symbol_name: The symbol of every row, for files that have no symbol column.
        symbol_from_file: Each file's name is its symbol. `symbol_pattern` picks a part of it.
        layout: The name of a vendor's layout, or the path of your own.
        columns: The fields of a table with no header, in order. `""` skips a column.
        keep: Further columns, which become fields of the events.
        ignore: Columns to pass over, whatever they seem to hold.
        sheet: The sheet of a workbook that has several tables.
        merge: Read all files at once, in time order.
        follow: Go on reading the last file as it grows.
        timezone: The zone of times that have none. By default they are UTC.
        date_order: `dmy`, `mdy` or `ymd`, for dates such as 03/04/2021.
        epoch_unit: `s`, `ms`, `us` or `ns`, for numeric times whose size does not show it.
        decimal: The decimal mark, `.` or `,`, where the file does not show it.
        encoding: The text's encoding, if it is not UTF-8.
        skip_bad_rows: Count unreadable rows and go on. By default the first is an error.
        challenge: Give the rows as they stand, whatever their order. The default for DEBS files.
    """
    if any(hasattr(path, "columns") for path in paths):
        raise ParameterError("read_ticks takes the paths of files: for a frame, use from_frame")
    return read_market(*paths, kind="ticks", **options)


@described
def from_frame(frame: Any, **options: Unpack[TickOptions]) -> Observable[Tick]:
    """Read the ticks in a pandas or polars DataFrame or an Arrow table, in its rows' order.

    Columns and times are read as `read_ticks` reads them, with the same options. A pandas index
    counts as columns.

    >>> import pyarrow as pa
    >>> trades = pa.table({"ticker": ["A"], "time": ["2026-03-02 09:30"], "last": [10.5]})
    >>> _ = from_frame(trades).subscribe(print)
    Tick(symbol='A', time='2026-03-02T09:30:00.000', price=10.5, volume=None)
    """
    if not is_frame(frame):
        raise ParameterError(
            f"expected a pandas or polars DataFrame or an Arrow table, not {type(frame).__name__}"
        )
    return read_market(frame, kind="ticks", **options)


@described
def read_bars(
    *paths: Any,
    width: Duration | None = None,
    label: str | None = None,
    **options: Unpack[BarOptions],
) -> Observable[Bar]:
    """Read the bars in these files, or in a frame. The options are those of `read_ticks`, and:

    Args:
        width: How long a bar is, such as `1min`, `1d`, `1w` or `1mo`. By default the stamps tell.
        label: Whether a row's stamp is its bar's `start` or `end`.
        open_column, high_column, low_column, close_column: Unusual names.
        adjusted: Whether to scale the bars by the table's adjusted close. If it is not given, a
            table whose two closes show a split is refused.

    >>> import pyarrow as pa
    >>> prices = {"Open": [11, 10], "High": [13, 12], "Low": [10, 9], "Close": [12, 11]}
    >>> days = pa.table({"Date": ["2026-03-03", "2026-03-02"], **prices})
    >>> _ = read_bars(days, symbol_name="A").subscribe(lambda bar: print(bar.open, bar.close))
    10.0 11.0
    11.0 12.0
    """
    return read_market(*paths, kind="bars", width=width, label=label, **options)


@described
def read_quotes(*paths: Any, **options: Unpack[QuoteOptions]) -> Observable[Quote]:
    """Read the quotes in these files, or in a frame. A row that gives one side keeps the other.

    The options are those of `read_ticks`, with `bid_column`, `ask_column`, `bid_size_column` and
    `ask_size_column` for unusual names.

    >>> import pyarrow as pa
    >>> times = ["2026-03-02 09:30:00", "2026-03-02 09:30:01"]
    >>> book = pa.table({"time": times, "bid": [10, 10.5], "ask": [11, None]})
    >>> _ = read_quotes(book, symbol_name="A").subscribe(lambda quote: print(quote.mid))
    10.5
    10.75
    """
    return read_market(*paths, kind="quotes", **options)


def read_market(
    *paths: Any, kind: Kind | None = None, **options: Unpack[MarketOptions]
) -> Observable[Any]:
    """Read events of that `kind`, or else of the kind that the first table's header shows."""
    spec = infer_spec(paths, kind, options)
    reader = FileReader if spec.frame is None else FrameReader
    return source(lambda: reader(spec), spec.schema)
