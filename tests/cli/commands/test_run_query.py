"""`run --query`. Kafka and Spark have theirs beside their other tests."""

import json
import re
import sys
from textwrap import dedent
from urllib.request import urlopen

import pandas as pd
import pytest
import talib

from tests.cli.commands.test_run import frame
from tests.io.sinks.receiver import receiver
from tests.services import free_port
from tests.support import SAMPLE, assert_refused, cli, started, wait_until

HEAD = """\
from reactivex import compose, operators
from rxtrading import *
from rxtrading.indicators import *
"""
HOURLY = 'query = compose(bars("1h"), with_indicators(r=rsi(5)))'


@pytest.fixture
def run(tmp_path):
    """Runs the `query` of mine.py, whose line 4 is the first of `code`."""

    def call(code, *args, files=(SAMPLE,), name="mine.py:query"):
        (tmp_path / "mine.py").write_text(HEAD + dedent(code))
        return cli("run", *files, "--query", name, *args, cwd=tmp_path)

    return call


@pytest.mark.parametrize("name", ["mine.py:query", "mine:query", "./mine.py:as_function"])
def test_its_rows_are_those_of_pandas_and_ta_lib(run, name):
    code = f"{HOURLY}\ndef as_function(ticks):\n    return ticks.pipe(query)"
    done = run(code, "--symbols", "BOLT", name=name)
    ticks = pd.read_csv(SAMPLE, parse_dates=["time"]).query("symbol == 'BOLT'").set_index("time")
    closes = ticks.price.resample("1h").last().dropna()
    rows = frame(done.stdout)
    assert list(pd.to_datetime(rows.start)) == list(closes.index)
    assert list(rows.r) == pytest.approx(talib.RSI(closes.to_numpy(), 5), nan_ok=True)
    assert "2,826 events" in done.stderr
    assert "mine" not in sys.modules


def test_every_format_and_a_webhook_get_the_same_rows(run, tmp_path, monkeypatch):
    expected = frame(run(HOURLY).stdout).r
    with receiver() as hook:
        monkeypatch.setenv("HOOK", hook.url)
        lines = run(HOURLY, "--format", "jsonl", "--post", "env:HOOK").stdout.splitlines()
    run(HOURLY, "--output", "rows.parquet")
    run(HOURLY, "--output", "rows.csv.gz")
    for found in (
        pd.DataFrame(map(json.loads, lines)),
        pd.DataFrame(hook.taken),
        pd.read_parquet(tmp_path / "rows.parquet"),
        pd.read_csv(tmp_path / "rows.csv.gz"),
    ):
        pd.testing.assert_series_equal(found.r, expected)
    assert run(HOURLY, "--format", "table").stdout.split()[9] == "r"


def test_with_no_rows_it_still_has_its_columns(run):
    header = run(HOURLY.replace('"1h"', '"1mo", flush=False')).stdout
    assert header == "symbol,start,open,high,low,close,volume,end,time,r\n"


def test_it_imports_what_lies_beside_it_and_may_have_a_librarys_name(tmp_path):
    (tmp_path / "settings_of_mine.py").write_text('WIDTH = "1d"')
    code = "from settings_of_mine import WIDTH\nquery = bars(WIDTH)"
    (tmp_path / "signal.py").write_text(HEAD + code)
    done = cli("run", SAMPLE, "--query", f"{tmp_path / 'signal.py'}:query")
    ticks = pd.read_csv(SAMPLE)
    assert len(frame(done.stdout)) == ticks.groupby([ticks.symbol, ticks.time.str[:10]]).ngroups


def test_it_resumes_from_a_checkpoint_unless_its_code_has_changed(run, tmp_path):
    code = """
        @indicator(start=0.0)
        def total(so_far, price):
            return so_far + price, so_far + price
        query = compose(bars("1h"), with_indicators(t=total()))
    """
    header, *lines = SAMPLE.read_text().splitlines(keepends=True)
    for name, part in ("a.csv", lines[:1500]), ("b.csv", lines[1500:]):
        (tmp_path / name).write_text("".join([header, *part]))
    options = ["--checkpoint", "saved", "--output", "rows.csv"]
    run(code, *options, files=["a.csv"])
    changed = run(code.replace("+ price", "- price"), *options, files=["a.csv", "b.csv"])
    assert_refused(changed, 1, "another pipeline")
    assert run(code, *options, files=["a.csv", "b.csv"]).stderr.startswith("1,326 events")
    assert (tmp_path / "rows.csv").read_text() == run(code, "--checkpoint", "unbroken").stdout


def test_the_run_waits_for_a_stock_operator_that_works_on_another_thread(run):
    assert (
        run(f"{HOURLY}\nquery = compose(query, operators.delay(0.2))").stdout == run(HOURLY).stdout
    )


def test_it_follows_a_file_as_it_grows_and_serves_its_metrics(tmp_path):
    (tmp_path / "mine.py").write_text(HEAD + 'query = bars("1min")')
    ticks, port = tmp_path / "ticks.csv", free_port()
    ticks.write_text("symbol,time,price\nA,2024-03-04 09:00,1\nA,2024-03-04 09:01,2\n")
    call = ["run", ticks, "--query", "mine.py:query", "--follow", "--metrics-port", port]
    with started(*call, cwd=tmp_path) as process:
        process.stdout.readline()
        assert process.stdout.readline().startswith("A,2024-03-04T09:00:00.000,1.0")
        with ticks.open("a") as file:
            file.write("A,2024-03-04 09:02,3\n")
        assert process.stdout.readline().startswith("A,2024-03-04T09:01:00.000,2.0")
        address = f"http://127.0.0.1:{port}/metrics"
        wait_until(lambda: re.search(rb"^\S*bars\S* 2\.0$", urlopen(address).read(), re.M))
        process.terminate()
        assert process.wait(60) == 143


@pytest.mark.slow
def test_a_followed_file_gives_each_row_once_and_under_one_id_across_a_kill(tmp_path):
    def add(*minutes):
        with ticks.open("a") as file:
            file.writelines(f"A,2024-03-04 09:0{minute},{2**minute}\n" for minute in minutes)

    def follow(rows):
        """Saves only at its start and end, so a kill loses all progress."""
        options = ["--checkpoint=saved", "--checkpoint-every=1h", "--output=rows.csv"]
        call = ["run", ticks, "--query=mine.py:query", "--follow", "--post", hook.url, *options]
        with started(*call, cwd=tmp_path) as process:
            wait_until(lambda: len(hook.taken) == rows or process.poll() is not None)
            if rows > 2:
                process.terminate()
                assert process.wait(60) == 143
                assert "SECRET" not in process.stderr.read()

    query = 'query = compose(bars("1min"), with_indicators(mean=sma(2)))'
    (tmp_path / "mine.py").write_text(HEAD + query)
    ticks = tmp_path / "ticks.csv"
    ticks.write_text("symbol,time,price\n")
    with receiver() as hook:
        for minutes, rows in ((0, 1, 2), 2), ((3,), 5), ((4, 5), 7):
            add(*minutes)
            follow(rows)
    assert hook.taken[:2] == hook.taken[2:4]
    means = list({row["id"]: row["mean"] for row in hook.taken}.values())
    assert means == [None, 1.5, 3, 6, 12]
    assert list(pd.read_csv(tmp_path / "rows.csv")["mean"][1:]) == means[1:]


STEP = """\
@indicator(start=0.0)
def broken(state, price):
    return state, price / (state - state)
query = compose(bars(), with_indicators(b=broken()))
"""
HELPER = """\
def helper(bar):
    return bar.colse
query = compose(bars(), operators.map(lambda bar: helper(bar)))
"""


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("query = (", 1, "mine.py, line 4, `query = (`: SyntaxError"),
        ("\nquery = nope", 1, "mine.py, line 5, `query = nope`: NameError: name 'nope'"),
        ("import absent_module", 1, "mine.py, line 4, `import absent_module`: ModuleNotFound"),
        ('query = bars("5")', 2, 'mine.py, line 4, `query = bars("5")`: window must be'),
        ("def query(ticks):\n    return ticks.pipe(bars)", 2, "mine.py, line 5, `return ticks"),
        (STEP, 1, "mine.py, line 6, `return state, price / (state - state)`: broken"),
        (HELPER, 1, "line 5, `return bar.colse`: AttributeError"),
        (HELPER, 1, "called from mine.py, line 6"),
        ('query = operators.pluck_attr("nope")', 1, "mine.py:query failed: AttributeError"),
        ("other = bars()", 2, "mine.py has no 'query': it defines other"),
        ("query = rsi(14)", 2, "an indicator is not an operator"),
        ("query = 5", 2, "--query needs an operator"),
        ("def query():\n    return bars()", 2, "a function with one parameter"),
        ("def query(ticks):\n    ticks.pipe(bars())", 2, "must return an observable, not None"),
        ("query = bars", 2, "bars makes an operator"),
    ],
)
def test_a_mistake_of_theirs_is_one_line_without_our_frames(run, code, status, said):
    done = run(code)
    assert_refused(done, status, said)
    assert not re.search(r"rxtrading[/\\]|reactivex[/\\]", done.stderr)


@pytest.mark.parametrize(
    ("name", "status", "said"),
    [
        ("mine.py", 2, "must be FILE.py:NAME or module:NAME"),
        ("absent.py:query", 1, "cannot load absent.py: No such file"),
        ("absent:query", 1, "cannot load absent: No module named"),
    ],
)
def test_a_wrong_name_is_one_line(run, name, status, said):
    assert_refused(run(HOURLY, name=name), status, said)


@pytest.mark.parametrize(
    "flag",
    [
        *("--window=5min", "--fast=38", "--slow=9", "--ema-start=zero", "--emit=signals"),
        *("--indicator=rsi", "--literal", "--flush", "--carry", "--hours=XNYS", "--idle=1s"),
        *("--watermark=1s", "--max-jump=1d", "--allow-nonpositive"),
    ],
)
def test_a_flag_of_the_built_in_query_is_refused_even_with_its_default(run, flag):
    assert_refused(run(HOURLY, flag), 2, f"{flag.partition('=')[0]} is for the built-in query")


def test_the_output_is_never_their_file(run, tmp_path):
    assert_refused(run(HOURLY, "--output", "mine.py"), 2, "is also an input")
    assert (tmp_path / "mine.py").read_text() == HEAD + HOURLY
