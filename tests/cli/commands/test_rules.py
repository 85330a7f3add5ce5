import csv
import io
import json
import signal
import subprocess

import pandas as pd
import pytest
import talib

from tests.apps.web.service import workbook
from tests.support import ROOT, RXTRADING, SAMPLE, cli, environment

pytestmark = pytest.mark.slow

ACTIONS = ROOT / "examples" / "data" / "corporate-actions.csv"
INDUSTRIES = ROOT / "examples" / "data" / "industries.csv"
OVERBOUGHT = ROOT / "examples" / "patterns" / "overbought.toml"


def table(*args, **options):
    done = cli(*args, **options)
    assert done.returncode == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_a_pattern_file_finds_what_a_loop_over_pandas_bars_and_talib_finds():
    expected = []
    for symbol, ticks in pd.read_csv(SAMPLE, parse_dates=["time"]).groupby("symbol"):
        closes = ticks.groupby(ticks.time.dt.floor("5min")).price.last()[:-1]
        rsi, rising, free = talib.RSI(closes.to_numpy(), 14), closes.diff().to_numpy() > 0, 0
        for last in (rsi > 70).nonzero()[0]:
            for first in range(free, last - 2):
                wait = closes.index[last] - closes.index[first + 2]
                if rising[first : first + 3].all() and wait <= pd.Timedelta("30min"):
                    expected.append((symbol, closes.index[first], closes.iloc[last]))
                    free = last + 1
                    break
    rows = table("pattern", OVERBOUGHT, SAMPLE)
    found = [(row["symbol"], pd.Timestamp(row["start"]), float(row["close"])) for row in rows]
    assert sorted(found) == expected != []


def test_a_patterns_exchange_gives_the_zone_of_times_that_have_none(tmp_path):
    (tmp_path / "mine.toml").write_text("hours = 'XNYS'\nstep = [{ when = 'close > 0' }]")
    (tmp_path / "A.csv").write_text("time,price\n2026-03-02 09:30,1\n")
    (row,) = table("pattern", tmp_path / "mine.toml", tmp_path / "A.csv")
    assert row["start"] == "2026-03-02T09:30:00.000-05:00"


def test_a_pattern_goes_on_from_a_checkpoint_in_the_middle_of_a_match(tmp_path):
    header, *lines = SAMPLE.read_text().splitlines(keepends=True)
    cut = next(at for at, line in enumerate(lines) if "02T10:30" in line)
    files = [tmp_path / "first.csv", tmp_path / "second.csv"]
    for file, part in zip(files, [lines[:cut], lines[cut:]], strict=True):
        file.write_text("".join([header, *part]))
    saving = ["--checkpoint", tmp_path / "state", "--output", tmp_path / "out.csv"]
    table("pattern", OVERBOUGHT, files[0], *saving)
    table("pattern", OVERBOUGHT, *files, *saving)
    resumed = (tmp_path / "out.csv").read_text()
    assert resumed == cli("pattern", OVERBOUGHT, SAMPLE).stdout
    assert "2026-03-02T10:00:00.000,2026-03-02T10:45:00.000" in resumed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[[step]]\nwhen = 'rsi > 70'", "mine.toml: step 1: when: there is no field 'rsi'"),
        (b"\xff\xfe", "mine.toml is not UTF-8"),
        (None, "mine.toml: No such file"),
    ],
)
def test_a_bad_pattern_file_ends_the_command_with_one_line(tmp_path, content, message):
    if content:
        (tmp_path / "mine.toml").write_bytes(content)
    done = cli("pattern", tmp_path / "mine.toml", SAMPLE)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert message in done.stderr


def test_dividends_reports_each_finding_with_its_rule_and_line():
    rows = table("dividends", "-", input=ACTIONS.read_text())
    assert [list(row.values())[:5] for row in rows] == [
        ["ACME", "2026-04-17T09:15:00.000", "duplicate", "1", "9"],
        ["DUNE", "2026-04-17T11:30:00.000", "missing_value", "3", "14"],
        ["BOLT", "2026-04-17T09:40:00.000", "missing_end_of_day", "2", "11"],
    ]


def test_cleaned_records_keep_the_files_order_and_can_be_read_again(tmp_path):
    cleaned = tmp_path / "cleaned.csv"
    table("dividends", ACTIONS, "--emit", "cleaned", "--output", cleaned)
    before, after = pd.read_csv(ACTIONS).drop([7, 12]), pd.read_csv(cleaned)
    assert list(after.columns) == list(before.columns)
    plain = [name for name in before.columns if "Date" not in name]
    pd.testing.assert_frame_equal(after[plain], before[plain].reset_index(drop=True))
    assert [row["rule"] for row in table("dividends", cleaned)] == ["2"]


def test_earnings_gives_a_row_for_each_end_of_day_beside_its_industry():
    done = cli("earnings", ACTIONS, "--map", INDUSTRIES, "--format", "jsonl", "--symbols", "ACME")
    rows = list(map(json.loads, done.stdout.splitlines()))
    assert list(rows[0].items())[:8] == [
        ("symbol", "ACME"),
        ("date", "2026-04-17"),
        ("price", 120),
        ("earnings", 6),
        ("pe", 20),
        ("period_end", "2025-12-31"),
        ("industry", "Building Products"),
        ("industry_pe", (20 + 36 / 2.4) / 2),
    ]
    assert [row["pe"] for row in rows] == [20, 20, 20.25, 22]


def test_options_choose_the_rules_and_name_the_columns():
    text = ACTIONS.read_text().replace("Div Amt.", "Cash")
    rows = table("dividends", "-", "--rules", "3", "--column", "amount=Cash", input=text)
    assert [row["line"] for row in rows] == ["14"]


@pytest.mark.parametrize("wrong", [["--rules", "9"], ["--column", "x"], ["--level", "sector"]])
def test_a_wrong_call_exits_with_2(wrong):
    done = cli("earnings", ACTIONS, *wrong)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_the_input_is_never_overwritten(tmp_path):
    copy = tmp_path / "actions.csv"
    copy.write_text(ACTIONS.read_text())
    assert cli("dividends", copy, "--emit", "cleaned", "--output", copy).returncode != 0
    assert copy.read_text() == ACTIONS.read_text()


def test_findings_come_while_a_pipe_is_open_and_one_interrupt_ends_the_run():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*RXTRADING, "dividends", "-"]
    with subprocess.Popen(command, env=environment(), text=True, **pipes) as process:
        process.stdin.write(ACTIONS.read_text())
        process.stdin.flush()
        assert "duplicate" in process.stdout.readline() + process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130


def test_the_closing_counts_give_the_findings_by_kind():
    counts = "33 events, 1 duplicate, 1 missing value, 1 missing end of day in "
    assert cli("dividends", ACTIONS).stderr.startswith(counts)


def test_an_earning_that_is_left_out_is_named_by_its_line():
    done = cli("earnings", "-", input=ACTIONS.read_text().replace("0.45", "n/a"))
    assert "line 4, CRUX: earnings with no amount, length or end date are left out" in done.stderr


def test_a_workbook_of_several_tables_is_led_to_the_flag_for_its_sheet(tmp_path):
    actions, gics = ACTIONS, ROOT / "examples/data/gics.csv"
    books = [
        workbook(tmp_path / f"{table.stem}.xlsx", dict.fromkeys(["Old", "New"], table.read_text()))
        for table in (actions, gics)
    ]
    assert "say which with --sheet" in cli("earnings", books[0]).stderr
    assert "say which with --map-sheet" in cli("earnings", actions, "--map", books[1]).stderr
    chosen = cli("earnings", books[0], "--sheet", "New", "--map", books[1], "--map-sheet", "Old")
    assert chosen.stdout == cli("earnings", actions, "--map", gics).stdout != ""
    alerts = ["sectors", ROOT / "examples/data/orders-today.log", "--map", books[1]]
    assert "say which with --sheet" in cli(*alerts).stderr
    assert cli(*alerts, "--sheet", "New").returncode == 0
