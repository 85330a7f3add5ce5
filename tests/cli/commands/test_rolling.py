import numpy as np
import pandas as pd
import pytest

from tests.support import assert_refused, cli, us_trades

pytestmark = pytest.mark.slow

HEADER = "symbol,time,price\n"


def test_a_real_day_agrees_with_pandas(tmp_path):
    day, output = us_trades()[0], tmp_path / "rolling.csv"
    assert cli("rolling", day, "--size", 50, "--output", output).returncode == 0
    trades, ours = pd.read_csv(day), pd.read_csv(output)
    prices = trades.groupby("symbol").price
    expected = prices.transform(lambda each: each.rolling(50, min_periods=1).mean())
    assert list(ours) == ["symbol", "time", "price", "average", "difference"]
    assert ours[["symbol", "time", "price"]].equals(trades[["symbol", "time", "price"]])
    np.testing.assert_allclose(ours.average, expected, rtol=1e-12)
    np.testing.assert_allclose(ours.difference, trades.price - expected, atol=1e-9)


def test_a_bad_price_is_left_out_and_shown_in_the_closing_counts():
    ticks = HEADER + "".join(f"A,2024-01-02T09:30:00,{price}\n" for price in (4, 0, 6))
    done = cli("rolling", "-", "--size", 2, input=ticks)
    assert done.stdout.splitlines()[1:] == [
        "A,2024-01-02T09:30:00.000,4.0,4.0,0.0",
        "A,2024-01-02T09:30:00.000,6.0,5.0,1.0",
    ]
    assert "1 bad price" in done.stderr


def test_a_checkpoint_carries_the_prices_on_to_the_next_file(tmp_path):
    first, second, output = (tmp_path / name for name in ("1.csv", "2.csv", "out.csv"))
    first.write_text(f"{HEADER}A,2024-01-02T09:30:00,4\n")
    second.write_text(f"{HEADER}A,2024-01-03T09:30:00,6\n")
    options = ["--size", 2, "--checkpoint", tmp_path / "state", "--output", output]
    assert cli("rolling", first, *options).returncode == 0
    assert cli("rolling", first, second, *options).returncode == 0
    assert pd.read_csv(output).average.tolist() == [4, 5]


def test_input_without_prices_is_said_to_have_none():
    done = cli("rolling", "-", "--size", 2, input=HEADER)
    assert (done.returncode, "found no prices" in done.stderr) == (0, True)


def test_a_size_of_zero_is_a_wrong_call():
    done = cli("rolling", "-", "--size", 0, input=HEADER)
    assert (done.returncode, "size must be" in done.stderr) == (2, True)


def test_bars_that_run_newest_first_are_averaged_by_their_closes_in_time_order(tmp_path):
    days = (f"2024-03-0{day},1,9,1,{close}\n" for day, close in ((6, 8), (5, 4), (4, 2)))
    (tmp_path / "A.csv").write_text("".join(["date,open,high,low,close\n", *days]))
    assert cli("rolling", tmp_path / "A.csv", "--size", 2).stdout.splitlines()[1:] == [
        "A,2024-03-05T00:00:00.000,2.0,2.0,0.0",
        "A,2024-03-06T00:00:00.000,4.0,3.0,1.0",
        "A,2024-03-07T00:00:00.000,8.0,6.0,2.0",
    ]


def test_quotes_need_a_side(tmp_path):
    (tmp_path / "A.csv").write_text("time,bid,ask\n2024-03-04T09:00,1,2\n")
    call = "rolling", tmp_path / "A.csv", "--size", 2
    assert_refused(cli(*call), 2, "--price-column bid")
    assert cli(*call, "--price-column", "bid").stdout.endswith(",1.0,1.0,0.0\n")
