import csv
import io
import json
import sys

import pandas as pd
import pytest

from rxtrading import Bar
from rxtrading.cli.main import main
from tests.indicators.samples import BUILT_IN, IN_TALIB, assert_agree, real_bars, talib_table
from tests.support import SAMPLE, assert_refused, cli, us_trades

pytestmark = pytest.mark.slow


def test_every_indicator_is_listed_with_its_outputs_and_defaults():
    rows = {row["name"]: row for row in csv.DictReader(io.StringIO(cli("indicators").stdout))}
    assert list(rows) == sorted(BUILT_IN)
    assert all(row["description"] for row in rows.values())
    assert rows["macd"]["outputs"] == "macd signal hist"
    assert rows["macd"]["parameters"] == "fastperiod=12 slowperiod=26 signalperiod=9"


def test_the_list_can_go_to_a_file_as_json_lines(tmp_path):
    done = cli("indicators", "--format", "jsonl", "--output", tmp_path / "list")
    lines = (tmp_path / "list").read_text().splitlines()
    assert [json.loads(line)["name"] for line in lines] == sorted(BUILT_IN)
    assert done.stdout == ""


def test_the_tables_columns_line_up():
    header, *lines = cli("indicators", "--format", "table").stdout.splitlines()
    places = {line.index("timeperiod=") for line in lines if "  timeperiod=" in line}
    assert places == {header.index("parameters")}


def found(*words):
    return [row["name"] for row in csv.DictReader(io.StringIO(cli("indicators", *words).stdout))]


def test_words_are_found_in_names_groups_and_descriptions_in_any_case():
    assert found("MACD") == ["macd", "macdext", "macdfix", "stc"]
    assert found("candle", "patterns") == [name for name in BUILT_IN if name.startswith("cdl")]
    assert found("bollinger") == ["bbands", "bbw", "percentb", "sqzmom"]
    assert found("volume", "klinger") == ["kvo"]


@pytest.mark.parametrize(("word", "cause"), [("ichimocu", "did you mean ichimoku"), ("(", "'('")])
def test_a_word_that_nothing_has_is_refused_with_the_nearest_names(word, cause):
    assert_refused(cli("indicators", word), 2, cause)


def test_a_terminal_gets_groups_that_fit_it_and_the_named_one_in_full(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "70")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["indicators", "sar"])
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 70
    assert "Overlap studies\n  sarext " in shown
    assert "\nsar(acceleration=0.02, maximum=0.2)\n\n  Parabolic stop and reverse." in shown


@pytest.mark.parametrize("source", ["synthetic", "real"])
def test_run_reaches_every_indicator_and_agrees_with_talib(source):
    specs = {name: name for name in BUILT_IN} | {"mavp": "mavp:periods=close"}
    for name in ("add", "sub", "mult", "div", "beta", "correl"):
        specs[name] += ":high=high,low=low"
    flags = [f"--indicator=x_{name}={spec}" for name, spec in specs.items()]
    files, symbol = (us_trades(), "IBM") if source == "real" else ([SAMPLE], "ACME")
    done = cli("run", *files, "--emit", "bars", "--flush", "--symbols", symbol, *flags)
    assert done.returncode == 0, done.stderr
    rows = pd.read_csv(io.StringIO(done.stdout), float_precision="round_trip")
    assert list(rows.columns[rows.iloc[-1].isna()]) == ["x_acos", "x_asin"]
    if source == "real":
        bars = real_bars(symbol, "5min")
    else:
        prices = rows[["open", "high", "low", "close", "volume"]].astype(float).to_numpy()
        bars = [Bar(symbol, 0, *each, 0, 0) for each in prices]
    for name in IN_TALIB:
        columns = [f"x_{name}_{part}" for part in BUILT_IN[name]().output_names] or [f"x_{name}"]
        expected = talib_table("sma" if name == "mavp" else name, bars)  # each close is over 30
        assert_agree(rows[columns].T, expected, name=name)
