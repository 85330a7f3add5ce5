"""The progress of `sweep` and `walk_forward`, on a real terminal."""

import re
import sys

import pytest

from tests.console.terminal import terminal

pytestmark = pytest.mark.slow

# Each bar takes a while, until the file `hurry` is there.
PROGRAM = """
import os, sys, time
import pandas, rxtrading
from rxtrading.backtesting.search import grid_stage
from rxtrading.indicators import close, combine

def slowly(price):
    time.sleep(0 if os.path.exists("hurry") else float(sys.argv[2]))
    return price

grid_stage._VALUES_AT_ONCE, grid_stage._FEWEST_BARS_AT_ONCE = 1, 20
days = pandas.DataFrame({"close": range(1, 20_001)}, pandas.date_range("1970", periods=20_000))
run = getattr(rxtrading, sys.argv[1])
try:
    run(days, lambda x: combine(slowly, close) > x, {"x": [1, 2]}, fill="close")
except KeyboardInterrupt:
    sys.exit("interrupted")
print("finished")
"""


@pytest.fixture
def shell():
    with terminal() as opened:
        (opened.folder / "program.py").write_text(PROGRAM)
        yield opened


def test_a_sweep_shows_a_bar_that_moves_and_then_removes_it(shell):
    shell.start(sys.executable, "program.py", "sweep", 0.001)
    shell.wait_until(lambda screen: re.search(r"sweep: 2 combinations .* [1-9]\d?%", screen))
    (shell.folder / "hurry").touch()
    assert shell.ends_restored(0).split()[:4] == ["finished", "exit", "status", "0"]


def test_ctrl_c_stops_a_walk_forward_and_restores_the_terminal(shell):
    shell.start(sys.executable, "program.py", "walk_forward", 0.02)  # it would outlast the test
    shell.wait_for("walk_forward: 2 combinations")
    shell.press("C-c")
    text = shell.ends_restored(1)
    assert "interrupted" in text
    assert "combinations" not in text


def test_a_file_gets_no_bar(shell):
    shell.start(sys.executable, "program.py", "sweep", 0.00005, then="2> errors")
    assert "finished" in shell.ends_restored(0)
    assert (shell.folder / "errors").read_text() == ""
