"""Forms that vendors and libraries write are read, or refused with advice that works.

All data is synthetic.
"""

import json
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from rxtrading import (
    Health,
    InputError,
    Tick,
    from_frame,
    monitor,
    read_bars,
    read_quotes,
    read_ticks,
)
from rxtrading.core.streams.stream import schema_of
from rxtrading.io.market.read import read_market
from rxtrading.io.tables import delimited
from tests.io.market.columns.test_by_value import advice_in
from tests.support import collect

NOON = pd.Timestamp("2026-03-02 12:00").value
UNDEFINED = 2**63 - 1


@pytest.fixture
def write(tmp_path):
    def written(*lines, name="A.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return written


@pytest.mark.parametrize(("cell", "price"), [("45000", 0.000045), ("45000.000000000", 45000)])
@pytest.mark.parametrize("large_bytes", [0, 1 << 60])
def test_databentos_whole_prices_are_billionths(cell, price, large_bytes, write, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE_BYTES", large_bytes)
    path = write("ts_event,instrument_id,action,price,size", f"{NOON},7,T,{cell},2")
    for ticks in read_ticks(path), from_frame(pd.read_csv(path), symbol_name="A"):
        assert collect(ticks) == [Tick("A", NOON, price, 2)]


@pytest.mark.parametrize("remark", [[], ["# which is parsed line by line"]])
def test_databentos_json_is_read(remark, write):
    level = {"bid_px": "5000000000000", "ask_px": "5000250000000", "bid_sz": 3, "ask_sz": 4}
    head = {"ts_event": str(NOON), "rtype": 1, "instrument_id": 7}
    row = {"ts_recv": str(NOON + 9), "hd": head, "action": "T", "price": "5000250000000", "size": 2}
    path = write(json.dumps(row | {"levels": [level]}), *remark, name="A.json")
    assert collect(read_ticks(path)) == [Tick("A", NOON, 5000.25, 2)]
    assert collect(read_ticks(path, time_column="ts_recv")) == [Tick("A", NOON + 9, 5000.25, 2)]
    assert collect(read_quotes(path)) == [("A", NOON, 5000, 5000.25, 3, 4)]


@pytest.mark.parametrize(
    ("header", "none", "scale"),
    [
        ("ts_recv,instrument_id,bid_px_00,bid_sz_00,ask_px_00,ask_sz_00", f"{UNDEFINED},0", 10**9),
        ("sip_timestamp,ticker,bid_price,bid_size,ask_price,ask_size", "0,0", 1),
        ("timestamp,exchange,bid_price,bid_amount,ask_price,ask_amount,local_timestamp", ",", 1),
    ],
)
def test_a_side_that_its_vendor_marks_as_empty_is_not_carried(header, none, scale, write):
    sides = [f"{50 * scale},1,{55 * scale},2", f"{none},{5 * scale},3", f"{none},{none}"]
    end = ",0" * ("local" in header)
    path = write(header, *(f"{NOON + at},A,{it}{end}" for at, it in enumerate(sides)))
    expected = [(50, 55, 1, 2), (None, 5, None, 3), (None, None, None, None)]
    assert [quote[2:] for quote in collect(read_quotes(path))] == expected


def test_polygons_cancelled_trades_are_dropped_and_counted(write):
    marks = ["", 0, 1, 7, 8, 10, 11, 12]
    rows = [f"A,{mark},{at + 1},{NOON + at},5" for at, mark in enumerate(marks)]
    path = write("ticker,correction,price,sip_timestamp,size", *rows)
    for ticks in read_ticks(path), from_frame(pd.read_csv(path)):
        found = collect(ticks.pipe(monitor(health := Health())))
        assert ([tick.price for tick in found], health.drops) == ([1, 2, 3], {"cancelled": 5})


@pytest.mark.parametrize("columns", [["symbol"], ["date", "symbol"]])
def test_partitioned_parquet_is_read_with_what_its_folders_say(columns, tmp_path, caplog):
    rows = {"symbol": ["BTC/USD", "0700"], "date": "2026-03-02", "time": "12:00", "price": [1, 2]}
    pd.DataFrame(rows).to_parquet(tmp_path, partition_cols=columns)
    (tmp_path / "_SUCCESS").touch()
    for source in tmp_path, tmp_path / "**" / "*.parquet":
        assert collect(read_ticks(source)) == [Tick("0700", NOON, 2), Tick("BTC/USD", NOON, 1)]
    assert not caplog.messages


def test_a_folder_of_folders_is_refused_with_a_pattern_that_reads_them(write, tmp_path):
    (tmp_path / "2026").mkdir()
    write("time,price", f"{NOON},1", name="2026/A.csv")
    with pytest.raises(InputError, match="holds no files") as caught:
        read_ticks(tmp_path)
    assert collect(read_ticks(str(caught.value).split("'")[-2])) == [Tick("A", NOON, 1)]


def test_tushares_bars_need_no_option(write):
    rows = [f"{at},000001.SZ,{20260303 - at},2,4,1,3,2.5,7,21" for at in (0, 1)]
    path = write(",ts_code,trade_date,open,high,low,close,pre_close,vol,amount", *rows)
    for source in path, pd.read_csv(path, index_col=0):
        first = collect(read_market(source))[0]
        assert first[:7] == ("000001.SZ", pd.Timestamp("2026-03-02").value, 2, 4, 1, 3, 7)


@pytest.mark.parametrize("read", [read_bars, read_market])
@pytest.mark.parametrize(
    "stamp", ["2026-03-02 12:0{}:00", "03/13/2026,12:0{}", "A,2026-03-02T12:0{}", "202603021{}0000"]
)
def test_bars_with_no_header_are_refused_with_their_likely_columns(stamp, read, write):
    path = write(*(f"{stamp.format(at)},2,4,1,3,7" for at in range(3)))
    bars = collect(read(path, columns=advice_in(read, path)["columns"]))
    assert [(bar.symbol, *bar[2:7]) for bar in bars] == [("A", 2, 4, 1, 3, 7)] * 3


@pytest.mark.parametrize("indexed", [False, True])
def test_a_frame_of_ccxts_rows_is_refused_with_its_likely_columns(indexed):
    frame = pd.DataFrame([[NOON // 10**6 + 60_000 * at, 20, 24, 19, 23, 7] for at in range(3)])
    if indexed:
        frame.index = pd.to_datetime(frame.pop(0).values, unit="ms")
    first = collect(read_bars(frame, **advice_in(read_bars, frame)))[0]
    assert first[1:7] == (NOON, 20, 24, 19, 23, 7)


def test_formats_that_are_not_read_say_how_to_convert_them(tmp_path):
    with pa.output_stream(tmp_path / "A.dbn.zst", compression="zstd") as file:
        file.write(b"DBN\3" + bytes(200))
    with pytest.raises(InputError, match="Databento's binary format: save it as CSV"):
        collect(read_ticks(tmp_path / "A.dbn.zst"))
    with zipfile.ZipFile(tmp_path / "A.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("content.xml", "<x/>")
    with pytest.raises(InputError, match=r"OpenDocument file: save it as \.xlsx or CSV"):
        collect(read_ticks(tmp_path / "A.ods"))


@pytest.mark.parametrize("clock", ["12:00:00", "120000"])
def test_a_date_that_is_only_in_a_files_name_serves_its_times_of_day(clock, write):
    paths = [
        write("time,price", f"{clock},1", name=it) for it in ("A_20260302", "A.2026-03-03.csv")
    ]
    ticks = collect(read_ticks(paths, symbol_from_file=True))
    assert ticks == [Tick("A", NOON, 1), Tick("A", NOON + 86_400 * 10**9, 1)]


def test_daily_bars_with_no_header_are_offered_no_layout_of_minutes(write):
    assert advice_in(read_bars, write("2026-03-02,2,4,1,3,7"))["layout"] == "ninjatrader-daily"


def test_a_file_for_each_day_needs_no_date_column(write, tmp_path):
    for day in "2026-03-02", "2026-03-03":
        write("symbol,close", "A,1", "B,2", name=f"{day}.csv")
    starts = [str(pd.Timestamp(bar.start).date()) for bar in collect(read_bars(tmp_path))]
    assert starts == ["2026-03-02"] * 2 + ["2026-03-03"] * 2


def test_a_time_may_name_its_zone_as_interactive_brokers_do(write):
    rows = [f"20260302 09:3{at}:00 US/Eastern,2,4,1,3,-1" for at in range(2)]
    bars = read_bars(write("date,open,high,low,close,volume", *rows))
    assert collect(bars)[0][1:7] == (pd.Timestamp("2026-03-02 14:30").value, 2, 4, 1, 3, None)
    assert schema_of(bars).timezone == "US/Eastern"


def test_an_abbreviated_zone_is_asked_for_and_must_be_that_zones(write):
    path = write("time,price", "2026-03-02 07:00:00 EST,1")
    for options in {}, {"timezone": "Europe/Paris"}:
        with pytest.raises(InputError, match=r"'EST'.*timezone="):
            collect(read_ticks(path, **options))
    assert collect(read_ticks(path, timezone="America/New_York")) == [Tick("A", NOON, 1)]


def test_an_arrow_stream_is_a_frame():
    table = pa.table({"symbol": ["A"], "time": [NOON], "price": [1]})
    assert collect(from_frame(table.to_reader())) == [Tick("A", NOON, 1)]


def test_a_table_of_22_000_columns_is_read(write):
    others = range(22_000)
    path = write(f"{''.join(f'other{at},' for at in others)}time,price", f"{'5,' * 22_000}{NOON},1")
    assert collect(read_ticks(path)) == [Tick("A", NOON, 1)]


def test_a_debs_row_may_have_a_further_field(write):
    path = write("ID,SecType,Date,Last,Trading time", "A.FR,E,02-03-2026,1,12:00:00.0000,x")
    assert collect(read_ticks(path)) == [Tick("A.FR", NOON, 1)]
