"""A live job that the last release saved goes on."""

import json
from pathlib import Path

import pytest

import rxtrading as rt
from rxtrading import Bar, Tick
from rxtrading.indicators import sma
from tests.io.sinks.receiver import receiver
from tests.support import collect

SECOND, MINUTE = 10**9, 60 * 10**9
SAVED = json.loads((Path(__file__).parent / "daeaf1d" / "live.json").read_text())
# That run had these, and the receiver had not taken its one row.
HISTORY = [Bar(symbol, 0, 1.0, 1.0, 1.0, 1.0, 1.0, MINUTE, MINUTE) for symbol in "AB"]
FEED = [Tick("A", second * SECOND, price, 1.0) for second, price in [(70, 2), (130, 3), (130, 4)]]


@pytest.mark.parametrize("on_change", ["refuse", "restart"])
def test_it_counts_no_tick_twice_and_delivers_what_waited_and_what_fell_in_the_downtime(
    on_change, tmp_path
):
    (tmp_path / "checkpoint.jsonl").write_text(SAVED["checkpoint.jsonl"])
    missed = [
        Tick("B", 59 * SECOND, 9.0),
        Tick("A", 130 * SECOND, 5.0, 1.0),
        Tick("A", 200 * SECOND, 6.0),
    ]
    added = [rt.with_indicators(fresh=sma(2))] * (on_change == "restart")
    with receiver() as hook:
        rows = collect(
            rt.live(list, history=HISTORY + FEED + missed).pipe(
                rt.bars("1min"),
                rt.with_indicators(mean=sma(3)),
                *added,
                rt.only_live(),
                rt.post(hook.url, lambda row: {"close": row.close}),
                rt.checkpoint(tmp_path, on_change=on_change),
            )
        )
    assert [(row.close, row.volume, row.mean) for row in rows] == [(5, 3, (1 + 2 + 5) / 3)]
    assert hook.taken == [{"close": 2}, {"close": 5}]
