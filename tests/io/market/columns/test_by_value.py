"""An unused column that changes the meaning is used, or asked about. The data is synthetic."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

from rxtrading import InputError, from_frame, read_bars, read_ticks
from rxtrading.io.tables import file_table, frame_table, input_file
from tests.support import collect

OPEN = pd.Timestamp("2026-03-02 09:00")
LEVELS = {7203: 2500, 6758: 13000, 9984: 8000}


def advice_in(read, source, **options):
    """The options that a refusal names, each with the first value that it offers."""
    with pytest.raises(InputError) as caught:
        collect(read(source, **options))
    found = re.findall(r"(\w+)=('[^']*')", str(caught.value))
    return {name: ast.literal_eval(value) for name, value in reversed(found)}


@pytest.fixture(params=["csv", "parquet", "jsonl"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"X.{request.param}"
        if request.param == "jsonl":
            frame.to_json(path, orient="records", lines=True, date_format="iso")
        else:
            getattr(frame, f"to_{request.param}")(path, index=False)
        return path

    return save


def trades(count=300, seed=1):
    """Of one symbol, with buys at the ask and sells at the bid."""
    rng = np.random.default_rng(seed)
    buys = rng.random(count) < 0.5
    mid = 100 + rng.choice([-0.01, 0, 0.01], count).cumsum()
    seconds = rng.choice([0, 0, 1, 2], count).cumsum()
    return pd.DataFrame(
        {
            "time": OPEN + pd.to_timedelta(seconds, "s"),
            "price": (mid + np.where(buys, 0.01, -0.01)).round(2),
            "size": rng.integers(1, 9, count),
            "side": np.where(buys, "buy", "sell"),
        }
    )


def three_stocks(count=60):
    frame = trades(count).drop(columns="side")
    codes = np.random.default_rng(2).choice([*LEVELS], count)
    return frame.assign(WKN=codes, price=frame.price / 100 * [LEVELS[it] for it in codes])


@pytest.mark.parametrize("name", ["Heure", "Hora", "Ora", "Traded at"])
def test_a_column_of_clock_times_beside_dates_is_used(name, tmp_path):
    rows = "AI;13/03/2026;09:00:01;170,5;3\nAI;13/03/2026;14:30:00;171,5;4\n"
    (path := tmp_path / "a.csv").write_text(f"Ticker;Date;{name};Cours;Volume\n{rows}")
    times = [pd.Timestamp(tick.time) for tick in collect(read_ticks(path, price_column="Cours"))]
    assert times == [pd.Timestamp("2026-03-13 09:00:01"), pd.Timestamp("2026-03-13 14:30")]


def test_bars_take_their_clock_from_an_unknown_column_too(saved):
    prices = {"open": 2, "high": 4, "low": 1, "close": 3}
    path = saved(pd.DataFrame({"date": "2026-03-02", "Ora": ["09:00", "09:05", "09:10"], **prices}))
    assert [bar.end - OPEN.value for bar in collect(read_bars(path))] == [3e11, 6e11, 9e11]


def test_an_unknown_column_of_dates_serves_times_of_day(saved):
    path = saved(pd.DataFrame({"Tag": ["2026-03-02"], "time": "09:00:00", "price": 1}))
    assert collect(read_ticks(path))[0].time == OPEN.value


@pytest.mark.parametrize(
    "columns",
    [
        {"Heure": [90000, 90130, 101500]},
        {"Heure": ["09:00", "09:01", "10:15"], "Reported": ["09:02", "09:03", "10:16"]},
    ],
)
def test_times_that_are_not_sure_are_asked_about_and_either_answer_works(columns, saved):
    path = saved(pd.DataFrame({"date": "2026-03-02", **columns, "price": 1}))
    advice = advice_in(read_ticks, path)
    assert collect(read_ticks(path, time_column=advice["time_column"]))[0].time == OPEN.value
    assert collect(read_ticks(path, ignore=advice["ignore"]))[0].time == OPEN.floor("D").value


def test_naming_the_dates_as_the_time_does_not_hide_the_clock(saved):
    path = saved(pd.DataFrame({"Datum": "2026-03-02", "Uhr": ["09:00", "09:01"], "price": 1}))
    assert collect(read_ticks(path, time_column="Datum"))[0].time == OPEN.value


def test_the_time_of_a_days_high_is_not_taken_for_the_bars(saved):
    days = {"date": ["2026-03-02", "2026-03-03"], "close": 3, "High at": ["10:15", "14:20"]}
    assert advice_in(read_bars, saved(pd.DataFrame(days)))["ignore"] == "High at"


@pytest.mark.parametrize("text", [False, True])
def test_codes_with_their_own_levels_of_prices_are_symbols(text, saved):
    frame = three_stocks()
    frame["WKN"] = frame.WKN.astype(str) + ".T" if text else frame.WKN
    for ticks in read_ticks(saved(frame)), from_frame(frame):
        assert [tick.symbol for tick in collect(ticks)] == list(frame.WKN.astype(str))


def test_codes_with_one_bar_at_each_time_are_symbols_even_at_one_level(saved):
    days = pd.DataFrame({"date": np.repeat(["2026-03-02", "2026-03-03"], 2), "close": 100})
    bars = read_bars(saved(days.assign(Wert=["SAP", "BMW"] * 2)))
    assert [bar.symbol for bar in collect(bars)] == ["SAP", "BMW"] * 2


@pytest.mark.parametrize("codes", [[*LEVELS], [*LEVELS] * 2, np.repeat([*LEVELS], 2)])
def test_codes_in_a_few_rows_are_asked_about_and_either_answer_works(codes, saved):
    times = pd.date_range(OPEN, periods=len(codes), freq="s")
    path = saved(pd.DataFrame({"WKN": codes, "time": times, "price": map(LEVELS.get, codes)}))
    advice = advice_in(read_ticks, path)
    ticks = collect(read_ticks(path, symbol_column=advice["symbol_column"]))
    assert [tick.symbol for tick in ticks] == list(map(str, codes))
    assert {tick.symbol for tick in collect(read_ticks(path, ignore=advice["ignore"]))} == {"X"}


def test_of_two_columns_of_symbols_neither_is_picked(saved):
    frame = three_stocks()
    assert advice_in(read_ticks, saved(frame.assign(Firma=frame.WKN + 1)))["ignore"] == "WKN,Firma"


def test_contracts_under_one_ticker_are_asked_about(saved):
    rows = {"ticker": "ACME", "date": "2026-03-02", "Kontrakt": ["ACME-H", "ACME-M"], "close": 9}
    path = saved(pd.DataFrame(rows))
    column = advice_in(read_bars, path, width="1d")["symbol_column"]
    bars = collect(read_bars(path, width="1d", symbol_column=column))
    assert [bar.symbol for bar in bars] == rows["Kontrakt"]


def test_a_second_symbol_far_down_a_table_is_noticed(saved, monkeypatch):
    for module in file_table, frame_table:
        monkeypatch.setattr(module, "REVIEWED_ROWS", 10)
    monkeypatch.setattr(input_file, "PIECE_BYTES", 500)
    path = saved(three_stocks(150).sort_values("WKN", kind="stable"))
    assert advice_in(read_ticks, path, merge=True)["symbol_column"] == "WKN"


@pytest.mark.parametrize("seed", range(3))
def test_sides_ids_and_venues_raise_no_alarm(seed, saved, caplog):
    frame, rng = trades(seed=seed), np.random.default_rng(seed)
    frame = frame.assign(
        id=frame.index + 100_000,
        uuid=[f"{it:x}" for it in rng.integers(1 << 60, size=len(frame))],
        hit=np.where(frame.side == "buy", "ask", "bid"),
        maker=np.where(frame.side == "buy", "sell", "buy"),
        venue=rng.choice(["XNYS", "ARCX", "BATS"], len(frame)),
        fill=frame.groupby("time").cumcount(),
        session=np.where(frame.index < 100, "early", "regular"),
        currency="USD",
        value=frame.price * frame["size"],
    )
    assert [tick.symbol for tick in collect(read_ticks(saved(frame)))] == ["X"] * len(frame)
    assert not caplog.messages


def test_splits_and_dividends_raise_no_alarm(saved, caplog):
    closes, splits = [100, 102, 51, 52, 26, 27], [0, 0, 2.0, 0, 2.0, 0]
    columns = {"Close": closes, "Dividends": [0, 0.5, 0, 0, 0, 0], "Stock Splits": splits}
    frame = pd.DataFrame({"Date": pd.bdate_range("2026-03-02", periods=6), **columns})
    for source in saved(frame), frame:
        assert [bar.close for bar in collect(read_bars(source))] == closes
    assert not caplog.messages


BOOKS = {
    "tardis": "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n"
    "x,A,1772442000000000,1772442000000009,true,bid,99,5\n",
    "binance": "symbol,timestamp,first_update_id,last_update_id,side,update_type,price,qty\n"
    "A,1772442000000,1,2,b,set,99,5\n",
    "message": '{"e":"depthUpdate","E":1772442000000,"s":"A","U":1,"u":2,"b":[["9","5"]],"a":[]}\n',
}


@pytest.mark.parametrize("vendor", BOOKS)
def test_a_vendors_order_book_is_refused(vendor, tmp_path):
    (path := tmp_path / "A.txt").write_text(BOOKS[vendor])
    with pytest.raises(InputError, match="order book"):
        collect(read_ticks(path))


@pytest.mark.parametrize("sides", [("bid", "ask"), ("Buy", "Sell"), (1, 2)])
def test_snapshots_of_a_book_are_known_by_their_values(sides, saved):
    levels = [(sides[at > 0], 100 + at) for at in (-1, -2, -3, 1, 2, 3)]
    rows = [(OPEN + pd.Timedelta(at, "s"), "A", *it, 5) for at in range(4) for it in levels]
    path = saved(pd.DataFrame(rows, columns=["time", "symbol", "Seite", "price", "size"]))
    assert len(collect(read_ticks(path, **advice_in(read_ticks, path)))) == len(rows)


def test_changes_to_a_book_are_known_by_their_sizes_of_zero(saved):
    frame = trades().assign(symbol="A")
    with pytest.raises(InputError, match="'side' shows the sides of an order book"):
        collect(read_ticks(saved(frame.assign(size=frame["size"] - 1))))


def test_quotes_among_trades_are_refused_with_a_layout_that_leaves_them_out(saved, tmp_path):
    path = saved(trades(3).assign(side=["BID", "TRADE", "ASK"]))
    with pytest.raises(InputError, match="bids and asks among the trades") as caught:
        collect(read_ticks(path))
    (tmp_path / "trades.toml").write_text(str(caught.value).split("`")[1])
    ticks = collect(read_ticks(path, layout=tmp_path / "trades.toml"))
    assert [tick.price for tick in ticks] == [trades(3).price[1]]
