"""Expressions whose steps release daeaf1d saved in another layout, on synthetic bars.

`python stored_expressions.py FILE`, with that release on the path, wrote the fixture.
"""

import json
import math
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import rxtrading as rt
from rxtrading import indicators as ta
from rxtrading.indicators import close, high, low, sma, volume

HOUR = 3600 * 10**9
MONDAY = rt.parse_time("2024-01-08")
CUTS = (2, 30)  # bars before saving: in the warm-up, and after it
SAVED_TICKS = 30
SYDNEY = "Australia/Sydney"


def bars():
    for at in range(60):
        start, price = MONDAY + at * HOUR, round(100 + 5 * math.sin(at * 0.7), 2)
        prices = price - 1, price + 1 + at % 3, price - 2 - at % 2, price
        yield rt.Bar("A", start, *prices, 10.0 + at % 7, start + HOUR, start + HOUR)


def unchanged():
    """On bars with no gaps, these have the values that they had."""
    return {
        "alone": sma(3),
        "copied": sma(3) * volume + ta.where(high > 101, sma(3), sma(3).of(low)),
        "branches": ta.where(close > 100, sma(3) * volume, sma(3) * high),
        "once_merged": ta.kc(3, 2).upper - ta.ema(3).of(ta.typprice()) + close.lag(),
        "built_ins": ta.adx(3) + ta.mfi(3) + ta.cdlengulfing() + ta.wad() + ta.chop(3),
        "chained": ta.beta(3).of(sma(2).of(volume), ta.rsi(2)) + ta.rsi(2),
        "held": ta.hold(sma(4) > 101, volume > 14),
        "restarted": (ta.cumsum() * ta.vwap()).restart("1d").restart(volume > 15),
        "timed": ta.moving("mean", "3h") + ta.moving("mean", "3h", time="end"),
    }


def rewritten():
    """Each as it was written, and as it must be."""
    return {
        "beta": (lambda: ta.beta(3), lambda: ta.beta(3).of(high, low)),
        "advised": (lambda: ta.correl(3).of(high, low),) * 2,
        "either_way": (
            lambda: ta.where(ta.crosses(close, 100), 1, 0),
            lambda: ta.where(ta.crosses(close, 100) != 0, 1, 0),
        ),
        "upward": (
            lambda: ta.hold(ta.crosses(close, 100), close < 100),
            lambda: ta.hold(ta.crosses_above(close, 100), close < 100),
        ),
    }


def weekly():
    return ta.vwap().restart("1w")


def doubled(price):
    return price * 2


def pipelines(written=0, function=doubled, **zone):
    """`zone` goes to those that read Sydney's times, and went by the days of UTC."""
    hourly = rt.bars("1h")
    return {
        "unchanged": [hourly, rt.with_indicators(**unchanged())],
        "rewritten": [
            hourly,
            rt.with_indicators(**{name: both[written]() for name, both in rewritten().items()}),
        ],
        "timeframe": [hourly, rt.with_timeframe("2h", **unchanged())],
        "windows": [rt.windows(rt.tumbling("1d"), x=unchanged()["copied"], y=unchanged()["held"])],
        "zoned_vwap": [rt.with_indicators(x=ta.vwap(**zone))],
        "zoned_twice": [rt.with_indicators(x=ta.vwap(**zone) - ta.vwap(timezone=SYDNEY))],
        "own_code": [
            hourly,
            rt.with_indicators(
                x=rewritten()["either_way"][written](), y=ta.combine(function, close)
            ),
        ],
        "vwap_of_a_window": [rt.windows(rt.tumbling("12h"), x=ta.vwap())],
        "zoned_restart": [rt.with_indicators(x=ta.cumsum().restart("1d", **zone))],
    }


def run(name, operators, folder, whole):
    """The events of the first file or, if `whole`, of both, going on from the checkpoint."""
    rows = [f"A,{rt.format_time(bar.start)},{bar.close},{bar.volume}\n" for bar in bars()]
    files = [folder / "first.csv", folder / "second.csv"]
    for file, part in zip(files, (rows[:SAVED_TICKS], rows[SAVED_TICKS:]), strict=True):
        file.write_text("".join(["symbol,time,price,volume\n", *part]), newline="\n")
    zone = SYDNEY if name.startswith("zoned") else None
    ticks, seen = rt.read_ticks(*files[: 1 + whole], timezone=zone), []
    ticks.pipe(*operators, rt.checkpoint(folder / name)).subscribe(seen.append)
    return [list(row._asdict().values()) for row in seen]


def fixture(folder):
    saved, checkpoints = {}, {}
    made = unchanged() | {name: both[0]() for name, both in rewritten().items()}
    for name, indicator in (made | {"weekly": weekly()}).items():
        running, saved[name] = indicator.start(), {"states": [], "values": []}
        for at, bar in enumerate(bars()):
            if at in CUTS:
                saved[name]["states"].append(running.save())
            saved[name]["values"].append(running.update(bar))
    for name, operators in pipelines().items():
        run(name, operators, folder, False)
        text = (folder / name / "checkpoint.jsonl").read_text()
        checkpoints[name] = {"text": text, "after": run(name, operators, folder, True)}
    return {"indicators": saved, "checkpoints": checkpoints}


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        target.write_text(json.dumps(fixture(Path()), separators=(",", ":")) + "\n")
