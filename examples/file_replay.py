"""Replay tick files through the breakout query: `python examples/file_replay.py [FILE...]`.

With no file, it reads four days of synthetic ticks.
"""

import sys
from pathlib import Path

from rxtrading import Health, breakouts, monitor, read_ticks

files = sys.argv[1:] or [Path(__file__).parent / "data" / "ticks.csv"]
health = Health()

read_ticks(files).pipe(
    breakouts("5min", fast=5, slow=20, challenge=False),
    monitor(health),
).subscribe(print)

print(f"{health.counts['events']:,} ticks, {health.counts['bars']:,} bars")
print(f"dropped: {health.describe_drops() or 'nothing'}")
