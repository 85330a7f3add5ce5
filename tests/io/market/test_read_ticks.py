import bz2
import gzip
import io
import lzma
import math
import os
import random
import subprocess
import sys
import threading
import zipfile
from datetime import UTC, datetime, time, timedelta
from queue import Queue

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from reactivex import operators as ops
from reactivex.scheduler import NewThreadScheduler

from rxtrading import (
    Health,
    InputError,
    ParameterError,
    Tick,
    bars,
    breakouts,
    monitor,
    read_ticks,
    to_frame,
)
from rxtrading.core import symbols
from rxtrading.core.streams.stream import bursts_of
from rxtrading.io.market.inference import infer_spec
from rxtrading.io.market.scan import read_batches
from rxtrading.io.tables import input_file
from tests.support import SAMPLE, collect, environment, real_data

HEADER = "symbol,time,price,volume\n"
CLEAN = HEADER + "NA,2021-03-24T09:30:00.250,1234.5,100\n0700,2021-03-24T15:45:10.000,0.125,2000\n"


def at(text):
    moment = datetime.fromisoformat(text)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000


TICKS = [
    Tick("NA", at("2021-03-24T09:30:00.250"), 1234.5, 100.0),
    Tick("0700", at("2021-03-24T15:45:10"), 0.125, 2000.0),
]


@pytest.fixture
def write(tmp_path):
    def write(content, name="ticks.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(path, **options):
    return collect(read_ticks(path, **options))


def tick_batches(paths, health=None, **options):
    return read_batches(infer_spec(paths, "ticks", options), health)


def with_times(first, second):
    return f"{HEADER}NA,{first},1234.5,100\n0700,{second},0.125,2000\n"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("2000", "2.000"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted": "".join(f'"{line}"\n'.replace(",", '", "') for line in CLEAN.split()),
    "padded": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace(HEADER, "TICKER,Time_Stamp,Last,Qty\n"),
    "reversed": "\n".join(",".join(line.split(",")[::-1]) for line in CLEAN.split()),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "sep=,\nTrades, by time and price\n\n" + CLEAN,
    "trailing commas": CLEAN.replace("0\n", "0,\n"),
    "joined files": CLEAN.replace("\n07", f"\n{HEADER}07"),
    "offsets": with_times("2021-03-24T05:30:00.25-04:00", "2021-03-24 15:45:10Z"),
    "some offsets": with_times("2021-03-24T10:30:00.25+01:00", "2021-03-24 15:45:10"),
    "epoch seconds": with_times("1616578200.25", "1616600710"),
    "epoch ms": with_times("1616578200250", "1616600710000"),
    "epoch us": with_times("1616578200250000", "1616600710000000.0"),
    "epoch ns": with_times("1616578200250000000", "1616600710000000000"),
    "epoch exponent": with_times("1.61657820025E+12", "1.616600710000e12"),
    "day first": with_times("24.03.2021 09:30:00.25", "24/03/2021 15:45:10"),
    "twelve hours": with_times("3/24/2021 9:30:00.25 AM", "24 Mar 2021 3:45:10 PM"),
    "FIX": with_times("20210324-09:30:00.250", "20210324-15:45:10"),
    "compact": with_times("20210324093000250", "20210324154510"),
    "date apart": CLEAN.replace("time", "date,time").replace("T", ","),
    "date as well": CLEAN.replace("time", "date,time").replace(",2021", ",20210324,2021"),
    "dollars": CLEAN.replace("1234.5", "$1234.5").replace(",2000", ",2K"),
    "angle brackets": CLEAN.replace(HEADER, "<TICKER>,<TIME>,<LAST>,<VOL>\n"),
    "no colons": "symbol,date,time,price,volume\n"
    "NA,20210324,093000.25,1234.5,100\n0700,20210324,154510,0.125,2000",
    "no colons, milliseconds": "symbol,date,time,price,volume\n"
    "NA,20210324,93000250,1234.5,100\n0700,20210324,154510000,0.125,2000",
    "JSON lines": '{"symbol":"NA","time":1616578200250,"price":1234.5,"volume":100}\n'
    '{"volume":2000,"price":0.125,"time":1616600710000,"symbol":"0700","x":{"y":[1]}}',
    "uneven JSON lines": '\ufeff{"symbol":"NA","time":1616578200250,"price":"1234.5","qty":100}\n\n'
    '{"symbol":"0700","time":"2021-03-24T15:45:10Z","price":0.125,"qty":2e3}\r\n',
    "zip": zipped({"b/two.csv": HEADER + CLEAN.split()[2], "a.csv": "\n".join(CLEAN.split()[:2])}),
    "workbook": workbook(
        Notes=[["Exported today"]],
        Trades=[
            ["My trades"],
            [],
            ["Symbol", "Date", "Time", "Price", "Size"],
            ["NA", datetime(2021, 3, 24), time(9, 30, 0, 250000), 1234.5, 100],
            ["0700", datetime(2021, 3, 24), time(15, 45, 10), 0.125, 2000],
        ],
    ),
    "gzip": gzip.compress(CLEAN[:40].encode()) + gzip.compress(CLEAN[40:].encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_same_ticks(form, write):
    assert read(write(SAME[form])) == TICKS


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (CLEAN[len(HEADER) :], "has no header.*columns=", {"columns": HEADER.strip()}),
        (
            workbook(Old=[HEADER.split(",")], New=[line.split(",") for line in CLEAN.split()]),
            "'Old', 'New': say which with sheet=",
            {"sheet": "New"},
        ),
        (CLEAN.encode("utf-16"), "encoding=", {"encoding": "utf-16"}),
        (CLEAN.replace("price", "px"), "no column 'price'.*price_column=", {"price_column": "PX"}),
        (
            with_times("24/03/21 09:30:00.25", "24/03/21 15:45:10"),
            "line 2: .*date_order=",
            {"date_order": "dmy"},
        ),
        (
            "symbol,date,time,price,volume\n"
            "NA,20210324,34200250,1234.5,100\n0700,20210324,56710000,0.125,2000",
            "line 2: .*epoch_unit=",
            {"epoch_unit": "ms"},
        ),
    ],
    ids=range(6),
)
def test_a_refusal_names_the_option_that_settles_it(content, message, options, write):
    with pytest.raises(InputError, match=message):
        read(write(content), skip_bad_rows=True)
    assert read(write(content), **options) == TICKS


def test_a_price_that_could_be_a_thousand_times_larger_is_refused(write):
    path = write("symbol;time;price\nA;2021-03-24;1.234\n")
    with pytest.raises(InputError, match=r"line 2: the price '1\.234'.*decimal="):
        read(path)
    assert [read(path, decimal=mark)[0].price for mark in ".,"] == [1.234, 1234]


@pytest.mark.parametrize(("days", "dayfirst"), [("03/04 25/04", True), ("03/04 03/25", False)])
def test_any_of_the_first_dates_settles_the_order_of_all(days, dayfirst, write):
    days = [f"{day}/2021" for day in days.split()]
    expected = [day.value for day in pd.to_datetime(days, dayfirst=dayfirst)]
    assert [tick.time for tick in read(write(with_times(*days)))] == expected


def test_a_date_in_the_other_order_than_the_first_is_unreadable(write):
    with pytest.raises(InputError, match="line 3: '04/25/2021' is not a date in the order dmy"):
        read(write(with_times("24/04/2021", "04/25/2021")))


def test_a_time_of_day_with_no_colons_never_lands_in_1970(write):
    path = write("symbol,date,time,price\nA,20210324,153000,1\n")
    assert read(path)[0].time == at("2021-03-24T15:30")
    with pytest.raises(InputError, match="needs no epoch_unit="):
        read(path, epoch_unit="s")
    with pytest.raises(InputError, match="epoch_unit="):  # 09:30 in seconds, or 03:42
        read(write("symbol,date,time,price\nA,20210324,34200,1\n"))


def test_a_lone_file_is_named_after_its_symbol_unless_a_column_may_hold_it(write, caplog):
    rows = "time,price,{}\n2021-03-24,1,{}\n2021-03-25,2,{}\n"
    assert read(write(rows.format("side", "buy", "sell"), "BRK.B.csv"))[0].symbol == "BRK.B"
    assert not caplog.messages
    with pytest.raises(InputError, match="'Wert' behave as symbols"):
        read(write(rows.format("Wert", "SAP", "BMW")))


def test_symbols_stay_as_written(write):
    names = ["NA", "TRUE", "0700", "null", "1E5", "#IBM", "=1+1", "Société", "ibm"]
    path = write(HEADER + "".join(f"{name},2021-03-24,1,1\n" for name in names))
    assert [tick.symbol for tick in read(path)] == names


def test_a_column_that_is_named_must_be_there(write):
    with pytest.raises(InputError, match="no column 'lots'"):
        read(write(CLEAN), volume_column="lots")


def test_missing_and_negative_prices_pass_on_for_bars_to_count(write):
    path = write(
        HEADER + "".join(f"A,2021-03-24,{price},\n" for price in ["", "n/a", 0, -2, "inf"])
    )
    assert [tick[2:] for tick in read(path)] == [(it, None) for it in (None, None, 0, -2, math.inf)]


BAD_ROWS = {
    b"A,2021-03-24,abc,1": "the price 'abc' is not a number",
    b"A,2021-03-24,1,many": "the volume 'many' is not a number",
    b"A,2021-03-24,12,5,100": "the row has 5 fields where the header has 4",
    b"A,2021-03-24": "the row has 2 fields",
    b",2021-03-24,1,1": "the row has no symbol",
    b"Total,,7,1": "the row has no time",
    b"A,2021-02-30T10:00,1,1": "'2021-02-30' is not a date",
    b"A,2021-03-24T25:00,1,1": "the time '25:00' is not a time of day",
    b"A,09:30:00,1,1": "the row has a time of day but no date",
    b"A,1.61658E+12,1,1": "the time .* has been rounded",
    b"A,9999-12-31,1,1": "the time is outside the years",
    b"A,2255-12-31,1,1": "the time is outside the years",
    b"Soci\xe9t\xe9,2021-03-24,1,1": "the text is in another encoding",
    b"A" * 257 + b",2021-03-24,1,1": "the symbol has more than 256 characters",
}


@pytest.mark.parametrize("row", BAD_ROWS, ids=lambda row: repr(row[:30]))
def test_an_unreadable_row_stops_the_run_at_its_line_or_is_skipped_and_counted(row, write):
    path = write(CLEAN.encode().replace(b"\n07", b"\n\n" + row + b"\n07"))
    seen, health = [], Health()
    with pytest.raises(InputError, match=rf"ticks\.csv, line 4: {BAD_ROWS[row]}"):
        read_ticks(path).subscribe(seen.append)
    assert seen == TICKS[:1]

    batches = list(tick_batches([path], health, skip_bad_rows=True))
    assert [tick for batch in batches for tick in batch] == TICKS
    assert batches[0].symbols.names == ["NA", "0700"]
    assert health.drops == {"unreadable row": 1}


def test_a_line_number_is_right_far_into_a_file(write):
    path = write(
        gzip.compress((HEADER + "A,2021-03-24T09:30:00,1,1\n" * 99_998 + "A,x,1,1").encode())
    )
    with pytest.raises(InputError, match="line 100000: "):
        list(tick_batches([path]))


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zstd", "lz4"])
def test_a_compressed_file_that_is_cut_off_is_an_error(form, write):
    with pytest.raises(InputError, match=r"ticks\.csv is cut off"):
        read(write(SAME[form][:-5]), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"PK\x03\x04....", "zip archive"),
        (zipped({}), "not UTF-8|holds no files"),
        (zipped({"[Content_Types].xml": "x"}), "no Excel workbook"),
        (SAME["zip"][:40] + b"xx" + SAME["zip"][42:], "cut off or damaged"),
        (b"%PDF-1.7", "seems to be a PDF document"),
        ('{"symbol":"A","time":"2021-03-24","price":1}\n[1]', "line 2: .* not a JSON object"),
        (b"PAR1....", "cut off or damaged"),
        (random.Random(1).randbytes(5000), "not UTF-8"),
        ("x" * (3 << 20), "line 1: the line is longer than 1,048,576 bytes"),
        (CLEAN + "x" * (3 << 20), "line 4: the line is longer"),
        (CLEAN + "x" * (3 << 19) + "\n", "line 4: the line is longer"),
        (CLEAN + '"' + "x\n" * (1 << 20), "line 4: a quote is opened"),
    ],
    ids=range(13),
)
def test_what_is_no_table_gets_one_message(content, message, write):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_too_many_symbols_are_refused_at_their_line(write, monkeypatch):
    monkeypatch.setattr(symbols, "MAX_SYMBOLS", 1)
    with pytest.raises(InputError, match="line 3: more than 1 symbols"):
        read(write(CLEAN), skip_bad_rows=True)


def test_a_header_alone_is_no_ticks_and_is_said_to_be(write, caplog):
    assert read(write(CLEAN)) and not caplog.text
    assert read(write(HEADER)) == read(write(HEADER.strip())) == []
    assert caplog.text.count("has a header and no rows") == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"time": "2026-03-02", "price": 1}]', "not one object on each line"),
        ('{\n "time": ["2026-03-02"],\n "price": [1]\n}', "not one object on each line"),
        ('{"when": "2026-03-02", "price": 1}', "no column 'time'"),
        ("time,price\n46083.39,1\n", "a spreadsheet's day number"),
    ],
)
def test_another_programs_way_of_saving_is_named(content, message, write):
    with pytest.raises(InputError, match=message):
        read(write(content))


def test_a_volume_under_an_unusual_name_is_missing_until_it_is_named(write):
    path = write("time,price,Bid Volume,Traded Volume\n2026-03-02,1,5,7\n")
    assert [tick.volume for tick in read(path, volume_column="Traded Volume")] == [7]
    assert [tick.volume for tick in read(path)] == [None]


def test_times_of_day_with_no_date_ask_for_its_column(write):
    with pytest.raises(InputError, match=r"line 2: .* no date: .* date_column="):
        read(write("symbol,time,price\nA,09:30:00,1\n"))


def test_a_small_file_of_any_kind_is_read_without_loading_numba_or_pandas(write):
    both = "time,open,high,low,close,bid,ask\n2024-03-07,2,4,1,3,1,2\n2024-03-08,2,4,1,3,,3\n"
    code = "import sys; from rxtrading import read_bars, read_quotes, read_ticks\n"
    code += "for read in read_ticks, read_bars, read_quotes: read(sys.argv[1]).subscribe(print)\n"
    code += "print(sys.modules.keys() & {'numba', 'pandas'})"
    printed = subprocess.check_output([sys.executable, "-c", code, write(both)], env=environment())
    assert printed.decode().splitlines()[6:] == ["set()"]


def test_every_file_is_looked_for_before_any_is_read(write, tmp_path):
    seen = []
    with pytest.raises(InputError, match=r"cannot read .*absent\.csv: No such file"):
        read_ticks(write(CLEAN), tmp_path / "absent.csv").subscribe(seen.append)
    assert seen == []


@pytest.mark.parametrize(
    "options",
    [
        {"timezone": "Mars"},
        {"decimal": ";"},
        {"encoding": "gzip"},
        {"colour": 1},
        {"time_column": 1},
    ],
)
def test_a_wrong_option_is_refused_when_the_pipeline_is_built(options):
    with pytest.raises(ParameterError):
        read_ticks("ticks.csv", **options)


@pytest.mark.parametrize("paths", [(), ([],), (3,), (io.StringIO("a.csv"),)])
def test_what_is_not_a_path_is_refused(paths):
    with pytest.raises(ParameterError):
        read_ticks(*paths)


def test_files_are_read_in_order_with_one_table_of_symbols_and_rising_progress(write):
    health, shares = Health(), []
    paths = [write(CLEAN, "b.csv"), write(SAME["gzip"], "a.gz"), SAMPLE]
    batches = bursts_of(read_ticks(paths).pipe(monitor(health)))
    batches = collect(batches.pipe(ops.do_action(lambda _: shares.append(health.progress))))
    assert [*batches[0], *batches[1]] == TICKS * 2
    assert batches[0].symbols is batches[-1].symbols
    assert 0 < shares[0] < shares[1] < shares[-1] == 1


def test_in_a_time_zone_local_times_offsets_and_epochs_agree(write):
    path = write(with_times("2021-03-24T05:30:00.250", "2021-03-24T16:45:10+01:00"))
    assert read(path, timezone="America/New_York") == TICKS
    assert read(write(SAME["epoch ms"]), timezone="America/New_York") == TICKS


@pytest.mark.parametrize("piece", [30, 1 << 20])
def test_the_hour_that_comes_twice_is_told_by_the_order_of_the_rows(piece, write, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", piece)
    stamps = ["00:50-04:00", "01:20-04:00", "01:59-04:00", "01:00-05:00", "01:59-04:00"]
    stamps += ["01:30-05:00", "02:10-05:00"]
    path = write(HEADER + "".join(f"A,2024-11-03T{stamp[:5]},1,1\n" for stamp in stamps))
    times = [tick.time for tick in read(path, timezone="America/New_York")]
    assert times == [at(f"2024-11-03T{stamp}") for stamp in stamps]


def test_a_time_that_the_clocks_skipped_is_refused(write):
    with pytest.raises(InputError, match="line 2: there is no such time in America/New_York"):
        read(write(HEADER + "A,2024-03-10T02:30,1,1\n"), timezone="America/New_York")


def test_csv_and_parquet_give_what_pandas_reads(tmp_path):
    frame = pd.read_csv(SAMPLE, parse_dates=["time"])
    expected = [Tick(s, t.value, p, v) for s, t, p, v in frame.itertuples(index=False)]
    frame.astype({"symbol": "category"}).set_index("time").rename_axis(None).to_parquet(
        tmp_path / "ticks.parquet", row_group_size=500
    )
    assert read(SAMPLE) == read(tmp_path / "ticks.parquet") == expected


def test_where_a_pipe_cannot_be_waited_for_a_row_is_still_not_held_back(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "_ONLY_SOCKETS_WAIT", True)
    os.mkfifo(tmp_path / "pipe")
    seen = Queue()
    read_ticks(tmp_path / "pipe").subscribe(seen.put, scheduler=NewThreadScheduler())
    with open(tmp_path / "pipe", "w") as pipe:
        print(CLEAN, end="", file=pipe, flush=True)
        assert [seen.get(timeout=30), seen.get(timeout=30)] == TICKS


def test_a_slow_pipe_gives_each_row_as_it_comes_and_can_be_left_while_quiet(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    seen, threads = Queue(), set(threading.enumerate())
    subscription = read_ticks(tmp_path / "pipe").subscribe(seen.put, scheduler=NewThreadScheduler())
    with open(tmp_path / "pipe", "w") as pipe:
        header, *rows = CLEAN.splitlines(keepends=True)
        pipe.write(header)
        for row, tick in zip(rows, TICKS, strict=True):
            print(row, end="", file=pipe, flush=True)
            assert seen.get(timeout=30) == tick
        subscription.dispose()
        for thread in set(threading.enumerate()) - threads:
            thread.join(30)
            assert not thread.is_alive()


@pytest.mark.parametrize("form", ["day first", "gzip"])
def test_standard_input_is_read_without_loading_pandas(form):
    code = "import sys; from rxtrading import read_ticks\n"
    code += "read_ticks('-').subscribe(print); assert 'pandas' not in sys.modules"
    data = SAME[form] if form == "gzip" else SAME[form].encode()
    printed = subprocess.check_output([sys.executable, "-c", code], input=data, env=environment())
    assert printed.decode().splitlines() == list(map(repr, TICKS))


def test_disposing_closes_the_file_and_ends_the_thread(write):
    path = write(HEADER + "A,2021-03-24T09:30:00,1,1\n" * 200_000)
    read(write(CLEAN, "warm.csv"))
    before = os.listdir("/dev/fd"), threading.enumerate()
    assert len(collect(read_ticks(path).pipe(ops.take(1)))) == 1
    assert (os.listdir("/dev/fd"), threading.enumerate()) == before


def test_a_debs_file_with_rows_of_both_widths_keeps_its_order(write, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 2000)
    rng, expected = random.Random(2), []
    lines = ["# licence\r", "ID,SecType,Date,Time,Last, Last volume,Trading time,Trading date"]
    lines.append("#'Unique ID','Type','Date','Time','Last','Volume','Time of trade','Date'")
    for row in range(1, 500):
        symbol, kind = rng.choice([("A.FR", "E"), ("X.ETR", "I")])
        clock, day = f"09:{row // 60:02}:{row % 60:02}.1234", rng.choice(["", "05-11-2021"])
        trade = f"{row},2,{clock}"
        fields = rng.choice([trade, trade, f",,{clock}", f"0.000,0,{clock}", "5,::,", "5,,::"])
        lines.append(f"{symbol},{kind},08-11-2021,::,{fields},{day}" + rng.choice(["", ","]))
        if fields == trade:
            expected.append(Tick(symbol, at(f"2021-11-0{5 if day else 8}T{clock}"), row, 2))
    health = Health()
    batches = list(tick_batches([write("\n".join(lines))], health))
    assert [tick for batch in batches for tick in batch] == expected
    assert batches[0].symbols.indices == {"X.ETR"}
    assert (health.counts["quotes"], health.drops) == (499 - len(expected), {})


def test_a_debs_price_with_no_trading_time_takes_the_rows_time(write):
    lines = ["ID,SecType,Date,Time,Last,Trading time,Trading date"]
    lines += [f"A,E,08-11-2021,09:00:01.000,5,{clock}," for clock in ("09:00:00.5", "", "::")]
    times = [tick.time - at("2021-11-08T09:00") for tick in read(write("\n".join(lines)))]
    assert times == [500_000_000, 10**9, 10**9]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("debs2022-gc-trading-day-13-11-21.csv", (33_398, 0, 0, 0, 0)),
        ("debs2022-gc-trading-day-14-11-21.csv", (26_113, 0, 0, 0, 0)),
        ("monday-reexported.csv", (200, 0, 0, 0, 0)),
        ("monday-open.csv", (10, 10, 3, 0, 0)),
        ("monday-one-equity.csv", (12, 7, 1, 3, 1)),
        ("monday-one-index.csv", (1051, 1050, 1, 4, 1)),
    ],
)
def test_the_real_debs_files_give_their_rows_prices_symbols_bars_and_signals(name, counts):
    source, health = read_ticks(real_data("debs", name)), Health()
    ticks = collect(source.pipe(monitor(health)))
    assert counts == (
        len(ticks) + health.counts["quotes"],
        len(ticks),
        len({tick.symbol for tick in ticks}),
        len(collect(source.pipe(bars(challenge=True)))),
        len(collect(source.pipe(breakouts()))),
    )


def test_a_real_day_of_trades_equals_what_pandas_reads():
    path = real_data("us-trades", "2013-10-07.csv.gz")
    expected = pd.read_csv(path, parse_dates=["time"])
    pd.testing.assert_frame_equal(
        to_frame(read_ticks(path)).astype({"symbol": str}),
        expected.astype({"time": "datetime64[ns]", "volume": float}),
    )


def test_an_int96_time_beyond_the_limit_does_not_wrap_round(tmp_path):
    table = pa.table({"symbol": ["A"], "time": [datetime(9999, 12, 31)], "price": [1.0]})
    parquet.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    with pytest.raises(InputError, match="1700 to 2249"):
        collect(read_ticks(tmp_path / "t.parquet"))


OBJECT = '{"symbol": "A", "time": "1970-01-01T00:00:01", "price": 2}\n'


@pytest.mark.parametrize(
    "text", [f"# mine\n{OBJECT}", f"```json\n{OBJECT}```\n", f"{OBJECT}// mine\n"]
)
def test_json_lines_may_have_comments(write, text):
    assert read(write(text)) == [Tick("A", 10**9, 2)]


def test_a_damaged_first_line_of_json_is_an_unreadable_row(write):
    with pytest.raises(InputError, match="line 1: the line is not a JSON object"):
        read(write(f"{OBJECT[:20]}\n{OBJECT}"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("symbol,time,volume,price,note\nA,2024-01-02,9,1,\n", "line 3: a second header"),
        ("symbol,time,bid,price,volume\nA,2024-01-02,9,1,1\n", "line 3: a second header"),
        ('A,2024-01-02,1,1,"x\nA,2024-01-02,1,1,\nA,2024-01-02,1,1,"y"\n', "line 3: a quote"),
    ],
)
def test_what_would_spoil_the_rows_below_it_is_never_skipped(write, rows, cause):
    path = write(f"symbol,time,price,volume,note\nA,2024-01-02,1,9,\n{rows}")
    with pytest.raises(InputError, match=cause):
        read(path, skip_bad_rows=True)
