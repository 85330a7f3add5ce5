"""`run --spark`, against the expected files and against `run` in one process."""

import csv
import io
import os
import re
import signal
import subprocess
from itertools import pairwise

import pandas as pd
import pytest

from tests.io.sinks.receiver import receiver
from tests.plain_loop import MINUTE, untidy_ticks
from tests.services import CLUSTER, by_symbol, free_port, wait_until
from tests.support import (
    ROOT,
    RXTRADING,
    SAMPLE,
    assert_refused,
    cli,
    environment,
    real_data,
)

pytestmark = [
    pytest.mark.spark,
    pytest.mark.filterwarnings("ignore::FutureWarning:pyspark"),
    pytest.mark.usefixtures("with_spark"),
]

STRATEGY = """
from typing import NamedTuple
from reactivex import compose, operators
from rxtrading import *
from rxtrading.indicators import close, sma
from beside_it import LENGTH, peak

class Gain(NamedTuple):
    symbol: str
    time: int
    pnl: float

traded = compose(
    bars("5min", flush=True),
    with_indicators(drawdown=1 - close / peak()),
    backtest(close > sma(LENGTH), cost_bps=2),
)
gains = compose(traded, operators.map(lambda row: Gain(row.symbol, row.time, row.pnl)))
averaged = with_indicators(mean=sma(LENGTH))
ranked = compose(bars(watermark="0s"), across_symbols("close", place="rank"))
broken = compose(bars(), operators.map(lambda bar: bar.colse))

from rxtrading import portfolio
from rxtrading.indicators import account, atr, hold

timed = hold(close > sma(LENGTH), account.bars_held >= 9)
orders = backtest(timed, stop=atr(5), take=3 * atr(5), trail=2 * atr(5), flat_at_close=True)
stopped = compose(bars("5min", hours="09:30-16:00", flush=True), orders)
shared = compose(bars(), portfolio(timed))
"""
BESIDE_IT = """
from rxtrading import indicator

LENGTH = 3

@indicator(start=0.0)
def peak(highest, price):
    highest = max(highest, price)
    return highest, highest
"""


@pytest.fixture
def strategy(tmp_path):
    """Two files in a folder that no executor imports from."""
    (tmp_path / "beside_it.py").write_text(BESIDE_IT)
    (tmp_path / "strategy.py").write_text(STRATEGY)
    return tmp_path / "strategy.py"


@pytest.fixture
def same_on_spark(spark):
    """Gives the rows, once they and the closing counts are found equal to one process's."""

    def figures(done):
        return re.sub(r" in [\d.]+ s;", ";", done.stderr.splitlines()[-1])

    def compare(*args):
        alone, sharded = cli("run", *args), cli("run", *args, "--spark", CLUSTER)
        assert (sharded.returncode, alone.returncode) == (0, 0), sharded.stderr
        assert sharded.stdout == alone.stdout
        assert figures(sharded) == figures(alone)
        return list(csv.DictReader(alone.stdout.splitlines()))

    return compare


@pytest.fixture
def untidy_files(tmp_path):
    """Synthetic ticks of 300 symbols, in files whose names run against their order."""
    ticks = pd.DataFrame(untidy_ticks(2, count=9000, symbols=300, step=MINUTE // 300))
    paths = [tmp_path / name for name in ("c.csv", "b.csv.gz", "a.csv")]
    for place, path in enumerate(paths):
        ticks[3000 * place : 3000 * (place + 1)].to_csv(path, index=False)
    return paths


def test_the_output_is_exact_after_the_whole_job_is_killed(spark, thinned_trades, tmp_path):
    output, folder = tmp_path / "signals.csv", tmp_path / "checkpoint"
    options = ["--spark", CLUSTER, "--checkpoint", folder, "--output", output, "--challenge"]
    command = [*RXTRADING, "run", *thinned_trades, *options]
    env = environment(TMPDIR=str(tmp_path), SPARK_LOCAL_DIRS=str(tmp_path))
    with subprocess.Popen(command, env=env, start_new_session=True) as job:
        try:
            wait_until(lambda: job.poll() or (folder / "spark/commits/0").exists(), seconds=600)
        finally:
            os.killpg(job.pid, signal.SIGKILL)  # the command, Spark's driver and its executors
    expected = real_data("us-trades", "expected-signals.csv").read_text()
    assert 1 < len(output.read_text().splitlines()) < len(expected.splitlines())

    resumed = cli("run", *thinned_trades, *options)
    assert output.read_text() == expected
    read = int(resumed.stderr.split()[0].replace(",", ""))
    days = [len(pd.read_csv(path, usecols=[0])) for path in thinned_trades]
    assert read in {sum(days[done:]) for done in range(1, 5)}  # whole files, and not the first

    again = cli("run", *thinned_trades, *options)
    assert (again.returncode, again.stderr.partition(" in ")[0]) == (0, "0 events")
    assert_refused(cli("run", *thinned_trades[1:], *options), 1, "give the same files")
    assert_refused(cli("run", *thinned_trades, *options, "--fast", 9), 1, "another pipeline")
    assert output.read_text() == expected


def test_bars_come_in_the_order_and_with_the_counts_of_one_process(same_on_spark, untidy_files):
    rows = same_on_spark(*untidy_files, "--emit", "bars", "--flush", "--indicator", "rsi:3")
    assert len(rows) > 1000


@pytest.mark.parametrize("saved", [False, True])
def test_symbols_that_trade_once_a_day_give_the_rows_of_one_process(spark, saved, tmp_path):
    """Each tick is a day ahead of all in its shard, and only the other shards confirm it."""
    for day in range(2, 7):
        rows = (f"{symbol},2026-03-0{day} 09:3{at},{day}\n" for at, symbol in enumerate("DCBA"))
        (tmp_path / f"{day}.csv").write_text("".join(["symbol,time,price\n", *rows]))
    paths = sorted(tmp_path.iterdir())
    alone, sharded = (
        cli("run", *paths, "--emit=bars", *more, *["--checkpoint", tmp_path / name] * saved)
        for name, more in (("alone", []), ("sharded", ["--spark", CLUSTER]))
    )
    assert sharded.stdout == alone.stdout
    assert len(alone.stdout.splitlines()) == 1 + 4 * (5 - saved)
    assert sharded.stderr.partition(" s;")[2] == alone.stderr.partition(" s;")[2]


def test_ticks_that_reorder_holds_at_the_end_are_not_lost(spark, untidy_files):
    call = ["run", *untidy_files[:2], "--emit", "bars", "--reorder", "10min"]
    alone, sharded = (
        by_symbol(csv.DictReader(cli(*call, *more).stdout.splitlines()))
        for more in ([], ["--spark", CLUSTER])
    )
    assert alone and sharded == alone


@pytest.mark.parametrize(
    ("name", "cuts"),
    [("traded", [0, 900, 1900, None]), ("stopped", [0, 900, 1900, None]), ("gains", [0, None])],
)
def test_a_users_backtest_is_shipped_and_gives_the_same_rows(
    same_on_spark, strategy, name, cuts, tmp_path
):
    """Three files are two micro-batches, so the accounts go through the state store."""
    header, *lines = SAMPLE.read_text().splitlines(keepends=True)
    paths = [tmp_path / f"{at}.csv" for at in range(len(cuts) - 1)]
    for path, (first, end) in zip(paths, pairwise(cuts), strict=True):
        path.write_text("".join([header, *lines[first:end]]))
    with receiver() as hook:
        rows = same_on_spark(*paths, "--query", f"{strategy}:{name}", "--post", hook.url)
    assert sum(float(row["pnl"]) != 0 for row in rows) > 300
    assert hook.taken == hook.taken[: len(rows)] * 2


def test_files_of_bars_with_gaps_give_the_same_longer_bars(same_on_spark, tmp_path):
    bars = pd.read_csv(io.StringIO(cli("run", SAMPLE, "--emit=bars", "--window=1min").stdout))
    for symbol, its in bars.iloc[:, :7].groupby("symbol"):
        its.drop(columns="symbol").to_csv(tmp_path / f"{symbol}.csv", index=False)
    options = ["--symbol-from-file", "--merge", "--emit=bars", "--window=1h", "--hours=XNYS"]
    assert len(same_on_spark(tmp_path, *options, "--indicator=atr:3")) > 50
    assert len(same_on_spark(tmp_path, *options[:2], "--fast=2", "--slow=3")) > 100


def test_a_file_of_ticks_that_goes_back_is_refused(spark, tmp_path):
    for name, day in ("a.csv", 5), ("b.csv", 4):
        rows = (f"A,2024-03-0{day} 09:3{minute},1\n" for minute in range(4))
        (tmp_path / name).write_text("".join(["symbol,time,price\n", *rows]))
    assert_refused(cli("run", tmp_path, "--spark", CLUSTER), 1, "--merge")


def test_a_bar_that_two_files_have_is_refused(spark, tmp_path):
    for name, days in ("a.csv", (4, 5)), ("b.csv", (5, 6)):
        rows = (f"A,2024-03-0{day},1,1,1,1\n" for day in days)
        (tmp_path / name).write_text("".join(["symbol,date,open,high,low,close\n", *rows]))
    assert_refused(cli("run", tmp_path, "--spark", CLUSTER), 1, "is there twice")


def test_quotes_and_kept_columns_come_through_as_they_are(same_on_spark, strategy, tmp_path):
    header = "symbol,time,bid,ask,price,id,Venue.Name,late\n"
    files = {
        "a.csv": "A,2024-03-04 09:00,1,2,5,12345678901234567,X,true\nB,2024-03-04 09:00,3,4,6,,,\n",
        "b.csv": "A,2024-03-04 09:01,,3,7,1,Y,false\nA,2024-03-04 09:06,2,3,8,2,Y,true\n",
    }
    for name, rows in files.items():
        (tmp_path / name).write_text(header + rows)
    paths = [tmp_path / name for name in files]
    bar, *_ = same_on_spark(*paths, "--read-as=quotes", "--emit=bars")
    assert (bar["open"], bar["close"]) == ("1.5", "2.0")
    rows = same_on_spark(*paths, "--keep=id,Venue.Name,late", "--query", f"{strategy}:averaged")
    assert [row["id"] for row in rows] == ["12345678901234567", "", "1", "2"]


def test_what_fails_on_an_executor_is_one_line_with_its_place(spark, strategy, tmp_path):
    path, on_spark = tmp_path / "ticks.csv", ["--spark", CLUSTER]
    path.write_text("symbol,time,price\nIBM,2013-10-07T09:30:00,1\nIBM,soon,2\n")
    done = cli("run", path, *on_spark)
    assert_refused(done, 1, f"{path}, line 3")
    assert "soon" in done.stderr

    path.write_text("symbol,time,price\nIBM,2013-10-07T09:30:00,1\nIBM,2013-10-07T09:40:00,2\n")
    done = cli("run", path, "--query", f"{strategy}:broken", *on_spark)
    assert_refused(done, 1, "strategy.py, line 21, `broken = ")
    assert_refused(cli("run", path, "--emit=bars", "--indicator=obv", *on_spark), 1, "reads volume")


@pytest.mark.parametrize(
    ("name", "reason"),
    [("ranked", "Spark runs each symbol apart"), ("shared", "portfolio shares one account")],
)
def test_a_users_query_that_looks_across_symbols_is_refused(strategy, name, reason):
    done = cli("run", SAMPLE, "--query", f"{strategy}:{name}", "--spark", "local")
    assert_refused(done, 2, reason)


@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        ([SAMPLE, "--spark", "lcoal"], 1, "cannot start Spark on lcoal: Master must"),
        ([SAMPLE, "--spark", "local", "--watermark", "1min"], 2, "watch all symbols at once"),
        (["-", "--spark", "local"], 2, "executors read the files"),
        ([SAMPLE, "--spark", "local", "--follow"], 2, "--follow does not go with --spark"),
        (["absent.csv", "--spark", "local"], 1, "absent.csv"),
    ],
)
def test_a_wrong_call_is_one_line(call, status, reason):
    done = cli("run", *call, process="lcoal" in call)  # which starts a Java of its own
    assert done.returncode == status
    (line,) = done.stderr.splitlines()
    assert reason in line


def test_a_master_that_does_not_answer_is_one_line_with_its_address():
    master = f"spark://127.0.0.1:{free_port()}"
    done = cli("run", SAMPLE, "--spark", master, env=environment(SPARK_LOCAL_IP="127.0.0.1"))
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert master in line and "does not answer" in line


def test_a_missing_java_says_what_to_install():
    done = cli("run", SAMPLE, "--spark", "local", env=environment(PATH="", JAVA_HOME=""))
    assert done.returncode == 1
    assert "needs Java 17" in done.stderr


def test_a_missing_extra_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['pyspark'] = None")
    env = environment(PYTHONPATH=f"{tmp_path}{os.pathsep}{ROOT}")
    done = cli("run", SAMPLE, "--spark", "local", env=env)
    assert done.returncode == 1
    assert 'pip install ".[spark]"' in done.stderr
