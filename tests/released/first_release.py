"""Moving statistics and a frame's position, which the first release saved in forms of its own.

`python first_release.py FILE`, with that release on the path, wrote the fixture.
"""

import json
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

import rxtrading as rt
from rxtrading.indicators import moving

SAVED_ROWS, ROWS = 23, 40


def statistics(over, **options):
    """Return those that every kind of window has."""
    names = ("count", "sum", "mean", "variance", "min", "max")
    return {name: moving(name, over, **options) for name in names} | {
        "population": moving("variance", over, ddof=0, **options),
        "covariance": moving("covariance", over, **options).of("price", "volume"),
    }


def queries():
    return {
        "so_far": rt.with_indicators(**statistics(None)),
        "by_count": rt.with_indicators(**statistics(5)),
        "by_time": rt.with_indicators(**statistics("5s")),
        "windows": rt.windows(rt.sliding("6s", every="2s"), **statistics(None)),
    }


def rows(name, count, folder):
    """Return the query's rows for so many synthetic ticks, going on from the checkpoint."""
    frame = pd.DataFrame(
        {"symbol": "A", "time": f"2024-03-04 14:30:{at:02}", "price": 10 + at * 7 % 11 / 4}
        | {"volume": 1.0 + at % 5}
        for at in range(count)
    )
    seen = []
    rt.from_frame(frame).pipe(queries()[name], rt.checkpoint(folder)).subscribe(seen.append)
    return [row._asdict() for row in seen]


def fixture(name):
    rows(name, SAVED_ROWS, name)
    return {"text": Path(name, "checkpoint.jsonl").read_text(), "after": rows(name, ROWS, name)}


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        target.write_text(json.dumps({name: fixture(name) for name in queries()}) + "\n")
