"""Vendors' downloads give their right values, and a user's layout is read as ours are."""

import io

import pandas as pd
import pytest

from rxtrading import InputError, ParameterError, Tick, read_bars, read_quotes, read_ticks, to_frame
from rxtrading.core.streams.stream import schema_of
from rxtrading.core.time import HOUR
from rxtrading.io.market.formats.layouts import LAYOUTS
from rxtrading.io.market.preview import preview
from rxtrading.io.market.read import read_market
from tests.support import DATA, ROOT, cli, collect, real_data

NO_HEADER = {
    "binance-spot-klines-ms": "binance-klines",
    "binance-spot-trades": "binance-trades",
    "binance-spot-aggtrades": "binance-aggtrades",
    **{name: name for name in ("kraken-trades", "kraken-ohlcvt", "mt4-history")},
    **{name: name for name in ("histdata-ticks", "histdata-m1", "ninjatrader-minute")},
}
HOW = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
NOON = pd.Timestamp("2024-03-07 12:00").value
SAMPLES = sorted(path.name.split(".")[0] for path in DATA.glob("layouts/*.expected.csv"))


def sample(name):
    """A vendor's file, and its right values."""
    (path,) = (it for it in real_data("layouts").glob(f"{name}.*") if "expected" not in it.name)
    expected = pd.read_csv(path.with_suffix(".expected.csv"), dtype=str)
    stamp = expected.columns[1]
    expected[stamp] = pd.to_datetime(expected[stamp], format="ISO8601").dt.tz_localize(None)
    types = {stamp: "datetime64[ns]", **dict.fromkeys(expected.columns[2:], float)}
    return path, expected.astype(types).replace({"symbol": {"X": name}})


def in_utc(frame):
    zoned = frame.select_dtypes("datetimetz")
    return frame.assign(**{name: times.dt.tz_convert(None) for name, times in zoned.items()})


def test_all_samples_are_there():
    assert real_data("layouts") and len(SAMPLES) == 32


@pytest.mark.parametrize("name", SAMPLES)
def test_a_vendors_file_gives_its_right_values(name):
    path, expected = sample(name)
    kind = "bars" if "open" in expected else "quotes" if "bid" in expected else "ticks"
    read = {"bars": read_bars, "quotes": read_quotes, "ticks": read_ticks}[kind]
    options = {"layout": NO_HEADER.get(name)}
    found = in_utc(to_frame(read(path, **options))[expected.columns]).astype({"symbol": str})
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert collect(read_market(path, **options)) == collect(read(path, **options))


@pytest.mark.parametrize("name", NO_HEADER)
def test_a_file_with_no_header_is_refused_with_the_layouts_that_fit(name):
    path, _ = sample(name)
    alike = {"histdata-m1", "ninjatrader-minute"}
    fitting = alike if name in alike else {NO_HEADER[name]}
    assert {layout.name for layout in preview(path).candidates} == fitting
    with pytest.raises(InputError, match=f"has no header: .*layout='{NO_HEADER[name]}'"):
        read_market(path)


@pytest.mark.parametrize("name", SAMPLES)
def test_run_makes_the_right_bars_of_a_vendors_file(name):
    path, expected = sample(name)
    flags = ["--layout", NO_HEADER[name]] if name in NO_HEADER else []
    done = cli("run", path, "--emit", "bars", "--flush", "--window", "1d", *flags)
    if "bid" in expected:
        expected = expected.assign(price=(expected.bid + expected.ask) / 2, volume=1.0)
    if "price" in expected:
        expected = expected.assign(**dict.fromkeys(HOW.keys() - {"volume"}, expected.price))
    days = expected.iloc[:, 1].dt.floor("D")
    expected = expected.groupby(["symbol", days]).agg(HOW).to_numpy()
    found = pd.read_csv(io.StringIO(done.stdout)).sort_values(["symbol", "start"])
    assert found[list(HOW)].to_numpy() == pytest.approx(expected, rel=1e-14)


def test_a_zone_that_is_the_vendors_holds_whatever_zone_is_given():
    path, expected = sample("histdata-m1")
    found = read_bars(path, layout="histdata-m1", timezone="America/New_York")
    assert in_utc(to_frame(found)).start.equals(expected.start)


def test_a_layout_with_columns_passes_over_a_header():
    path, _ = sample("binance-futures-klines")
    assert collect(read_bars(path, layout="binance-klines")) == collect(read_bars(path))


def test_a_symbol_under_another_series_is_another_symbol(tmp_path):
    rows = [f"A,{series},1,2,1,2,9,5,07-MAR-2024\n" for series in ("EQ", "N1")]
    header = "SYMBOL,SERIES,OPEN,HIGH,LOW,CLOSE,LAST,TOTTRDQTY,TIMESTAMP\n"
    (tmp_path / "day.csv").write_text(header + "".join(rows))
    assert [bar.symbol for bar in collect(read_bars(tmp_path / "day.csv"))] == ["A", "A-N1"]


def test_of_databentos_book_only_trades_are_ticks_and_two_instruments_are_not_mixed(tmp_path):
    path, header = (
        tmp_path / "ES.csv",
        "ts_event,instrument_id,action,price,size,bid_px_00,ask_px_00",
    )
    rows = [f"{NOON},7,{action},5000250000000,2,5000000000000,{2**63 - 1}" for action in "AT"]
    path.write_text("\n".join([header, *rows]))
    assert collect(read_ticks(path)) == [Tick("ES", NOON, 5000.25, 2)]
    assert [quote[2:4] for quote in collect(read_quotes(path))] == [(5000, None)] * 2
    path.write_text("\n".join([header, *rows, rows[1].replace(",7,", ",8,")]))
    with pytest.raises(InputError, match=r"line 4: .*symbol_column='instrument_id'"):
        collect(read_ticks(path))


@pytest.mark.parametrize(
    ("layout", "text", "first"),
    [
        (
            "ninjatrader-replay",
            "20240307 120000 2500000;10.5;10.25;10.75;3\n",
            Tick("A", NOON + 250_000_000, 10.5, 3),
        ),
        ("ninjatrader-ticks", "20240307 120000;10.5;3\n", Tick("A", NOON, 10.5, 3)),
        ("ninjatrader-daily", "20240307;2;4;1;3;9\n20240308;2;4;1;3;9\n", ("A", NOON - 17 * HOUR)),
        (None, "Time (UTC),Ask,Bid\n2024.03.07 12:00:00.000,2,1\n", ("A", NOON, 1, 2)),
        (
            None,
            "Local time,Ask,Bid\n13.03.2024 19:00:00.000 GMT+0700,2,1\n",
            ("A", NOON + 144 * HOUR),
        ),
        (
            None,
            "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time\n"
            f"2,5,6,7,8,{NOON // 10**6 + 1}\n1,1,2,3,4,{NOON // 10**6}\n",
            ("A", NOON, 1, 3, 2, 4),
        ),
        (
            None,
            "exchange,symbol,timestamp,local_timestamp,ask_amount,ask_price,bid_price,bid_amount\n"
            f"x,B,{NOON // 1000},{NOON // 1000 + 9},4,3,1,2\n",
            ("B", NOON, 1, 3, 2, 4),
        ),
        (
            None,
            "ticker,ask_price,ask_size,bid_price,bid_size,participant_timestamp,sip_timestamp\n"
            f"B,3,4,1,2,{NOON - 9},{NOON}\n",
            ("B", NOON, 1, 3, 2, 4),
        ),
        (
            None,
            "SYMBOL, SERIES, DATE1, PREV_CLOSE, OPEN_PRICE, HIGH_PRICE, LOW_PRICE, LAST_PRICE, "
            "CLOSE_PRICE, TTL_TRD_QNTY\nB, EQ, 07-Mar-2024, 7, 2, 4, 1, 3.5, 3, 9\n",
            ("B", NOON - 17 * HOUR, 2, 4, 1, 3, 9),
        ),
    ],
)
def test_a_sibling_of_the_samples_is_read_too(layout, text, first, tmp_path):
    (path := tmp_path / "A.csv").write_text(text)
    assert layout is None or layout in [it.name for it in preview(path).candidates]
    event, *_ = collect(read_market(path, layout=layout, timezone="Etc/GMT-5"))
    assert event[: len(first)] == first


def test_a_user_writes_a_layout_in_a_file(tmp_path):
    (tmp_path / "A.txt").write_text("Q|20240307|43200000|9|1\nT|20240307|43200000|1234500|3\n")
    (tmp_path / "ours.toml").write_text(
        'kind = "ticks"\ncolumns = ["type", "date", "time", "px", "volume"]\n'
        'price_column = "px"\nepoch_unit = "ms"\nprice_divisor = 10000\nonly = { type = ["T"] }'
    )
    ticks = read_market(tmp_path / "A.txt", layout=tmp_path / "ours.toml")
    assert (schema_of(ticks).events, collect(ticks)) == ("ticks", [Tick("A", NOON, 123.45, 3)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable = 'end'", "did you mean label"),
        ("columns = 'time,price'", "columns must be a list of names"),
        ("timezone = 'Mars'", "unknown time zone"),
        ("price_divisor = 0", "above zero"),
        ("kind = ", "line 1"),
    ],
)
def test_a_wrong_layout_is_refused_with_its_file_and_key(text, message, tmp_path):
    (tmp_path / "ours.toml").write_text(text)
    with pytest.raises(ParameterError, match=rf"ours\.toml: .*({message})"):
        read_ticks("a.csv", layout=tmp_path / "ours.toml")


def test_the_docs_name_every_layout():
    page = (ROOT / "docs" / "files.md").read_text()
    assert [name for name in LAYOUTS if f"`{name}`" not in page and f'"{name}"' not in page] == []
