"""`run` on bars, on quotes, within trading hours, and on each vendor's download."""

import numpy as np
import pandas as pd
import pytest
import talib

from tests.cli.commands.test_run import frame
from tests.io.market.formats.test_layouts import NO_HEADER, SAMPLES
from tests.support import SAMPLE, assert_refused, cli, real_data

CANDLE = ["open", "high", "low", "close"]
FOLD = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


def write_bars(path, step, count=60, first="2024-03-04 09:30"):
    closes = 100 + np.random.default_rng(0).normal(size=count).cumsum().round(2)
    index = pd.date_range(first, periods=count, freq=step, name="time")
    prices = {"open": closes - 0.25, "high": closes + 1, "low": closes - 2, "close": closes}
    bars = pd.DataFrame({**prices, "volume": np.arange(count) + 1.0}, index)
    bars.to_csv(path)
    return bars


def assert_same_bars(rows, expected):
    assert list(pd.to_datetime(rows.start, utc=True)) == list(
        pd.to_datetime(expected.index, utc=True)
    )
    np.testing.assert_allclose(rows[list(expected)], expected, rtol=1e-12)


@pytest.mark.parametrize("name", SAMPLES)
def test_each_vendors_download_gives_the_bars_of_its_right_values(name):
    folder = real_data("layouts")
    (path,) = (each for each in folder.glob(f"{name}.*") if ".expected" not in each.name)
    right = pd.read_csv(folder / f"{name}.expected.csv")
    layout = ["--layout", NO_HEADER[name]] if name in NO_HEADER else []
    window = [] if "start" in right else ["--window=1s"]
    done = cli("run", path, "--emit=bars", "--flush", *layout, *window)
    assert done.returncode == 0, done.stderr

    right.index = pd.to_datetime(right["start" if "start" in right else "time"], format="ISO8601")
    if "bid" in right:
        right = right.assign(price=(right.bid + right.ask) / 2, volume=1)
    if "price" in right:
        right = right.assign(**dict.fromkeys(CANDLE, right.price))
    expected = right.groupby(["symbol", right.index.floor("1s" if window else "5min")]).agg(FOLD)
    rows = frame(done.stdout).sort_values("symbol", kind="stable")
    assert_same_bars(rows, expected.droplevel("symbol"))
    symbols = expected.index.get_level_values("symbol")
    assert set(symbols) == {"X"} or list(rows.symbol) == list(symbols)


def test_bars_that_divide_five_minutes_are_made_into_such(tmp_path):
    bars = write_bars(tmp_path / "ACME.csv", "1min")
    done = cli("run", tmp_path / "ACME.csv", "--emit=bars")
    assert_same_bars(frame(done.stdout), bars.resample("5min").agg(FOLD))
    assert done.stderr.endswith("read as bars of 1min\n")


@pytest.mark.parametrize(("step", "first"), [("1h", "2024-03-04 09:30"), ("1D", "2024-03-04")])
def test_other_bars_keep_their_width_and_all_four_prices(tmp_path, step, first):
    bars = write_bars(tmp_path / "ACME.csv", step, first=first)
    done = cli("run", tmp_path / "ACME.csv", "--emit=bars", "--indicator=atr:14")
    rows = frame(done.stdout)
    assert_same_bars(rows, bars)
    assert list(rows.atr_14) == pytest.approx(
        list(talib.ATR(bars.high, bars.low, bars.close)), nan_ok=True
    )
    assert "no window was closed" not in done.stderr


def test_days_make_weeks(tmp_path):
    bars = write_bars(tmp_path / "ACME.csv", "1D", first="2024-03-04")
    rows = frame(cli("run", tmp_path / "ACME.csv", "--emit=bars", "--window=1w", "--flush").stdout)
    assert_same_bars(rows, bars.resample("W-MON", label="left", closed="left").agg(FOLD))


def test_a_price_column_keeps_a_file_of_bars_ticks(tmp_path):
    bars = write_bars(tmp_path / "ACME.csv", "1min")
    done = cli("run", tmp_path / "ACME.csv", "--emit=bars", "--price-column=low", "--flush")
    assert_same_bars(frame(done.stdout), bars.low.resample("5min").ohlc())
    assert done.stderr.endswith("read as ticks\n")


def test_quotes_give_bars_of_the_mid(tmp_path):
    bars = write_bars(tmp_path / "EUR.csv", "1min")
    bars[["low", "high"]].set_axis(["bid", "ask"], axis=1).to_csv(tmp_path / "EUR.csv")
    done = cli("run", tmp_path / "EUR.csv", "--emit=bars", "--flush")
    assert_same_bars(frame(done.stdout), ((bars.low + bars.high) / 2).resample("5min").ohlc())
    assert done.stderr.endswith("read as quotes\n")
    assert_refused(cli("run", tmp_path / "EUR.csv", "--literal"), 2, "--literal takes ticks")


@pytest.mark.parametrize(
    "hours", [["--hours=XNYS"], ["--hours=09:30-16:00", "--timezone=America/New_York"]]
)
def test_hours_start_bars_at_the_open_on_the_exchanges_clock(tmp_path, hours):
    bars = write_bars(tmp_path / "ACME.csv", "30min", count=24, first="2024-03-04 08:00")
    done = cli("run", tmp_path / "ACME.csv", "--emit=bars", "--window=1h", *hours)
    session = bars.between_time("09:30", "15:59").tz_localize("America/New_York")
    assert_same_bars(frame(done.stdout), session.resample("1h", offset="30min").agg(FOLD))
    assert "ACME,2024-03-04T09:30:00.000-05:00" in done.stdout
    assert "11 outside hours" in done.stderr
    kept = cli("run", tmp_path / "ACME.csv", "--emit=bars", *hours)
    assert_same_bars(frame(kept.stdout), session)


@pytest.mark.parametrize(
    ("rows", "call", "remedy"),
    [
        ("09:20,1 09:00,2 09:10,3", [], "--merge"),
        ("09:00,-1 09:10,-2 09:20,3", [], "--allow-nonpositive"),
        ("14:00Z,1 21:10Z,2 21:20Z,3", ["--hours=09:00-17:00"], "--timezone=America/New_York"),
    ],
)
def test_a_run_that_drops_most_rows_names_the_option_that_mends_it(tmp_path, rows, call, remedy):
    lines = (f"A,2024-03-04T{row}\n" for row in rows.split())
    (tmp_path / "ticks.csv").write_text("".join(["symbol,time,price\n", *lines]))
    call = ["run", tmp_path / "ticks.csv", "--emit=bars", "--flush", *call]
    last = cli(*call).stderr.splitlines()[-1]
    assert last.startswith("most rows were dropped") and remedy.partition("=")[0] in last
    mended = cli(*call, remedy)
    assert len(frame(mended.stdout)) == 3
    assert "dropped: nothing" in mended.stderr and "most rows" not in mended.stderr


def test_reorder_holds_its_ticks_from_one_run_of_a_checkpoint_to_the_next(tmp_path):
    files = {
        "a.csv": [("09:04:58", 10), ("09:05:00", 11)],
        "b.csv": [("09:04:59", 99), ("09:05:30", 12), ("09:11:00", 13)],
    }
    for name, ticks in files.items():
        rows = (f"A,2024-03-04T{time},{price}\n" for time, price in ticks)
        (tmp_path / name).write_text("".join(["symbol,time,price\n", *rows]))
    options = ["--reorder=5s", "--checkpoint=saved", "--emit=bars", "--output=bars.csv"]
    cli("run", "a.csv", *options, cwd=tmp_path)
    cli("run", "a.csv", "b.csv", *options, cwd=tmp_path)
    assert pd.read_csv(tmp_path / "bars.csv")[CANDLE].to_numpy().tolist() == [[10, 99, 10, 99]]
    cli("run", "a.csv", "b.csv", *options, "--flush", cwd=tmp_path)
    assert list(pd.read_csv(tmp_path / "bars.csv").close) == [99, 12, 13]


def test_append_keeps_the_rows_that_the_output_has(tmp_path):
    header, *rows = cli("run", SAMPLE).stdout.splitlines()
    for _ in range(2):
        cli("run", SAMPLE, "--output", tmp_path / "out.csv", "--append")
    assert (tmp_path / "out.csv").read_text().splitlines() == [header, *rows, *rows]
