"""Synthetic tables that a release read otherwise, and the states that it saved after them.

Run this file under that release to write the fixture.
"""

import json
import os
import tempfile
from pathlib import Path

import pandas as pd

from rxtrading import read_bars, read_ticks
from tests.io.resuming import last_state

FIXTURE = Path(__file__).with_name("columns-daeaf1d.json")
LAYOUT = 'columns = ["time", "price"]\nprice_divisor = 100\n'
TABLES = {
    "codes": [
        "time,WKN,price",
        *(f"2026-03-02 09:00:{at:02},{7203 + at % 2},{(25, 130)[at % 2]}" for at in range(10)),
    ],
    "clock": ["date,Heure,price", *(f"2026-03-02,09:0{at},{at + 1}" for at in range(3))],
    "split": [
        "date,open,high,low,close,adj close",
        *(f"2026-03-0{day},{it},{it},{it},{it},50" for day, it in [(2, 100), (3, 100), (4, 50)]),
    ],
    "layout": ["2026-03-02,100", "2026-03-03,200"],
    "frame": [
        "date,open,high,low,close,volume",
        *(f"2026-03-0{day},0,4,1,{day},-1" for day in (2, 3, 4)),
    ],
}


def source(name, *, grown, **options):
    """A reader of the table, whose last row comes only once it has `grown`."""
    path = Path(f"{name}.csv")
    path.write_text("".join(f"{line}\n" for line in TABLES[name][: None if grown else -1]))
    if name == "layout":
        Path("own.toml").write_text(LAYOUT)
        options["layout"] = "own.toml"
    read = read_bars if name in ("split", "frame") else read_ticks
    return read(pd.read_csv(path) if name == "frame" else path, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        states = {name: last_state(source(name, grown=False)) for name in TABLES}
    FIXTURE.write_text(json.dumps(states) + "\n")
