"""The challenge's signals from ticks in memory, in rxtrading and in other libraries.

csp needs an older pyarrow, so `RIVALS_PYTHON` may name a Python that has csp and bytewax.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import reactivex

from rxtrading import breakouts
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks.harness import Result, interleaved
from tests.support import collect

TITLE = "Against other libraries"
STREAMED_EVENTS, BATCH_EVENTS = 1_000_000, 6_000_000
RIVALS_PYTHON = os.environ.get("RIVALS_PYTHON", sys.executable)
PYTHONS = {"rxpy": sys.executable, "bytewax": RIVALS_PYTHON, "csp": RIVALS_PYTHON}


def by_rxtrading(batches):
    query = breakouts()
    return lambda: collect(reactivex.from_iterable(batches).pipe(query))


def by_polars(batches):
    names = batches[0].symbols.names
    codes = np.concatenate([batch.codes for batch in batches])
    ticks = pl.DataFrame(
        {
            "symbol": pl.Series(names, dtype=pl.Enum(names)).gather(codes),
            "time": np.concatenate([batch.time for batch in batches]),
            "price": np.concatenate([batch.price for batch in batches]),
        }
    )
    # A symbol's first window has no close before it: the 0 in its place starts the EMAs.
    close = pl.col("price").shift(fill_value=0.0)
    lead = close.ewm_mean(span=38, adjust=False) - close.ewm_mean(span=100, adjust=False)
    now, before = pl.col("lead"), pl.col("before")
    query = (
        ticks.lazy()
        .group_by("symbol", window=pl.col("time") // (300 * 10**9))
        .agg(pl.col("time").first(), pl.col("price").last())
        .sort("window")
        .with_columns(lead=lead.over("symbol"))
        .with_columns(before=now.shift().over("symbol"))
        .filter((now > 0) & (before <= 0) | (now < 0) & (before >= 0))
        .select(
            "symbol", "time", side=pl.when(now > 0).then(pl.lit("buy")).otherwise(pl.lit("sell"))
        )
    )
    return lambda: query.collect().rows()


def by_rival(rival, path, stack):
    command = [PYTHONS[rival], Path(__file__).with_name("rival_worker.py"), rival, path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    worker = stack.enter_context(subprocess.Popen(command, text=True, **pipes))

    def run():
        print(file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    return run


def is_installed(rival):
    command = [PYTHONS[rival], "-c", f"import {'reactivex' if rival == 'rxpy' else rival}"]
    return subprocess.run(command, capture_output=True).returncode == 0


def same_signals(these, those):
    return len(these) > 0 and sorted(map(tuple, these)) == sorted(map(tuple, those))


def race(batches, rivals, runs):
    with ExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ticks.json")
        path.write_text(json.dumps([tick[:3] for batch in batches for tick in batch]))
        entrants = {rival: by_rival(rival, path, stack) for rival in rivals}
        return interleaved({"ours": by_rxtrading(batches), **entrants}, runs, same_signals)


def measure():
    rivals = list(filter(is_installed, PYTHONS))
    # The timed market is too short for Sells, so all must first agree on a long and narrow one.
    race(list(synthetic_batches(100_000, symbols=8)), rivals, 1)
    seconds = race(list(synthetic_batches(STREAMED_EVENTS)), rivals, 3)
    for rival in PYTHONS:
        name = "stock RxPY" if rival == "rxpy" else rival
        figure = "not installed"
        if rival in rivals:
            each = 10**6 * seconds[rival] / STREAMED_EVENTS
            figure = f"{seconds[rival] / seconds['ours']:.0f}× (it takes {each:.1f} µs an event)"
        yield Result(f"Against {name}: {STREAMED_EVENTS:,} events", figure)

    batches = list(synthetic_batches(BATCH_EVENTS))
    entrants = {"ours": by_rxtrading(batches), "polars": by_polars(batches)}
    seconds = interleaved(entrants, 21, same_signals)
    yield Result(
        f"Against polars, as one batch on all cores: {BATCH_EVENTS:,} events",
        f"{seconds['polars'] / seconds['ours']:.2f}×",
    )
