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

    Files:
        - The content tells the format and the compression, whatever the name. Parquet, workbooks
          and zip archives cannot be piped. `days.zip/mon.csv` is one file of an archive.
        - In a folder, empty files and those not named as tables are left out with a warning.
        - A file's symbol is its name without the suffixes of format and compression, so
          `BRK.B.csv.gz` is `BRK.B`. `symbol_pattern` takes its match, or its first group.
        - A followed file is read a whole line at a time, and must not be cut short or replaced.
        - A merge puts ties in the order of the files, and takes about 70 bytes a row in `TMPDIR`.

    Usual names of columns, in order of preference:
        - symbol: symbol, ticker, sym, ric, instrument, sym_root.
        - time: time, timestamp, datetime, date-time, ts, trade time, time[l], time_m, the date
          column, a pandas index, date/time, gmt time, local time.
        - date, for times of day: date, trade date, date[l], trading date, dtyyyymmdd.
        - price: price, last, last price, trade price, close, close price, close/last.
        - volume: volume, size, quantity, qty, shares, vol, trade size, last size, amount, tick
          volume, tickvol.
        - In JSON lines, a nested key is a column such as `hd.ts_event`.
        - Other columns are judged by the first 4,000 rows. One that holds the symbols, dates or
          times is used where that is sure, and otherwise the run asks. Order books are refused, and
          so are bids and asks among trades until a layout's `only` picks the trades.

    Values:
        - The header must be within the first 100 lines. A line such as `#IBM,...` with a row's
          number of fields is a row, not a comment.
        - Symbols stay as written: `NA`, `TRUE` and `0700` are symbols. A price or volume that is
          empty, `n/a`, `NaN` or the like is `None`.
        - The first 200 values show the decimal mark. If they do not, `1,234` needs `decimal`, and
          so does `1.234` in a file with semicolons.
        - An early date that is clear, such as 24/03/2021, settles the order of all. A two-digit
          year is in 1969 to 2068. An epoch's unit is the one that puts it in 1990 to 2099. With
          `epoch_unit`, a number beside a date column counts from midnight. Parquet's INT96 times
          are read to the microsecond.
        - Written offsets give the stream a zone that has them, which the first 200,000 rows settle.
          A later row on another clock needs `timezone`, as do offsets in a pipe and abbreviations
          other than UTC and GMT. A layout's own zone is that of the file's clock, whatever
          `timezone` says.
        - A time that the clocks skipped is unreadable. One that comes twice is the first, unless
          that puts a tick over five minutes before the previous row.

    Order:
        - It is judged for each symbol. A file that runs newest first is reversed, unless it is
          followed. A tick or two behind are passed on. Three in a row, or the last two, that are
          over an hour behind are refused without `merge`.

    Errors:
        - An unreadable row has the wrong number of fields, no symbol, no time, or a value that
          cannot be parsed or is past a limit. It raises `InputError` after the rows above it have
          been passed on, or in a merge before any.
        - `skip_bad_rows` does not cover a value with two readings, an unclosed quote mark, a second
          header with moved columns, a line of over 1 MiB, or a compressed or Parquet file that is
          cut off. Plain text that is cut off within its last field cannot be detected.
        - A checkpoint goes on if `follow`, `skip_bad_rows`, `date_order`, `epoch_unit`, `decimal`,
          `encoding` or `ignore` is added, but not with other columns or another zone. It rereads
          the bytes already read, to compare their CRC-32.
    """
    if any(hasattr(path, "columns") for path in paths):
        raise ParameterError("read_ticks takes the paths of files: for a frame, use from_frame")
    return read_market(*paths, kind="ticks", **options)


@described
def from_frame(frame: Any, **options: Unpack[TickOptions]) -> Observable[Tick]:
    """Read the ticks in a pandas or polars DataFrame or an Arrow table, in its rows' order.

    Columns and times are read as `read_ticks` reads them, with the same options. A pandas index
    counts as columns.

    An error counts rows from 0, as `iloc` does. Under a checkpoint, a frame resumes if it begins
    with the rows already read.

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

    Columns are named like close, close price, price close or close/last, or o, h, l and c if all
    four are there. Only the close is needed, and alone it may be adj close. The time may also be
    open time, start time, window start, begin or t. A file with our own `start`, `end` and `time`
    is taken as it stands. A wide table of closes is read only as a frame.

    The width is the least gap between a symbol's first stamps, or the commonest where shorter ones
    recur at the same times of day. Where the stamps leave it open or contradict it, the run asks.
    Weeks stamped on Fridays, and months near their end, are read as stamped with their last trading
    day, unless `label="start"`. A short bar ends where the next starts, but the newest bar of a
    followed file or a quiet pipe does not wait, and has the full width.

    An open that is empty, or 0 beside a positive low, is `None`, as is an empty or negative volume.
    A row with no prices is dropped and counted, and so is a last row that repeats the week or month
    before it. A bar is unreadable if it lacks a high, low or close that the others have, has its
    high below its low, or starts no later than its symbol's last. A split is a move of over a
    fifth, in one bar, in the ratio of the two closes.
    """
    return read_market(*paths, kind="bars", width=width, label=label, **options)


@described
def read_quotes(*paths: Any, **options: Unpack[QuoteOptions]) -> Observable[Quote]:
    """Read the quotes in these files, or in a frame. A row that gives one side keeps the other.

    The options are those of `read_ticks`, with `bid_column`, `ask_column`, `bid_size_column` and
    `ask_size_column` for unusual names.

    The usual names are like bid, bid price, best bid or bid px, with offer and ofr for the ask. A
    size's name ends in size, volume, qty, quantity, amount, siz or sz. An empty side is `None`
    under a layout with `whole_quotes`, as those of Databento, Polygon, Tardis and Binance are.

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
