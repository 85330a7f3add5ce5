"""The opening-range breakout against pandas and exchange_calendars."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

import rxtrading as rt
from tests.examples.panels import example
from tests.support import us_trades

YORK = "America/New_York"


def by_pandas(trades):
    """Return each bar's target, and the profit of each symbol's day."""
    days = trades.time.dt.tz_localize(None).agg(["min", "max"]).dt.normalize()
    targets, profits = [], {}
    for day in exchange_calendars.get_calendar("XNYS", *days).schedule.itertuples():
        inside = trades[(trades.time >= day.open) & (trades.time < day.close)]
        for symbol, own in inside.groupby("symbol"):
            made = own.resample("5min", on="time").price.ohlc().dropna()
            first = own.price[own.time < day.open + pd.Timedelta("30min")]
            side = np.sign(made.close - made.close.clip(first.min(), first.max()))
            target = side.replace(0, np.nan).ffill().fillna(0)
            held = target.shift(fill_value=0)
            units = (held * 10_000 / made.open).where(held != held.shift()).ffill()
            bought = np.append(
                units.diff().fillna(0) * made.open, -units.iloc[-1] * made.close.iloc[-1]
            )
            profits[symbol, day.Index.date()] = -bought.sum() - abs(bought).sum() / 10_000
            targets += [(symbol, start, value) for start, value in target.items()]
    return sorted(targets), profits


def assert_agrees(rows, trades):
    targets, profits = by_pandas(trades)
    assert sorted(zip(rows.symbol, rows.start, rows.target, strict=True)) == targets
    days = rows.groupby(["symbol", rows.start.dt.date])
    assert days.pnl.sum().to_dict() == pytest.approx(profits)
    assert set(rows.target) == {-1, 0, 1}
    assert not days.units.last().any()


def test_it_trades_as_pandas_does_and_leaves_at_the_close_of_a_half_day():
    script = example("opening_range.py")
    trades = script["synthetic_trades"]()
    rows = rt.to_frame(script["traded"](rt.from_frame(trades)))
    assert_agrees(rows, trades)
    last_held = rows[rows.units != 0].groupby(rows.start.dt.day).end.max().dt.strftime("%H:%M")
    assert last_held.to_dict() == {24: "15:55", 25: "15:55", 26: "15:55", 28: "12:55"}


def test_the_example_prints_its_trades(monkeypatch, capfd):
    monkeypatch.setattr("sys.argv", ["opening_range.py"])
    example("opening_range.py", "__main__")
    assert "2025-11-28 13:00:00-05:00" in capfd.readouterr().out


@pytest.mark.slow
def test_it_trades_as_pandas_does_on_real_trades():
    trades = pd.concat(map(pd.read_csv, us_trades()), ignore_index=True)
    trades["time"] = pd.to_datetime(trades.time).dt.tz_localize(YORK)
    traded = example("opening_range.py")["traded"]
    assert_agrees(rt.to_frame(traded(rt.read_ticks(*us_trades(), timezone=YORK))), trades)
