"""`rxtrading backtest`."""

import io
import json

import pandas as pd
import pytest

from rxtrading import Bar
from tests.backtesting.plain_backtest import plain_rows, plain_stats
from tests.operators.replays import pandas_bars, real_trades
from tests.support import SAMPLE, assert_refused, cli, us_trades

BARS = SAMPLE.parent / "bars"
WORKED = """date,open,high,low,close
2024-03-01,100,100,100,100
2024-03-02,100,110,100,110
2024-03-03,120,130,120,130
2024-03-04,125,125,90,90
"""
STRATEGIES = """
from reactivex import compose
from rxtrading import *
from rxtrading.indicators import close, combine, field

cheap = (close >= 100) & (close < 120)
failing = combine(lambda price: [][int(price)], close)
traded = backtest(1)
dearest = compose(
    across_symbols("close", place="rank"), with_indicators(position=field("place") == 1)
)

def below(level=120):
    return (close >= 100) & (close < level)

def needs(fast, slow):
    return 1

def through_pandas(bars):
    frame = to_frame(bars)
    frame = frame.assign(position=(frame.close < 120) * 1).drop(columns=["end", "time"])
    return read_bars(frame, keep=["position"])

def no_stream(bars):
    return [1]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "A.csv").write_text(WORKED)
    (tmp_path / "mine.py").write_text(STRATEGIES)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def worked(*options, strategy="cheap"):
    terms = f"A.csv --strategy mine.py:{strategy} --size 1000 --cost-bps 10"
    done = cli("backtest", *terms.split(), *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_with_no_strategy_it_tells_what_the_crossovers_of_the_real_trades_earned():
    closed = pandas_bars(real_trades(2), 300 * 10**9)
    given, above = [], []
    for _, own in closed.groupby("symbol"):
        means, closes = {}, own.close.tolist()
        for count, close in enumerate(closes, 1):
            for period in 38, 100:
                if count == period:
                    means[period] = sum(closes[:period]) / period
                elif count > period:
                    means[period] += 2 / (1 + period) * (close - means[period])
            above.append(means[38] > means[100] if count >= 100 else None)
        given += map(Bar._make, own.assign(time=own.end)[list(Bar._fields)].to_numpy())
    expected = plain_stats(plain_rows(given, above, cost_bps=2), 40_000)
    done = cli("backtest", *us_trades()[:2], "--cost-bps", 2, "--format", "jsonl")
    assert expected["trades"] > 0
    assert json.loads(done.stdout) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("strategy", ["cheap", "below", "through_pandas"])
def test_the_stats_are_one_row_with_nothing_where_there_is_no_ratio(strategy):
    header, row = (line.split(",") for line in worked(strategy=strategy).splitlines())
    assert header[:6] == ["pnl", "costs", "total_return", "sharpe", "sortino", "max_drawdown"]
    expected = {"pnl": "247.75", "trades": "1", "profit_factor": "", "capital": "1000.0"}
    assert expected.items() <= dict(zip(header, row, strict=True)).items()


def test_it_emits_the_trades_or_the_equity_and_writes_a_report(folder):
    assert worked("--emit", "trades", "--report", "page.html").splitlines()[1] == (
        "A,long,closed,2024-03-02T00:00:00.000,2024-03-04T00:00:00.000,100.0,125.0,10.0,2.25,247.75"
        ",signal"
    )
    assert "<dd>247.75</dd>" in (folder / "page.html").read_text("utf-8")
    options = "--emit equity --capital 5000 --fill close --timezone Asia/Tokyo"
    equity = pd.read_csv(io.StringIO(worked(*options.split())))
    assert list(equity.equity) == pytest.approx([4999, 5099, 5297.7, 5297.7])
    assert equity.time[0] == "2024-03-01T00:00:00.000+09:00"


def test_a_file_of_closes_names_the_fill_that_trades_it(folder):
    (folder / "A.csv").write_text("date,close\n2024-03-01,100\n2024-03-02,110\n2024-03-03,130\n")
    assert_refused(cli("backtest", "A.csv"), 1, "--fill close")
    assert json.loads(worked("--fill", "close", "--format", "jsonl"))["pnl"] == pytest.approx(297.7)


def test_runs_can_be_added_to_one_file(folder):
    for cost in 10, 20:
        worked("--cost-bps", cost, "--output", "runs.csv", "--append")
    assert list(pd.read_csv(folder / "runs.csv").pnl) == [247.75, 245.5]


def test_a_strategy_may_look_across_symbols():
    options = "--symbol-from-file --merge --strategy mine.py:dearest --fill close --format jsonl"
    assert json.loads(cli("backtest", BARS, *options.split()).stdout)["exposure"] == 1 / 6


def test_a_run_that_never_trades_says_why_and_has_its_header():
    done = cli("backtest", "A.csv", "--emit", "trades")
    assert done.stdout.splitlines() == [
        "symbol,side,status,start,end,entry_price,exit_price,units,costs,pnl,reason"
    ]
    assert "nothing was ever held: the slow EMA needs 100 bars" in done.stderr


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        ("--cost-bps -1", 2, "--cost-bps must be a finite number of at least 0"),
        ("--fast 100 --slow 38", 2, "must be shorter"),
        ("--report page.pdf", 2, "--report must end in .html"),
        ("--report nowhere/page.html", 1, "no folder nowhere"),
        ("--output A.csv", 2, "also an input"),
        ("--strategy mine.py:cheap --output mine.py", 2, "also an input"),
        ("--strategy mine.py:needs", 2, "must name a position"),
        ("--strategy mine.py:no_stream", 2, "adds the field position"),
        ("--strategy mine.py:traded --size 10000", 2, "--size does not go with mine.py:traded"),
        ("--strategy mine.py:traded --cash 5", 2, "--cash does not go with mine.py:traded"),
        ("--strategy mine.py:cheap --fast 38", 2, "--fast is for the default strategy"),
        ("--position 1 --ema-start mean", 2, "does not go with --position"),
        ("--max-gross 2", 2, "--max-gross is for a portfolio"),
        ("--rebalance 1mo", 2, "add --cash"),
        ("--borrow-bps 0", 2, "add --cash"),
        ("--cash 0", 2, "--cash must be a finite number above zero"),
        ("--cash 9 --rebalance often", 2, "--rebalance must be a period"),
        ("--cash 9 --capital 5", 2, "drop --capital, and give --cash 5"),
        ("--capital 0", 2, "--capital must be"),
        ("--size close", 2, "give --capital, or give --cash"),
        ("--size account.equity", 2, "give --cash"),
        ("--limit close --trigger close", 2, "--limit or --trigger, not both"),
        ("--limit close --fill close", 2, "drop --fill close"),
        ("--flat-at-close", 2, "--flat-at-close needs bars that are shorter"),
        ("--stop close<9", 2, "--stop is a distance"),
        ("--take 5%", 2, "--take: cannot read '5%'"),
        ("--trail spread", 2, "named 'spread'"),
        ("--strategy mine.py:failing", 1, "mine.py, line 7"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(args, status, cause, folder):
    assert_refused(cli("backtest", "A.csv", *args.split()), status, cause)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "A.csv": WORKED,
        "mine.py": STRATEGIES,
    }


@pytest.mark.parametrize("files", ["*.csv", "."])
def test_a_file_that_a_pattern_or_a_folder_stands_for_is_not_written_over(files, folder):
    (folder / "mine.py").unlink()
    assert_refused(cli("backtest", files, "--output", "A.csv"), 2, "also an input")
    assert (folder / "A.csv").read_text() == WORKED


def test_to_find_no_bar_is_an_error():
    done = cli("backtest", SAMPLE, "--symbols", "NONE")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no bar of 'NONE'" in done.stderr
