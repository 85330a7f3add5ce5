"""Checkpoints of backtests and joins on synthetic bars, by the public names of daeaf1d alone.

`python backtests.py FILE`, with that release on the path, writes the fixture.
"""

import json
import sys
import tempfile
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path

import rxtrading as rt
from rxtrading.indicators import close, field, roc, sma

CUT, COUNT = 23, 40


def write_bars(step, count):
    """`want` has a value on every fifth bar."""
    rows = ["symbol,time,open,high,low,close,volume,want\n"]
    for at in range(count):
        time = (datetime(2024, 1, 8) + at * step).isoformat()
        for symbol, price in ("A", 100 + at * 7 % 11), ("B", 100 + at * 5 % 13):
            want = "" if at % 5 else [1, 0, -1, 0][at // 5 % 4]
            rows.append(f"{symbol},{time},{price},{price},{price},{price},1,{want}\n")
    Path("bars.csv").write_text("".join(rows), newline="\n")


def events(step, count, *operators):
    write_bars(step, count)
    seen, bars = [], rt.read_bars("bars.csv", keep=["want"], timezone="America/New_York")
    bars.pipe(*operators).subscribe(seen.append)
    return seen


DAY, HOUR = timedelta(days=1), timedelta(hours=1)
PIPELINES = {
    "field": (DAY, [rt.backtest("want")]),
    "expression": (DAY, [rt.backtest(field("want") * (close > sma(1) - 1))]),
    "ranks": (DAY, [rt.across_symbols(roc(3), place="rank"), rt.backtest(field("place") <= 1)]),
    "pairs": (DAY, [rt.paired_with("B")]),
    "days": (HOUR, [rt.with_timeframe("1d", day=close)]),
    "months": (DAY, [rt.with_timeframe("1mo", month=close)]),
}

if __name__ == "__main__":
    target, texts = Path(sys.argv[1]).resolve(), {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, (step, operators) in PIPELINES.items():
            events(step, CUT, *operators, rt.checkpoint(name))
            texts[name] = Path(name, "checkpoint.jsonl").read_text()
    target.write_text(json.dumps(texts, separators=(",", ":")) + "\n")
