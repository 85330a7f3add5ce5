"""Checkpoints of operators that hold events or partial results, from synthetic ticks.

`python held_events.py FILE`, with a release on the path, writes its fixture.
"""

import json
import math
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import rxtrading as rt
from rxtrading import indicators as ta
from rxtrading.patterns import step

SECOND = 10**9
OPENING = rt.parse_time("2024-03-04T14:30")
FILE = """
window = "1min"
indicators.mean = "sma:3"
[[step]]
name = "up"
when = "close > previous.close and (count(up) == 0 or mean > first(up.mean))"
times = "2+"
within = "6min"
[[step]]
no = "low < min(up.low) - 9"
within = "2min"
[[step]]
when = "close < mean(up.close) and symbol != 'C'"
within = "9min"
[columns]
gain = "close - first(up.open) + sum(up.volume)"
"""


def write_ticks(folder):
    """Write two files of three symbols' ticks, of which some are delayed by 40 or 100 seconds."""
    rows = []
    for at in range(900):
        time = OPENING + (at * 7 - 40 * (at % 7 == 0) - 100 * (at % 31 == 0)) * SECOND
        price = round(100 + 8 * math.sin(at / 37) + 3 * math.sin(at * 1.7), 2)
        rows.append(f"{'ABC'[at % 3]},{rt.format_time(time)},{price},{at % 9 + 1}\n")
    for name, part in (("first.csv", rows[:701]), ("second.csv", rows[701:])):
        (folder / name).write_text("".join(["symbol,time,price,volume\n", *part]), newline="\n")
    return folder / "first.csv", folder / "second.csv"


def pipelines():
    rise = step("rise", lambda tick, so_far: so_far.previous and tick.price > so_far.previous.price)
    large, small = step("large", lambda t: t.volume > 6), step("small", lambda t: t.volume < 4)
    shared = {name: ta.moving(name) for name in ("count", "variance", "max", "mean")}
    mixed = shared | {"last": ta.close, "macd": ta.macd(2, 3, 2), "middle": ta.moving("median")}
    ordered = rt.reorder("2min", flush=False)
    return {
        "file": [ordered, rt.pattern_query(FILE)],
        "both": [ordered, rt.match((large.times(2) & small).then(rise).within("5min"))],
        "greedy": [
            rt.match(
                large.then(rise.times(1, 3, greedy=True)).within("2min"),
                watermark="2min",
                skip="to_next",
            )
        ],
        "sliding": [rt.windows(rt.sliding("5min", every="1min"), **mixed)],
        "tumbling": [rt.windows(rt.tumbling("3min"), **mixed)],
        "sessions": [rt.windows(rt.sessions("30s"), **mixed)],
        "by_count": [rt.windows(rt.by_count(7, every=3), **mixed)],
        "events": [rt.windows(rt.sliding("4min", every="2min"))],
        "reorder": [rt.reorder("1min", across_symbols=True, flush=False)],
    }


def lines(files, operators, folder):
    seen = []
    rt.read_ticks(*files).pipe(*operators, rt.checkpoint(folder)).subscribe(seen.append)
    return list(map(_summary, seen))


def _summary(event):
    if hasattr(event, "__dataclass_fields__"):
        return [event.start, event.end, [[name, tick.time] for name, tick in event.steps]]
    fields = event._asdict()
    return [[it.time for it in v] if name == "events" else v for name, v in fields.items()]


def fixture():
    files, made = write_ticks(Path()), {}
    for name, operators in pipelines().items():
        lines(files[:1], operators, name)
        text = Path(name, "checkpoint.jsonl").read_text()
        made[name] = {"text": text, "after": lines(files, operators, name)[:24]}
    return made


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        target.write_text(json.dumps(fixture(), separators=(",", ":")) + "\n")
