"""Unpaced runs on a pseudo-terminal, with the console painting and without it."""

import os
import pty
import subprocess
import sys
import tempfile
import termios
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import reactivex
from reactivex import operators

from rxtrading import answers, breakouts, from_iterable, live_console, read_ticks
from rxtrading.challenger import LocalService, challenge
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks.harness import Result, interleaved
from tests.support import ROOT, environment

TITLE = "The live console"
EVENTS = 12_000_000
COLUMNS, LINES = 160, 48
SOURCES = [
    "a Parquet file, as in `run --live`",
    "gRPC, as in `challenger --live`",
    "memory, the worst case: nothing to read or decode",
]


def write_file(path):
    tables = [
        pa.table(
            {
                "symbol": pa.DictionaryArray.from_arrays(batch.codes, batch.symbols.names),
                "time": batch.time.view("datetime64[ns]"),
                "price": batch.price,
                "volume": batch.volume,
            }
        )
        for batch in synthetic_batches(EVENTS, batch_size=1_000_000)
    ]
    pyarrow.parquet.write_table(pa.concat_tables(tables), path)


def results_of(pipeline, *console):
    """The console stays up after the end of its input, so leave it as soon as that comes."""
    results, end = [], object()
    pipeline.pipe(
        operators.concat(reactivex.of(end)),
        *console,
        operators.take_while(lambda result: result is not end),
    ).subscribe(results.append)
    return results


def on_the_terminal(path):
    """In a child process, whose standard output is the terminal. Reports on standard error."""
    in_memory = from_iterable(list(synthetic_batches(EVENTS)))
    with LocalService(in_memory, token="bench") as service:
        for pipeline in (
            read_ticks(path).pipe(breakouts()),
            challenge(service.address, answers(breakouts()), token="bench", type="evaluation"),
            in_memory.pipe(breakouts()),
        ):
            without = partial(results_of, pipeline)
            seconds = interleaved({"without": without, "with": partial(without, live_console())})
            print(seconds["without"], seconds["with"], file=sys.stderr)


def drained(screen):
    """What is written to the terminal, until the child has closed it."""
    painted = bytearray()
    with suppress(OSError):
        while chunk := os.read(screen, 1 << 16):
            painted += chunk
    return painted


def measure():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (LINES, COLUMNS))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ticks.parquet")
        write_file(path)
        with subprocess.Popen(
            [sys.executable, "-m", __name__, path],
            cwd=ROOT,
            env=environment(TERM="xterm-256color"),
            stdout=terminal,
            stderr=subprocess.PIPE,
            text=True,
        ) as child:
            os.close(terminal)
            painted, report = drained(screen), child.stderr.read()
    os.close(screen)
    if child.returncode or b"Closest to a crossover" not in painted:
        raise AssertionError(f"the console did not paint: {report}")
    for source, line in zip(SOURCES, report.splitlines(), strict=True):
        without, with_console = map(float, line.split())
        yield Result(
            f"Throughput kept at {COLUMNS}×{LINES}: {EVENTS:,} events from {source}",
            f"{without / with_console:.0%} ({with_console:.2f} against {without:.2f} s)",
        )


if __name__ == "__main__":
    on_the_terminal(Path(sys.argv[1]))
