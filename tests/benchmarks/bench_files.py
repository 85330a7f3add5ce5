"""Large files: ticks against pyarrow merely streaming them, and merged bars against pandas."""

import contextlib
import io
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from rxtrading import bars, read_bars, to_frame
from rxtrading.cli.main import main
from rxtrading.io.sinks.frames import arrow_table
from rxtrading.io.synthetic import synthetic_batches
from tests.benchmarks.harness import Result, interleaved
from tests.support import RXTRADING, SAMPLE, environment

TITLE = "Reading files"

ROWS = 10_000_000
DEBS_PRICES = 1_000_000
PLAIN_TYPES = {
    "symbol": pa.string(),
    "time": pa.timestamp("ns"),
    "price": pa.float64(),
    "volume": pa.float64(),
}
DEBS_PLACES = {"ID": 0, "SecType": 1, "Date": 2, "Last": 21, "Last volume": 22}
DEBS_PLACES |= {"Trading time": 23, "Trading date": 26}
DEBS_HEADER = [{at: name for name, at in DEBS_PLACES.items()}.get(at, f"c{at}") for at in range(39)]
DEBS_TYPES = dict.fromkeys(DEBS_PLACES, pa.string()) | {
    "Last": pa.float64(),
    "Last volume": pa.float64(),
    "Trading time": pa.time64("ns"),
}
BAR_FILES, BARS_A_FILE, ZONE = 500, 10_000, "America/New_York"
BARE = csv.WriteOptions(include_header=False, quoting_style="none")

# A child inherits its parent's peak, so a small process starts the one that is measured.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def market(rows):
    for batch in synthetic_batches(rows, batch_size=100_000):
        table = arrow_table(batch)
        yield table.set_column(1, "time", table["time"].cast(pa.timestamp("ms"), safe=False))


def write_plain(path, rows):
    with open(path, "wb") as file:
        file.write(b"symbol,time,price,volume\n")
        for table in market(rows):
            table = table.set_column(2, "price", pc.round(table["price"], 3))
            csv.write_csv(table, file, BARE)
    return path


def write_debs(path, prices):
    """The published layout: 40 fields under 39 names, and four quotes to each price."""
    with open(path, "wb") as file:
        file.write(f"# Synthetic\n{','.join(DEBS_HEADER)}\n#'Unique ID'\n".encode())
        for table in market(prices):
            table = table.take(np.arange(len(table)).repeat(5))
            trade = pa.array(np.arange(len(table)) % 5 == 0)
            price, clock = pc.round(table["price"], 3), table["time"].cast(pa.time32("ms"))
            fields = [pa.nulls(len(table), pa.string())] * 40
            fields[:3] = table["symbol"], ["E"] * len(table), pc.strftime(table["time"], "%d-%m-%Y")
            fields[3] = fields[8] = fields[23] = clock
            fields[4] = fields[6] = pc.if_else(trade, None, price)
            fields[21:23] = (pc.if_else(trade, column, None) for column in (price, table["volume"]))
            csv.write_csv(pa.table(fields, list(map(str, range(40)))), file, BARE)
    return path


def write_bar_files(folder, files, rows):
    """A synthetic file for each symbol, of one-minute bars from 09:00 to 16:30 in New York."""
    days = pd.bdate_range("2024-01-02", periods=rows // 450 + 1).to_numpy("datetime64[s]")
    minutes = (540 + np.arange(450)).astype("timedelta64[m]")
    times = pa.array((days[:, None] + minutes).ravel()[:rows]).cast(pa.string())
    rng = np.random.default_rng(0)
    folder.mkdir()
    for number in range(files):
        cents = 50_000 + rng.integers(-5, 6, rows + 1).cumsum()
        first, last = cents[:-1], cents[1:]
        prices = first, np.maximum(first, last) + 2, np.minimum(first, last) - 2, last
        columns = [times, *(price / 100 for price in prices), rng.integers(1, 9999, rows)]
        with open(folder / f"S{number:03}.csv", "wb") as file:
            file.write(b"time,open,high,low,close,volume\n")
            csv.write_csv(pa.table(columns, list("tohlcv")), file, BARE)
    return folder


def our_hours(folder):
    minutes = read_bars(folder, merge=True, symbol_from_file=True, timezone=ZONE)
    return to_frame(minutes.pipe(bars("1h", hours="09:30-16:00", timezone=ZONE, flush=True)))


def pandas_hours(folder, engine):
    files = sorted(folder.iterdir())
    frames = (pd.read_csv(it, engine=engine, parse_dates=["time"]) for it in files)
    frame = pd.concat(frames, keys=[it.stem for it in files], names=["symbol"]).reset_index(0)
    frame = frame.sort_values("time", kind="stable")
    since_open = frame.time - frame.time.dt.floor("D") - pd.Timedelta("9h30min")
    frame["start"] = frame.time - since_open % pd.Timedelta("1h")
    frame = frame[(since_open >= pd.Timedelta(0)) & (since_open < pd.Timedelta("6h30min"))]
    how = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    hours = frame.groupby(["start", "symbol"]).agg(how).reset_index()
    return hours.assign(start=hours.start.dt.tz_localize(ZONE).dt.tz_convert(None))


def same_bars(ours, theirs):
    ours = ours.sort_values(["start", "symbol"])
    if ours.start.dt.tz:
        ours = ours.assign(start=ours.start.dt.tz_convert(None))
    return all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def merged_bars(folder):
    small = write_bar_files(Path(folder, "small"), BAR_FILES, BARS_A_FILE)
    entrants = {"ours": partial(our_hours, small)}
    entrants |= {engine: partial(pandas_hours, small, engine) for engine in ("c", "pyarrow")}
    took = interleaved(entrants, runs=3, same=same_bars)
    yield Result(
        f"{BAR_FILES * BARS_A_FILE:,} synthetic one-minute bars in {BAR_FILES} CSV files, "
        "merged, to hourly session bars, against pandas",
        f"{took['c'] / took['ours']:.1f}× as fast ({took['ours']:.1f} s); "
        f"{took['pyarrow'] / took['ours']:.1f}× pandas with its pyarrow engine",
    )
    large = write_bar_files(Path(folder, "large"), BAR_FILES, 10 * BARS_A_FILE)
    flags = f"--merge --symbol-from-file --window 1h --hours 09:30-16:00 --timezone {ZONE}"
    before, after = (peak_megabytes(path, *flags.split()) for path in (small, large))
    yield Result(
        "Peak memory for ten times the bars",
        f"{after / before:.2f}× ({before:.0f} MB, {after:.0f} MB)",
    )


def pyarrow_prices(path, types, price, **read):
    options = csv.ConvertOptions(column_types=types, include_columns=list(types))
    with csv.open_csv(path, csv.ReadOptions(**read), convert_options=options) as batches:
        return sum(len(batch) - batch[price].null_count for batch in batches)


def run(path):
    """The whole command, in this process so that start-up is left out. Gives its event count."""
    with contextlib.redirect_stderr(io.StringIO()) as closing_counts:
        assert main(["run", str(path), "--output", str(path.with_name("signals.csv"))]) == 0
    return int(re.search(r"([\d,]+) events", closing_counts.getvalue())[1].replace(",", ""))


def peak_megabytes(path, *flags):
    command = [sys.executable, "-c", PEAK_MEMORY, *RXTRADING, "run", path, *flags]
    return float(subprocess.check_output(command, env=environment()))


def seconds_to_first_row():
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*RXTRADING, "run", SAMPLE], env=environment(), **pipes) as child:
        child.stdout.readline()
        assert b",buy" in child.stdout.readline()
        return time.perf_counter() - began


def measure():
    with tempfile.TemporaryDirectory() as folder:
        large = write_plain(Path(folder, "large.csv"), ROWS)
        small = write_plain(Path(folder, "small.csv"), ROWS // 10)
        baseline = partial(pyarrow_prices, large, PLAIN_TYPES, "price")
        entrants = {"pyarrow": baseline, "run": partial(run, large)}
        took = interleaved(entrants | {"tenth": lambda: 10 * run(small)})
        yield Result(
            f"`run` on a CSV of {ROWS:,} synthetic ticks, against pyarrow streaming it",
            f"{took['run'] / took['pyarrow']:.2f}× the time ({ROWS / took['run']:,.0f} ticks/s)",
        )
        yield Result("Time for ten times the rows", f"{took['run'] / took['tenth']:.1f}×")
        before, after = peak_megabytes(small), peak_megabytes(large)
        yield Result(
            "Peak memory for ten times the rows",
            f"{after / before:.2f}× ({before:.0f} MB, {after:.0f} MB)",
        )

        debs = write_debs(large, DEBS_PRICES)
        read = {"skip_rows": 3, "column_names": [*DEBS_HEADER, ""]}
        baseline = partial(pyarrow_prices, debs, DEBS_TYPES, "Last", **read)
        took = interleaved({"pyarrow": baseline, "run": partial(run, debs)})
        speed = debs.stat().st_size / took["run"] / 1e6
        yield Result(
            f"`run` on {5 * DEBS_PRICES:,} synthetic rows in the DEBS layout, against the same",
            f"{took['run'] / took['pyarrow']:.2f}× the time ({speed:.0f} MB/s)",
        )
    with tempfile.TemporaryDirectory() as folder:
        yield from merged_bars(folder)
    seconds = statistics.median(seconds_to_first_row() for _ in range(5))
    yield Result("From starting `run` on a small file to its first row", f"{seconds:.2f} s")
