"""Synthetic input whose order or stamps daeaf1d read otherwise, and the readers' states in it.

With that release first on the path, `python -m tests.released.stored_readers` writes the fixture.
"""

import json
import tempfile
from contextlib import chdir
from pathlib import Path

import pandas as pd

import rxtrading as rt
from tests.io.resuming import run

FIXTURE = Path(__file__).with_name("readers-daeaf1d.json")


def ticks(day, minutes=(0, 1, 2)):
    times = [f"2026-03-{day:02} {9 + it // 60:02}:{it % 60:02}" for it in minutes]
    return pd.DataFrame({"symbol": "A", "time": times, "price": float(day)})


def write_bars(name, stamps):
    rows = "".join(f"{stamp},2,4,1,3\n" for stamp in stamps)
    Path(name).write_text(f"time,open,high,low,close\n{rows}")
    return name


def sources(grown):
    """In the working folder. Each has three more rows once it has `grown`."""
    Path("days").mkdir(exist_ok=True)
    for day in (9, 10, 11)[: 2 + grown]:
        ticks(day).to_csv(f"days/day{day}.csv", index=False, lineterminator="\n")
    falling = ticks(2, range(600, -1, -100)[: 4 + 3 * grown])
    falling.to_csv("falling.csv", index=False, lineterminator="\n")
    fridays = pd.date_range("2026-01-02", periods=4 + 3 * grown, freq="7D").astype(str)
    return {
        "folder": rt.read_ticks("days"),
        "newest first": rt.read_ticks("falling.csv"),
        "frame": rt.from_frame(falling),
        "fridays": rt.read_bars(write_bars("fridays.csv", fridays)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        states = {name: run(source)[1][-1][1] for name, source in sources(False).items()}
    FIXTURE.write_text(json.dumps(states) + "\n")
