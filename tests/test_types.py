"""A user's script keeps its types under mypy. One run checks it all, since mypy is slow."""

import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT, environment, need

# After `#:` is a pattern for what mypy says of that line. It must say nothing of the others.
SCRIPT = r"""
from collections.abc import AsyncIterator, Iterator

from rxtrading import Quote, Tick, TickBatch, live, read_bars, read_ticks
from rxtrading.indicators import Ring, close, high, indicator, low, sma

@indicator
def scaled(state: None, price: float, factor: float = 2.0) -> tuple[None, float]:
    return state, price * factor

@indicator(start=lambda period: Ring(period), warmup=1)
def rank(recent: Ring, price: float, period: int) -> tuple[Ring, int]:
    return recent, sum(each < price for each in recent)

@indicator(start=0.0, inputs=(high, low, "volume"))
def reach(s: float, top: float, bottom: float, size: float, *, floor: int) -> tuple[float, float]:
    return s, max(top - bottom, floor) * size

@indicator(inputs=["high", "low"])
def gap(state: None, top: float, bottom: float) -> tuple[None, float]:
    return state, top - bottom

reveal_type(scaled)  #: "def \(factor: float =\) -> Indicator"
reveal_type(rank)  #: "def \(period: int\) -> Indicator"
reveal_type(reach)  #: "def \(\*, floor: int\) -> Indicator"
reveal_type(gap())  #: "Indicator"
reveal_type(sma)  #: "def \(timeperiod: int =\) -> Indicator"
reveal_type(rank(3).of(close) > 1)  #: "Indicator"
rank("3")  #: incompatible type "str"; expected "int"
sma(2)(close)  #: not callable

async def feed() -> AsyncIterator[Tick | None]:
    yield None

def batches() -> Iterator[TickBatch]:
    yield from ()

def quotes() -> Iterator[Quote]:
    yield from ()

reveal_type(live(feed, history=read_ticks("a.csv")))  #: Observable\[Tick\]
reveal_type(live(batches, history=lambda since: read_ticks("a.csv")))  #: Observable\[Tick\]
reveal_type(live(feed, history=read_bars("a.csv")))  #: Observable\[Tick \| Bar\]
reveal_type(live(quotes))  #: Observable\[Quote\]
live(feed())  #: No overload variant
live(feed, max_waiting="many")  #: No overload variant
"""


@pytest.mark.slow
def test_mypy_knows_the_types_in_a_users_script(tmp_path):
    need(find_spec("mypy"), "the lint extra")
    (script := tmp_path / "script.py").write_text(SCRIPT)
    options = ["--strict", "--config-file=", "--follow-imports=silent", "--no-error-summary"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, f"--cache-dir={tmp_path / 'cache'}", script],
        env=environment(MYPYPATH=str(ROOT)),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    output = re.sub(r"\b(rxtrading|builtins)[\w.]*\.", "", done.stdout)
    output = re.sub(r"tuple\[[^]]*fallback=(\w+)\]", r"\1", output)  # a named tuple's name
    remarks = re.findall(r"script\.py:(\d+): (.*)", output)
    said = {int(line): text for line, text in reversed(remarks)}  # the first of each line
    lines = enumerate(SCRIPT.splitlines(), 1)
    expected = {number: line.partition("#: ")[2] for number, line in lines if "#: " in line}
    assert said.keys() == expected.keys(), done.stdout + done.stderr
    for number, pattern in expected.items():
        assert re.search(pattern, said[number]), said[number]
