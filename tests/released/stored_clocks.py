"""Checkpoints of windows that a release cut on another clock than today's, from synthetic ticks.

`python stored_clocks.py FILE`, with that release on the path, writes its fixture.
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import rxtrading as rt
from rxtrading.indicators import moving, volume

ZONE = "Asia/Riyadh"


def ticks(days):
    """One share at noon on each of so many days, from Monday 2025-01-06."""
    rows = [f"A,2025-01-{6 + day:02} 12:00:00,10,1\n" for day in range(days)]
    Path("ticks.csv").write_text("".join(["symbol,time,price,volume\n", *rows]), newline="\n")
    return rt.read_ticks("ticks.csv", timezone=ZONE)


def queries(**zone):
    total = moving("sum").of(volume)
    return {
        "days": rt.bars("1d", **zone),
        "windows of days": rt.windows(rt.tumbling("1d", **zone), volume=total),
        "weeks": rt.bars("1w", hours="XSAU"),
        "windows of weeks": rt.windows(rt.tumbling("1w", hours="XSAU"), volume=total),
    }


if __name__ == "__main__":
    target, saved = Path(sys.argv[1]).resolve(), {}
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, query in queries().items():
            ticks(2).pipe(query, rt.checkpoint(name)).subscribe()
            saved[name] = Path(name, "checkpoint.jsonl").read_text()
    target.write_text(json.dumps(saved, indent=0) + "\n")
