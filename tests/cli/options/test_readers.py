import argparse

import pytest

from rxtrading.cli.options.readers import add_reader_options, reader_options
from rxtrading.io.market.options import MarketOptions
from tests.support import SAMPLE, cli


def test_every_option_of_the_reader_but_those_of_one_command_has_a_flag():
    parser = argparse.ArgumentParser()
    add_reader_options(parser)
    args = parser.parse_args([])
    flags = {*vars(args), "timezone", "follow", "challenge", "width"} - {"bar_width", "read_as"}
    assert flags == set(MarketOptions.__annotations__)
    assert reader_options(args) == {}


def test_the_flags_reach_the_reader(tmp_path):
    path = tmp_path / "kurse.csv"
    path.write_text("Wert;time;Kurs\nMünchen;03.04.2021 10:01;1.234\nSumme;;9\n", "cp1252")
    flags = "--symbol-column Wert --price-column Kurs --date-order dmy --decimal , "
    flags += "--encoding cp1252 --skip-bad-rows --timezone Europe/Berlin --emit bars --flush"
    done = cli("run", path, *flags.split())
    assert done.stdout.splitlines()[1].startswith("München,2021-04-03T10:00:00.000+02:00,1234")
    assert "1 unreadable row" in done.stderr


@pytest.mark.parametrize(
    ("rows", "flags", "remedy"),
    [
        ([f"2024-03-07T10:{minute},1" for minute in (50, 10, 20, 30)], [], "--merge"),
        (["2024-03-07T10:00,0"] * 3 + ["2024-03-07T10:00,1"], [], "--allow-nonpositive"),
        (["2024-03-07T10:00,1"] * 3, ["--hours", "14:30-21:00"], "--timezone"),
        (["2024-03-07T10:00,x"] * 3, ["--skip-bad-rows"], "rxtrading inspect"),
        ([f"2024-03-07T10:{minute},1" for minute in (20, 10, 30, 40)], [], None),
    ],
)
def test_a_run_that_drops_most_rows_gives_the_likely_cause(rows, flags, remedy, tmp_path):
    (tmp_path / "A.csv").write_text("\n".join(["time,price", *rows]))
    said = cli("run", tmp_path / "A.csv", *flags).stderr.partition("most rows were dropped")[2]
    assert remedy in said if remedy else not said


def test_a_command_for_ticks_refuses_another_kind():
    done = cli("serve", SAMPLE, "--read-as", "quotes")
    assert (done.returncode, "reads ticks, and not quotes" in done.stderr) == (2, True)
