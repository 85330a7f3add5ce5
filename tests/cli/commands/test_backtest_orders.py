"""The flags of `rxtrading backtest` for orders and portfolios, on small synthetic bars."""

import io
import random

import pandas as pd
import pytest

from tests.support import assert_refused, cli

pytestmark = pytest.mark.slow

A = """date,open,high,low,close
2024-02-28,100,102,98,100
2024-02-29,100,110,97,108
2024-03-01,110,125,104,120
2024-03-04,120,121,80,90
"""
B = """date,open,high,low,close
2024-02-28,50,50,50,50
2024-02-29,50,50,50,50
2024-03-01,40,40,40,40
2024-03-04,40,45,40,45
"""
STRATEGIES = """
from reactivex import compose, operators
from rxtrading import backtest, bars, portfolio

stopped = backtest(1, size=1000, stop=5)
piped = compose(operators.map(lambda bar: bar), stopped, operators.map(lambda row: row))
halves = portfolio(0.5, cash=1000)
minutes = compose(bars("1min", watermark="0s"), halves)
weeks = compose(bars("1w"), halves)

def made(distance=5):
    return backtest(1, size=1000, stop=distance)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name, text in {"A.csv": A, "B.csv": B, "mine.py": STRATEGIES}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def table(options, *more):
    done = cli("backtest", *options.split(), *more)
    assert done.returncode == 0, done.stderr
    assert "dropped: nothing" in done.stderr
    return pd.read_csv(io.StringIO(done.stdout))


def first_trade(options, *more):
    trade = table(f"A.csv --emit trades {options}", *more).iloc[0]
    return trade.entry_price, trade.exit_price, trade.fillna("open").reason


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--stop", "5"], (100, 95, "stop")),
        (["--stop", "0.02 * close"], (100, 98, "stop")),
        (["--stop", "range", "--indicator", "range=high - low"], (100, 96, "stop")),
        (["--stop", "2 * atr(1)"], (110, 84, "stop")),
        (["--stop", "atr:1"], (110, 97, "stop")),
        (["--take", "15"], (100, 115, "take")),
        (["--trail", "10"], (100, 115, "trail")),
        (["--limit", "low"], (98, 90, "open")),
        (["--trigger", "high + 1"], (103, 90, "open")),
    ],
)
def test_an_order_is_a_number_a_column_or_an_expression(options, expected):
    assert first_trade("--position 1", *options) == expected


def test_the_position_and_the_size_may_read_the_account():
    position = "hold(close > 0, account.bars_held >= 2)"
    options = "--position", position, "--size", "account.equity / 2000", "--cost-bps", "close / 10"
    trade = table("A.csv --emit trades --cash 1000", *options).iloc[0]
    # 5 units from 100 to 120, which cost 10 and then 12 hundredths of a percent.
    assert (trade.units, trade.exit_price, trade.costs) == pytest.approx((5, 120, 0.5 + 0.72))


@pytest.mark.parametrize("name", ["stopped", "piped", "made"])
def test_a_strategy_may_be_a_whole_backtest(name):
    assert first_trade(f"--strategy mine.py:{name}") == (100, 95, "stop")


@pytest.mark.parametrize(
    ("options", "pnl"),
    [
        ("--position 0.5 --cash 1000", 5 * -10 + 10 * -5),
        ("--strategy mine.py:halves", 5 * -10 + 10 * -5),
        ("--position 1 --cash 1000 --max-gross 0.5", 2.5 * -10 + 5 * -5),
        ("--position 0.5 --cash 1000 --lot 4", 4 * -10 + 8 * -5),
        ("--position 0.5 --cash 1000 --rebalance 1mo", 500 / 110 * -20 + 500 / 40 * 5),
        # Shorts of 540 and 500 for a day, and of 600 and 400 for three, at 0.1% a day.
        ("--position -0.5 --cash 1000 --borrow-bps 3650", 100 - 1.04 - 3),
        ("--strategy mine.py:weeks", 500 / 120 * -30 + 500 / 40 * 5),
    ],
)
def test_a_portfolio_takes_a_file_for_each_symbol(options, pnl):
    stats = table(f"A.csv B.csv --symbol-from-file {options}").iloc[0]
    assert (stats.pnl, stats.capital) == pytest.approx((pnl, 1000))


def test_a_portfolio_takes_a_file_in_any_order():
    frames = (pd.read_csv(f"{name}.csv").assign(symbol=name) for name in "AB")
    pd.concat(frames).sample(frac=1, random_state=1).to_csv("both.csv", index=False)
    equity = table("both.csv --position 0.5 --cash 1000 --emit equity").equity
    assert list(equity) == [1000, 1040, 1000, 900]


@pytest.fixture
def ticks():
    """Shuffled trades of two sessions, in which B has long gaps."""
    rng = random.Random(3)
    rows = [
        (name, pd.Timestamp(f"2024-03-0{day} 09:30") + pd.Timedelta(seconds=second), price)
        for day in (4, 5)
        for name, step in (("A", 20), ("B", 590))
        for second in range(0, 1800, step)
        for price in [rng.randint(90, 110)]
    ]
    frame = pd.DataFrame(rows, columns=["symbol", "time", "price"])
    frame.sample(frac=1, random_state=1).to_csv("ticks.csv", index=False)
    return frame


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ("--position 0.5 --cash 1000", "5min"),
        ("--position 0.5 --cash 1000 --reorder 1s", "5min"),
        ("--strategy mine.py:halves --window 2min", "2min"),
        ("--strategy mine.py:minutes", "1min"),
    ],
)
def test_a_portfolio_of_ticks_is_that_of_the_bars_that_pandas_makes(options, width, ticks):
    bars = ticks.groupby(["symbol", ticks.time.dt.floor(width)]).price.ohlc()
    bars.to_csv("bars.csv")
    of_bars = table(f"bars.csv --strategy mine.py:halves --window {width} --emit equity")
    assert of_bars.equity.nunique() > 10
    assert table(f"ticks.csv {options} --emit equity").equals(of_bars)


def test_flat_at_close_goes_by_the_hours(ticks):
    options = "ticks.csv --symbols A --position 1 --cash 1000 --flat-at-close --emit trades"
    trades = table(options, "--hours", "09:30-10:00")
    closes = ticks[ticks.symbol == "A"].groupby(ticks.time.dt.date).price.last()
    assert (list(trades.reason), list(trades.exit_price)) == (["close"] * 2, list(closes))
    assert_refused(cli("backtest", *options.split()), 2, "needs trading hours: give --hours,")


@pytest.mark.parametrize(
    "options", ["A.csv --benchmark B.csv", "A.csv B.csv --symbol-from-file --benchmark B"]
)
def test_a_benchmark_is_a_file_or_a_symbol_of_the_run(options):
    options += " --cash 1000 --position symbol=='A'"
    assert list(table(f"{options} --emit equity").benchmark) == [1000, 1000, 800, 900]
    own, other = (pd.Series(it).pct_change() for it in ([100, 108, 120, 90], [50, 50, 40, 45]))
    assert table(options).beta[0] == pytest.approx(own.cov(other) / other.var())


def test_a_benchmark_with_no_close_is_not_told_of_a_flag_that_holds_for_all_files(tmp_path):
    (index := tmp_path / "index.csv").write_text("Date,SP500\n2024-03-04,5130\n")
    done = cli("backtest", "A.csv", "--benchmark", str(index))
    assert_refused(done, 1, "name the benchmark's column of prices close")


def test_a_flag_that_can_have_no_effect_is_not_passed_over():
    done = cli("backtest", "A.csv", "--strategy", "mine.py:weeks", "--indicator", "rsi")
    assert_refused(done, 2, "--indicator does not go with mine.py:weeks")
    done = cli("backtest", "A.csv", "--emit=trades", "--benchmark=A", "--days-per-year=1")
    assert "--benchmark shows only" in done.stderr
    assert "--days-per-year shows only" in done.stderr


def test_a_benchmark_is_not_written_over_and_must_be_there():
    done = cli("backtest", "A.csv", "--benchmark", "B.csv", "--output", "B.csv")
    assert_refused(done, 2, "also an input")
    done = cli("backtest", "A.csv", "--benchmark", "SPY")
    assert done.returncode == 2
    assert done.stderr.endswith("name one of those, or a file of prices\n")
