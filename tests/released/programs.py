"""What users of a release store, from synthetic data, by the public names of that release alone.

`python programs.py FILE`, with a release on the path, writes that release's fixture. A fixture is
never made again: a later release gets a further one.
"""

import inspect
import json
import math
import sys
import tempfile
from collections import deque
from contextlib import chdir
from pathlib import Path

import rxtrading as rt
from rxtrading import indicators as ta
from rxtrading.patterns import step

OPENING = rt.parse_time("2024-03-04T14:30")
SECOND = 10**9
CUTS = (4, 130)  # values before saving: in the warm-up, and after it
NOT_MAKERS = ("combine", "field", "indicator", "moving", "outputs", "regression")
ON_OTHERS = ("crosses", "hold", "mavp", "where")  # they need other indicators or fields


def price(at):
    return round(100 + 8 * math.sin(at / 37) + 3 * math.sin(at * 1.7) + at % 5 / 10, 2)


def synthetic_bars():
    for at in range(CUTS[-1] + 60):
        start, first, last = OPENING + at * 900 * SECOND, price(at), price(at + 0.5)
        high, low, end = max(first, last) + at % 3, min(first, last) - at % 4, start + 900 * SECOND
        yield rt.Bar("A", start, first, high, low, last, 100.0 + at % 7 * 10, end, end)


def write_ticks(folder):
    """Write two files of three symbols' ticks, cut in the middle of every window."""
    rows = [
        f"{'ABC'[at % 3]},{rt.format_time(OPENING + at * 7 * SECOND)},{price(at)},{at % 9 + 1}\n"
        for at in range(2400)
    ]
    for name, part in (("first.csv", rows[:1501]), ("second.csv", rows[1501:])):
        (folder / name).write_text("".join(["symbol,time,price,volume\n", *part]), newline="\n")
    return folder / "first.csv", folder / "second.csv"


@rt.indicator(start=0.0)
def peak(highest, price):
    highest = max(highest, price)
    return highest, highest


@rt.indicator(start=lambda size: deque(maxlen=size), warmup=2)
def reach(recent, price, size=5):
    recent.append(price)
    return recent, max(recent) - min(recent)


@rt.indicator(start=(False, 0, 0.0), inputs=["high", "low"], outputs=["count", "wide"])
def widening(state, high, low):
    known, count, last = state
    wide = known and high - low > last
    return (True, count + wide, high - low), (count + wide, wide)


def total(so_far, tick):
    return so_far + tick.volume, rt.Row(symbol=tick.symbol, total=so_far + tick.volume)


def composed():
    return {
        "stretch": (ta.close - ta.sma(8)) / ta.stddev(8),
        "twice": ta.sma(4) + ta.sma(4),
        "chained": ta.ema(3).of(ta.rsi(5)).lag(2) - ta.close.lag().skip(3),
        "from_zero": ta.ema(38, start="zero"),
        "drawdown": 1 - ta.close / peak(),
        "reach": reach(),
        "widening": widening(),
        "named": ta.outputs(up=ta.close > ta.open, root=ta.combine(math.sqrt, ta.wma(4))),
        "bands": ta.bbands(6, matype=1),
        "zoned": ta.vwap(timezone="Asia/Tokyo"),
        **{f"moving_{name}": ta.moving(name, 6) for name in ("mean", "variance", "max", "sum")},
        "moving_hour": ta.moving("mean", "1h", time="time"),
        "regression": ta.regression(10, "close", slope="open"),
    }


def indicators(names):
    return {name: getattr(ta, name)() for name in names} | composed()


def pipelines():
    minute = rt.bars("1min")
    rise = step("low", lambda bar: bar.close < 96).then(step("high", lambda bar: bar.close > 105))
    return {
        "breakouts": [rt.breakouts("1min", 3, 8)],
        "emas": [rt.emas("1min")],
        "watermark": [rt.bars("10s", watermark="5s", carry=True, timezone="America/New_York")],
        "composed": [minute, rt.with_indicators(**composed())],
        "crossovers": [minute, rt.crossovers(ta.sma(3), ta.ema(7))],
        "timeframe": [minute, rt.with_timeframe("15min", mean=ta.sma(3), rsi=ta.rsi(2))],
        "pairs": [minute, rt.paired_with("A")],
        "tick_bars": [rt.tick_bars(7)],
        "volume_bars": [rt.volume_bars(50)],
        "rolling": [rt.rolling(9)],
        "tumbling": [rt.windows(rt.tumbling("5min"), mean=ta.moving("mean"), top=peak())],
        "sliding": [rt.windows(rt.sliding("6min", every="2min"), mean=ta.moving("mean"))],
        "by_count": [rt.windows(rt.by_count(6, every=2), top=ta.moving("max"), fast=ta.ema(2))],
        "reorder": [rt.reorder("30s", flush=False), minute],
        "reservoir": [rt.reservoir(3, every=50)],
        "keyed_scan": [rt.keyed_scan(total, 0.0)],
        "match": [minute, rt.match(rise.within("2h"))],
    }


def events(files, operators, *saving):
    seen = []
    rt.read_ticks(*files).pipe(*operators, *saving).subscribe(seen.append)
    return seen


def write_orders(folder):
    """Write one order at each opening: of 100, 200, 100 and 200 shares, and then of 500."""
    lines = [
        f"8=FIX.4.2|9=0|35=D|49=DESK|11={day}|55=ACME|38={shares}|"
        f"60=202403{day:02}-14:30:05|10=000|\n"
        for day, shares in enumerate([100, 200, 100, 200, 500], 4)
    ]
    for name, part in (("past.log", lines[:4]), ("today.log", lines[4:])):
        (folder / name).write_text("".join(part), newline="\n")
    (folder / "map.csv").write_text("Symbol,GICS Sector\nACME,Industrials\n")
    return folder / "past.log", folder / "today.log"


def alerts(logs, *saving, **options):
    seen, gics = [], rt.read_gics(logs[0].with_name("map.csv"))
    query = rt.sector_alerts(gics, min_days=4, **options)
    rt.read_orders(*logs).pipe(query, *saving).subscribe(seen.append)
    return seen


def fixture(folder):
    names = [
        name
        for name in ta.__all__
        if inspect.isfunction(getattr(ta, name)) and name not in NOT_MAKERS + ON_OTHERS
    ]
    bars, files = list(synthetic_bars()), write_ticks(folder)
    saved = {}
    for name, indicator in indicators(names).items():
        running, saved[name] = indicator.start(), {"states": []}
        for at, bar in enumerate(bars):
            if at in CUTS:
                saved[name]["states"].append(running.save())
            saved[name]["last"] = running.update(bar)
    checkpoints = {}
    for name, operators in pipelines().items():
        before = events(files[:1], operators, rt.checkpoint(folder / name))
        text = (folder / name / "checkpoint.jsonl").read_text()
        after = len(events(files, operators)) - len(before)
        checkpoints[name] = {"text": text, "before": len(before), "after": after}
    past, _ = write_orders(folder)
    alerts([past], baseline=folder / "baseline.json")
    alerts([past], rt.checkpoint(folder / "sectors"))
    return {
        "built_in": names,
        "indicators": saved,
        "checkpoints": checkpoints,
        "baseline": (folder / "baseline.json").read_text(),
        "sector_checkpoint": (folder / "sectors/checkpoint.jsonl").read_text(),
    }


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        target.write_text(json.dumps(fixture(Path()), separators=(",", ":")) + "\n")
