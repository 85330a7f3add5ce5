"""Values of ours that a user's state can hold or a user's function can refer to. All synthetic.

`python records.py FILE`, with a release on the path, writes what that release saves of them.
"""

import json
import sys
import tempfile
from contextlib import chdir
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

import rxtrading as rt
from rxtrading import indicators as ta
from rxtrading.challenger import Score
from rxtrading.patterns import step

TICK = rt.Tick("A", 60, 1.5, 10.0)
ORDER = "8=FIX.4.2|9=0|35=D|49=HUB|115=CLIENT|11=1|55=ACME|38=100|60=20240304-14:30:05|10=000|\n"


def records():
    """Return one of each record that the release has. It writes a file in the working folder."""
    Path("orders.log").write_text(ORDER, newline="\n")
    order, signal, day = (
        rt.read_orders("orders.log").run(),
        rt.Signal("A", 60, "buy"),
        date(2012, 5, 1),
    )
    found = {
        "sender": order.sender,
        "Order": order,
        "Tick": TICK,
        "Bar": rt.Bar("A", 0, 1.0, 2.0, 0.5, 1.5, 10.0, 60, 60),
        "Signal": signal,
        "Row": rt.Row(symbol="A", rsi=None),
        "Match": rt.from_iterable([TICK]).pipe(rt.match(step("any"))).run(),
        "Request": rt.Request([TICK], ["A"]),
        "Answer": rt.Answer(60, [("A", 1.5, 1.0)], [signal], []),
        "Score": Score("run", 1, 2, 3, 4.0, 5.0, 6.0, 7.0, 8.0, 0, 0),
        "Health": rt.Health(market_time=60),
        "SectorSlice": rt.SectorSlice("Energy", 60, 0, 500, 150.0, 50.0, True),
        "CorporateRecord": rt.CorporateRecord("A", 60, "Dividend", None, Decimal("0.5"), day),
        "Finding": rt.Finding("A", 60, "duplicate", 1, 2, "it is repeated"),
        "Valuation": rt.Valuation("A", day, *[Decimal(2)] * 3, day, "Oil", None, None, 1, 2),
    }
    if hasattr(rt, "Quote"):
        found |= {"Quote": rt.Quote("A", 60, 1.0, 2.0, 3.0, 4.0), "Ring": ta.Ring(2, [1.0])}
    return found


def keeper(value):
    """Return an indicator that has `value` in its state, and gives that state."""

    def keep(state, _):
        return state, state

    return rt.indicator(start=lambda: [value])(keep)()


def referred_to(n=1):
    """Return values that are compared as they were, and those that a release saw the inside of."""
    comparable = {
        "record": TICK._replace(price=n),
        "row": rt.Row(limit=n),
        "answer": rt.Answer(n, [], [], []),
        "class": (rt.Tick, rt.Bar)[n - 1],
        "function": (rt.parse_time, rt.format_time)[n - 1],
        "built_in": (ta.sma, ta.kama)[n - 1],
        "operator_maker": (rt.bars, rt.sector_alerts)[n - 1],
    }
    return comparable, {
        "indicator": ta.sma(n + 1) - ta.close,
        "own_indicator": ta.combine(lambda price: price * n, ta.close),
        "pattern": step("high", lambda tick: tick.price > n).within("1h"),
        "gics": rt.GicsMap({"sector": {"A": f"sector {n}"}}),
    }


def count(value, so_far, _):
    return so_far + 1, so_far + 1


def counts(value, ticks, folder):
    """Count so many ticks under a checkpoint, with a step that refers to `value`."""
    rows = "".join(f"A,2024-03-04T14:30:0{at},1\n" for at in range(ticks))
    Path("ticks.csv").write_text(f"symbol,time,price\n{rows}", newline="\n")
    seen, scan = [], rt.keyed_scan(partial(count, value), 0, name="count")
    rt.read_ticks("ticks.csv").pipe(scan, rt.checkpoint(folder)).subscribe(seen.append)
    return seen


def fixture():
    states = {name: keeper(value).start().save() for name, value in records().items()}
    checkpoints = {}
    for values in referred_to():
        for name, value in values.items():
            counts(value, 2, name)
            checkpoints[name] = Path(name, "checkpoint.jsonl").read_text()
    return {"states": states, "checkpoints": checkpoints}


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        target.write_text(json.dumps(fixture(), separators=(",", ":")) + "\n")
