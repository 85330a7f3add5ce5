"""What a checkpoint costs, and what a slow subscriber does to memory."""

import subprocess
import sys
import tempfile
from pathlib import Path

from rxtrading import breakouts, checkpoint, read_ticks
from tests.benchmarks.bench_files import PEAK_MEMORY, write_plain
from tests.benchmarks.harness import Result, interleaved
from tests.support import collect, environment

TITLE = "Checkpoints and slow subscribers"
ROWS = 60_000_000  # enough for several saves at the default interval

SUBSCRIBER = """
import sys, time
from rxtrading import breakouts, read_ticks
pause = float(sys.argv[2])
read_ticks(sys.argv[1]).pipe(breakouts()).subscribe(lambda _: time.sleep(pause))
"""


def signals_of(path, *more):
    return collect(read_ticks(path).pipe(breakouts(), *more))


def with_checkpoint(path):
    with tempfile.TemporaryDirectory() as folder:
        return signals_of(path, checkpoint(folder))


def peak_megabytes(path, pause):
    command = [sys.executable, "-c", PEAK_MEMORY, sys.executable, "-c", SUBSCRIBER, path, pause]
    return float(subprocess.check_output(command, env=environment()))


def measure():
    with tempfile.TemporaryDirectory() as folder:
        path = write_plain(Path(folder, "ticks.csv"), ROWS)
        entrants = {"plain": lambda: signals_of(path), "saved": lambda: with_checkpoint(path)}
        took = interleaved(entrants, runs=3)
        yield Result(
            f"Throughput with a checkpoint every 5 s, against none: {ROWS:,} ticks from a CSV",
            f"{took['plain'] / took['saved']:.1%} ({took['saved']:.0f} s)",
        )
        path = write_plain(path, ROWS // 10)
        quick, slow = peak_megabytes(path, "0"), peak_megabytes(path, "0.002")
        yield Result(
            "Peak memory with a subscriber that takes 2 ms a signal, against a quick one",
            f"{slow / quick:.2f}× ({slow:.0f} MB)",
        )
