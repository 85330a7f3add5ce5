"""Ordinary tables are read rightly with no option. All data is synthetic."""

import json
import os
import threading

import numpy as np
import pandas as pd
import pytest

from rxtrading import (
    InputError,
    bars,
    compute,
    from_frame,
    read_bars,
    read_ticks,
    write_rows,
)
from rxtrading.indicators import sma, volume
from tests.io.market.columns.test_by_value import advice_in
from tests.support import collect

DAYS = pd.bdate_range("2026-03-02", periods=12)


def flat_bars(closes, **columns):
    return pd.DataFrame({**dict.fromkeys(["open", "high", "low", "close"], closes), **columns})


def trades(sides, prices):
    which = np.random.default_rng(1).integers(0, 2, 200)
    times = pd.date_range("2026-03-02 09:30", periods=200, freq="s")
    return pd.DataFrame(
        {"time": times, "by": np.take(sides, which), "price": np.take(prices, which)}
    )


@pytest.fixture
def piped(tmp_path):
    def pipe_of(text):
        os.mkfifo(pipe := tmp_path / f"pipe{len(list(tmp_path.iterdir()))}")
        threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
        return pipe

    return pipe_of


@pytest.mark.parametrize("sides", [("B", "A"), (1, 2), ("Seller", "Buyer")])
@pytest.mark.parametrize("prices", [(0.25, 0.26), (0.02, 0.03), (1.2, 1.25)])
def test_the_sides_of_a_cheap_stock_are_no_symbols(sides, prices, tmp_path):
    frame = trades(sides, prices)
    frame.to_csv(tmp_path / "X.csv", index=False)
    assert {tick.symbol for tick in collect(read_ticks(tmp_path / "X.csv"))} == {"X"}
    assert np.allclose(compute(frame, x=sma(2)).x[1:], frame.price.rolling(2).mean()[1:])


def test_two_labels_that_a_wide_spread_could_part_are_asked_about():
    assert advice_in(from_frame, trades(("B", "A"), (5.0, 5.4)))["symbol_column"] == "by"


def test_a_label_that_goes_by_the_price_of_one_series_is_no_symbol(tmp_path):
    closes = [100, 102, 100.1, 102.1, 100, 102.2, 100.1, 102, 100.2, 102.1, 100, 102]
    flat_bars(closes, date=DAYS, trend=["down", "up"] * 6).to_csv(tmp_path / "X.csv", index=False)
    assert [(bar.symbol, bar.close) for bar in collect(read_bars(tmp_path / "X.csv"))] == [
        ("X", close) for close in closes
    ]


def test_daily_bars_may_have_the_stamp_of_their_close_too():
    starts = DAYS.as_unit("ms").asi8
    frame = flat_bars(10.0, open_time=starts, close_time=starts + 86_399_999)
    found = collect(read_bars(frame, symbol_name="X"))
    assert [bar.start for bar in found] == [day.value for day in DAYS]


@pytest.mark.parametrize("clock", ["%Hh%M", "%Hh%Mm%Ss"])
def test_a_french_clock_beside_dates_gives_the_times(clock):
    times = pd.date_range("2026-03-02 09:58", periods=4, freq="min")
    frame = pd.DataFrame({"Date": "2026-03-02", "Heure": times.strftime(clock), "Price": 10})
    found = collect(from_frame(frame, symbol_name="X"))
    assert [tick.time for tick in found] == [time.value for time in times]


@pytest.mark.parametrize("as_text", [False, True])
def test_months_are_read_as_their_first_days(as_text):
    months = pd.period_range("2026-01", periods=3, freq="M")
    frame = flat_bars([1.0, 2, 4], date=months.astype(str) if as_text else months)
    found = collect(read_bars(frame, symbol_name="X"))
    assert [(bar.start, bar.end) for bar in found] == [
        (month.start_time.value, (month + 1).start_time.value) for month in months
    ]
    assert compute(frame[::-1], x=sma(2)).x.tolist()[:2] == [3, 1.5]


def test_one_day_of_hourly_bars_has_a_short_one_at_the_open():
    clocks = ["08:00", "09:00", "09:30", "10:30", "11:30", "12:30"]
    frame = flat_bars(10.0, time=[f"2026-03-02 {clock}" for clock in clocks])
    found = collect(read_bars(frame, symbol_name="X"))
    assert [(bar.end - bar.start) / 60e9 for bar in found] == [60, 30, 60, 60, 60, 60]


def test_json_lines_may_first_mark_a_trade_as_cancelled_far_down(tmp_path):
    trade = {"ticker": "X", "sip_timestamp": DAYS[0].value, "price": 10.5, "size": 1}
    rows = [*[trade] * 150, {**trade, "price": 1.5, "correction": 8}, trade]
    (path := tmp_path / "trades.jsonl").write_text("".join(json.dumps(it) + "\n" for it in rows))
    assert [tick.price for tick in collect(read_ticks(path))] == [10.5] * 151


def test_compute_takes_a_bars_volume_of_minus_one_as_missing():
    frame = flat_bars(10.0, volume=[4, -1, 6, 8])
    np.testing.assert_equal(compute(frame, x=sma(2).of(volume)).x.tolist(), [np.nan, np.nan, 5, 7])


@pytest.mark.parametrize(("suffix", "offset"), [("", ""), ("Z", "+00:00")])
def test_a_pipes_times_come_out_as_they_came(suffix, offset, piped, capsys):
    ticks = read_ticks(piped(f"time,price\n2026-03-02T10:00:00{suffix},1\n"))
    collect(ticks.pipe(write_rows(format="jsonl")))
    assert json.loads(capsys.readouterr().out)["time"] == f"2026-03-02T10:00:00.000{offset}"


def test_a_pipes_times_with_no_zone_need_one_under_an_exchanges_hours(piped):
    text, in_session = "time,price\n2026-03-02 10:00,1\n", bars("1h", hours="XNYS")
    with pytest.raises(InputError, match="timezone="):
        collect(read_ticks(piped(text)).pipe(in_session))
    (bar,) = collect(read_ticks(piped(text), timezone="America/New_York").pipe(in_session))
    assert bar.start == pd.Timestamp("2026-03-02 09:30", tz="America/New_York").value
