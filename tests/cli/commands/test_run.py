import csv
import io
import json
import os
import subprocess

import pandas as pd
import pytest
import talib

from rxtrading.cli.main import main
from tests.support import RXTRADING, SAMPLE, cli, environment, real_data, us_trades


@pytest.fixture
def run(capfd):
    """`rxtrading run` in this process: its exit status, rows as text, and messages."""

    def call(*args):
        try:
            status = main(["run", *map(str, args)])
        except SystemExit as exit:
            status = exit.code
        return status, *capfd.readouterr()

    return call


def frame(text):
    return pd.read_csv(io.StringIO(text), engine="python")


def test_the_real_trades_give_the_expected_signals():
    done = cli("run", "--challenge", *us_trades())
    assert done.stdout == real_data("us-trades", "expected-signals.csv").read_text()
    assert "2,793,812 events, 2,716 bars, 16 signals" in done.stderr
    assert "under the challenge's rules" in done.stderr


def test_the_real_trades_give_the_expected_emas_and_ta_libs_indicators(run):
    indicators = "--indicator=rsi:14", "--indicator=macd:12,26,9"
    _, rows, _ = run(*us_trades(), "--challenge", "--emit=bars", *indicators)
    assert rows.startswith("symbol,start,open,high,low,close,volume,ema_38,ema_100,rsi_14,macd_")
    bars = frame(rows)
    for expected in frame(real_data("us-trades", "expected-emas.csv").read_text()).itertuples():
        own = bars[bars.symbol == expected.symbol]
        assert len(own) == expected.bars
        assert own.ema_38.iloc[-1] == pytest.approx(expected.ema_38, rel=1e-12)
        assert own.ema_100.iloc[-1] == pytest.approx(expected.ema_100, rel=1e-12)
        closes = own.close.to_numpy()
        assert list(own.rsi_14) == pytest.approx(talib.RSI(closes), abs=1e-9, nan_ok=True)
        signal = talib.MACD(closes)[1]
        assert list(own.macd_12_26_9_signal) == pytest.approx(signal, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "rows", "prices", "symbols", "bars", "signals"),
    [
        ("debs2022-gc-trading-day-13-11-21.csv", 33_398, 0, 0, 0, 0),
        ("debs2022-gc-trading-day-14-11-21.csv", 26_113, 0, 0, 0, 0),
        ("monday-reexported.csv", 200, 0, 0, 0, 0),
        ("monday-open.csv", 10, 10, 3, 0, 0),
        ("monday-one-equity.csv", 12, 7, 1, 3, 1),
        ("monday-one-index.csv", 1051, 1050, 1, 4, 1),
    ],
)
def test_each_debs_file_gives_its_counts(run, name, rows, prices, symbols, bars, signals):
    path = real_data("debs", name)
    status, found, said = run(path)
    assert (status, len(frame(found))) == (0, signals)
    assert f"{prices:,} events" in said
    assert (f"{rows - prices:,} quotes" in said) == (rows > prices)
    assert ("found no prices" in said) == (prices == 0)
    assert len(frame(run(path, "--emit=bars")[1])) == bars
    assert frame(run(path, "--emit=bars", "--flush")[1]).symbol.nunique() == symbols


@pytest.mark.parametrize(
    ("name", "emas"),
    [
        ("monday-one-equity.csv", [3.0776513427400998, 1.2268663235306965]),
        ("monday-one-index.csv", [639.1515943739219, 258.8104266578792]),
    ],
)
def test_the_debs_excerpts_give_their_emas(run, name, emas):
    last = json.loads(
        run(real_data("debs", name), "--emit=bars", "--format=jsonl")[1].split("\n")[-2]
    )
    assert [last["ema_38"], last["ema_100"]] == pytest.approx(emas, rel=1e-12)


def test_the_signals_are_those_of_ta_libs_emas(run):
    expected = []
    for symbol, ticks in pd.read_csv(SAMPLE, parse_dates=["time"]).groupby("symbol"):
        closes = ticks.set_index("time").price.resample("5min").last().dropna()
        above = (talib.EMA(closes, 38) - talib.EMA(closes, 100)).dropna() > 0
        turns = above[above != above.shift()].iloc[1:]
        expected += [(symbol, "buy" if up else "sell") for up in turns]
    _, rows, said = run(SAMPLE)
    found = frame(rows).sort_values("symbol", kind="stable")
    assert list(zip(found.symbol, found.side, strict=True)) == expected != []
    assert "challenge" not in said


@pytest.mark.parametrize(
    ("options", "closes", "first_ema", "left_open"),
    [
        ([], [12, 13], None, False),
        (["--no-flush"], [12], None, True),
        (["--checkpoint=saved"], [12], None, True),
        (["--checkpoint=saved", "--flush"], [12, 13], None, False),
        (["--ema-start=zero"], [12, 13], 12 * 2 / 39, False),
        (["--challenge"], [11], 11 * 2 / 39, True),
        (["--challenge", "--flush", "--ema-start=mean"], [11, 13], None, False),
        (["--literal"], [11], 11 * 2 / 39, True),
    ],
)
def test_the_flags_decide_the_close_the_first_ema_and_the_last_window(
    options, closes, first_ema, left_open, tmp_path
):
    prices = {"09:30:10": 10, "09:30:50": 12, "09:30:40": 11, "09:35:00": 13}
    lines = [f"A,2024-01-02T{time},{price}\n" for time, price in prices.items()]
    (tmp_path / "t.csv").write_text("symbol,time,price\n" + "".join(lines))
    done = cli("run", "t.csv", "--emit=bars", "--format=jsonl", *options, cwd=tmp_path)
    bars = list(map(json.loads, done.stdout.splitlines()))
    assert [bar["close"] for bar in bars] == closes
    assert (bars[0]["ema_38"], bars[0]["volume"]) == (pytest.approx(first_ema), None)
    assert ("left open: 1 " in done.stderr) == left_open


def test_a_debs_file_is_under_the_challenges_rules_unless_they_are_turned_off(run):
    path = real_data("debs", "monday-one-equity.csv")
    assert "under the challenge's rules" in run(path)[2]
    _, rows, said = run(path, "--no-challenge", "--emit=bars")
    assert (len(frame(rows)), frame(rows).ema_38.count(), "challenge" in said) == (4, 0, False)


def test_a_split_is_refused_until_a_flag_settles_it(run, tmp_path):
    days = [(2, 100, 50), (3, 102, 51), (4, 51, 51)]
    lines = [f"2024-01-0{day},{p},{p},{p},{p},{adjusted},10\n" for day, p, adjusted in days]
    (path := tmp_path / "A.csv").write_text(
        "Date,Open,High,Low,Close,Adj Close,Volume\n" + "".join(lines)
    )
    status, _, said = run(path, "--emit=bars")
    assert (status, "--adjusted" in said, "--no-adjusted" in said) == (1, True, True)
    assert list(frame(run(path, "--emit=bars", "--adjusted")[1]).close) == [50, 51, 51]
    assert list(frame(run(path, "--emit=bars", "--no-adjusted")[1]).close) == [100, 102, 51]


def test_closes_that_a_checkpoint_has_as_ticks_go_on_with_the_flag_that_is_named(tmp_path):
    (tmp_path / "A.csv").write_text("Date,Close\n2024-01-08,1\n2024-01-09,2\n")
    call = "run", "A.csv", "--checkpoint=saved", "--emit=bars"
    cli(*call, "--read-as=ticks", cwd=tmp_path)
    assert "give --read-as ticks" in cli(*call, cwd=tmp_path).stderr
    assert list(frame(cli(*call, "--read-as=ticks", "--flush", cwd=tmp_path).stdout).close) == [2]


def test_days_and_output_follow_the_files_own_zone(run, tmp_path):
    times = pd.date_range("2024-01-08 10:00", periods=3, freq="h", tz="Australia/Sydney")
    pd.DataFrame({"symbol": "A", "time": times, "price": 1.0}).to_parquet(tmp_path / "t.parquet")
    bars = frame(run(tmp_path / "t.parquet", "--emit=bars", "--window=1d")[1])
    assert list(bars.start) == ["2024-01-08T00:00:00.000+11:00"]


def test_bars_equal_those_of_pandas(run):
    ticks = pd.read_csv(SAMPLE, parse_dates=["time"]).query("symbol == 'BOLT'").set_index("time")
    expected = ticks.price.resample("1h").ohlc().dropna()
    bars = frame(run(SAMPLE, "--emit=bars", "--window=1h", "--symbols=BOLT")[1])
    assert list(pd.to_datetime(bars.start)) == list(expected.index)
    assert bars[list(expected)].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--ema-start=mean", "--fast=3", "--slow=8"],
        ["--emit=bars", "--flush", "--indicator=atr"],
    ],
)
def test_literal_gives_the_same_rows(run, options):
    rows = run(SAMPLE, *options, "--challenge")[1]
    assert run(SAMPLE, *options, "--literal")[1] == rows
    assert rows.count("\n") > 3


def test_with_a_zone_local_offset_and_epoch_times_agree(run, tmp_path):
    outputs = set()
    for times in (
        ["2024-11-03T00:30:00", "2024-11-03T23:30:00"],
        ["2024-11-03T04:30:00Z", "2024-11-03T23:30:00-05:00"],
        [1730608200, 1730694600],
    ):
        (tmp_path / "t.csv").write_text("symbol,time,price\nA,{},1\nA,{},2\n".format(*times))
        options = ["--timezone=America/New_York", "--window=1d", "--emit=bars"]
        outputs.add(run(tmp_path / "t.csv", *options)[1])
    ((_, bar),) = (list(csv.reader(text.splitlines())) for text in outputs)
    assert bar[:6] == ["A", "2024-11-03T00:00:00.000-04:00", "1.0", "2.0", "1.0", "2.0"]


def test_drops_are_shown_and_reorder_saves_the_late_tick(run, tmp_path):
    rows = ["A,2024-01-02T09:05:01,2", "A,2024-01-02T09:04:59,1", "A,2024-01-02T09:06:00,0"]
    (tmp_path / "t.csv").write_text("\n".join(["symbol,time,price", *rows]))
    assert "dropped: 1 bad price, 1 late" in run(tmp_path / "t.csv")[2]
    assert list(frame(run(tmp_path / "t.csv", "--reorder=5s", "--emit=bars")[1]).close) == [1, 2]


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        (["missing.csv"], 1, "missing.csv"),
        ([SAMPLE, "--price-column=bid"], 1, "bid"),
        ([SAMPLE, "--output=/nowhere/out.csv"], 1, "cannot write /nowhere/out.csv"),
        ([], 2, "at least one file"),
        ([SAMPLE, "--window=5"], 2, "such as 700ms"),
        ([SAMPLE, "--fast=0"], 2, "fast must be"),
        ([SAMPLE, "--timezone=Mars"], 2, "unknown time zone"),
        ([SAMPLE, "--emit=bars", "--indicator=ema:38"], 2, "'ema_38' is already taken"),
        ([SAMPLE, "--emit=bars", "--indicator=rsi", "--indicator=rsi"], 2, "already taken"),
        ([SAMPLE, "--emit=bars", "--indicator=close=sma:3"], 2, "'close' is already taken"),
        ([SAMPLE, "--emit=bars", "--indicator=nope:3"], 2, "no such indicator"),
        ([SAMPLE, "--indicator=rsi"], 2, "needs --emit bars"),
        ([SAMPLE, "--literal", "--carry"], 2, "--literal does not go with --carry"),
        ([SAMPLE, "--literal", "--no-challenge"], 2, "does not go with --no-challenge"),
    ],
)
def test_a_mistake_gives_one_message_and_no_rows(run, args, status, cause):
    given, rows, said = run(*args)
    assert (given, rows) == (status, "")
    assert cause in said
    assert said.count("\n") == 1


def test_the_output_is_never_an_input_under_any_name(run, tmp_path):
    ticks = tmp_path / "ticks.csv"
    ticks.write_bytes(SAMPLE.read_bytes())
    os.link(ticks, tmp_path / "other.csv")
    status, _, said = run(ticks, "--output", tmp_path / "other.csv")
    assert (status, "is also an input" in said) == (2, True)
    with ticks.open() as redirected:
        assert cli("run", "-", "--output", ticks, stdin=redirected).returncode == 2
    assert ticks.read_bytes() == SAMPLE.read_bytes()


def test_a_closed_pipe_ends_quietly():
    command = [*RXTRADING, "run", SAMPLE, "--emit=bars", "--window=1s", "--carry"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(), **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_piped_rows_are_utf_8_in_any_locale():
    ticks = "symbol,time,price\nNESTLÉ,2026-03-02,1\n".encode()
    ascii_only = environment(PYTHONIOENCODING="ascii")
    done = cli("run", "-", "--ema-start=zero", input=ticks, text=False, env=ascii_only)
    assert done.stdout.decode().splitlines()[1] == "NESTLÉ,2026-03-02T00:05:00.000,buy"


def test_a_chosen_symbol_that_no_row_has_is_named(run, caplog):
    run(SAMPLE, "--emit=bars", "--symbols=BOLT,BOLD")
    assert caplog.messages == ["no row has the symbol 'BOLD'"]
