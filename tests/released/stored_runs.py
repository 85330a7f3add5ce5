"""What `rxtrading run` of a release saves with its default flags, from synthetic ticks.

`python stored_runs.py FILE`, with a release on the path, writes that release's fixture.
"""

import json
import math
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

HEADERS = {"plain": "symbol,time,price", "debs": "ID,SecType,Last,Trading time,Trading date"}
ROWS = {
    "plain": "ACME,2021-11-{day:02}T{clock},{price}",
    "debs": "ACME.ETR,E,{price},{clock}.000,{day:02}-11-2021",
}
SAVING = ("--checkpoint", "saved", "--output", "rows.csv")


def write_days(kind):
    """Two files in the current folder, with a tick in each window."""
    for day in (8, 9):
        rows = [
            ROWS[kind].format(
                day=day,
                clock=f"{at // 12:02}:{at % 12 * 5:02}:01",
                price=round(100 + 30 * math.sin((day * 288 + at) / 25), 2),
            )
            for at in range(288)
        ]
        Path(f"{day}.csv").write_text("\n".join([HEADERS[kind], *rows, ""]), newline="\n")
    return ["8.csv", "9.csv"]


def stored(kind):
    files, run = write_days(kind), [sys.executable, "-m", "rxtrading", "run"]
    subprocess.run([*run, files[0], *SAVING], check=True)
    return {
        "checkpoint": Path("saved/checkpoint.jsonl").read_text(),
        "before": Path("rows.csv").read_text(),
        "unbroken": subprocess.check_output([*run, *files], text=True),
    }


if __name__ == "__main__":
    target, fixture = Path(sys.argv[1]).resolve(), {}
    for kind in HEADERS:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            fixture[kind] = stored(kind)
    target.write_text(json.dumps(fixture) + "\n")
